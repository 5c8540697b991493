package services

import (
	"maps"
	"slices"
	"time"
)

// Machine is the state of all services. It does no I/O and reads no clock.
type Machine struct {
	services map[string]*service
	// dependents maps a name to the services that need it.
	dependents map[string]map[*service]struct{}
	deadlines  deadlines
	closing    bool
	// lastStage is set once a shutdown has come to the services that stop last.
	lastStage bool
	quiet     bool
	stopping  int
	// active counts the services that are not at rest; a shutdown is complete at 0.
	active  int
	lastRun uint64
	// recalled is set once schedules may run. paused holds the profiles whose schedules may not.
	recalled bool
	paused   map[string]bool

	// These last for one call of Handle.
	now     time.Time
	effects []Effect
	queue   []*service
}

// service is one registered service.
type service struct {
	spec *Spec

	// What is wanted, and why.
	wanted  bool
	why     string
	once    bool
	removed bool
	// renew asks for the present process to be replaced, for this reason.
	renew string

	// What is.
	state    State
	since    time.Time
	reason   string
	process  process
	lastExit *Exit
	// exits holds the last MaxExits exits of its main process, the oldest first.
	exits    []Exit
	restarts int
	failures int
	// failuresInRow counts the failures since it last ran stably or was started by an operator.
	failuresInRow int
	pace          pace
	// cameUp is set once it has been up, for as long as it stays wanted.
	cameUp bool
	plan   plan

	// deadline is the service's only timer. What it means depends on the state.
	deadline time.Time
	slot     int

	links
	queued bool
}

// process is what a service knows of its present run. It is zero when there is none.
type process struct {
	// spec is the one that it was started under.
	spec    *Spec
	seq     uint64
	pid     int
	started time.Time
	// healthyAt is when it became ready or last passed its health check.
	healthyAt time.Time
	// asked is set once it has been told to stop, and fault says why if that was its own doing.
	asked bool
	fault string
	// restartAsked is set once it has been sent a signal that is meant to restart it.
	restartAsked bool
	// killed is set once the stop timeout has passed.
	killed bool
	// draining is set while a piped service reads the rest of its input, before any signal.
	draining bool
	// finishing is set while the finish command runs in its place.
	finishing bool
	misses    int
	lastMiss  string
	paused    bool
}

// NewMachine returns a machine with no services.
func NewMachine() *Machine {
	return &Machine{services: make(map[string]*service), dependents: make(map[string]map[*service]struct{}), paused: make(map[string]bool)}
}

// Handle takes in one event. It returns what must be done, and the services that may have
// changed. The effects are valid until the next call.
func (m *Machine) Handle(now time.Time, event Event) (effects []Effect, touched []string) {
	clear(m.effects)
	m.now, m.effects = now, m.effects[:0]
	m.dispatch(event)
	for len(m.queue) > 0 {
		s := m.queue[0]
		m.queue, s.queued = m.queue[1:], false
		if m.services[s.spec.Name] == s {
			m.settle(s)
			touched = append(touched, s.spec.Name)
		}
		if len(m.queue) == 0 && m.closing && m.stopping == 0 && !m.lastStage {
			m.lastStage = true
			m.touchAll()
		}
	}
	m.queue = nil
	if m.closing && m.active == 0 && !m.quiet {
		m.quiet = true
		m.emit(Quiet{})
	}
	return m.effects, touched
}

// Deadline returns when the machine next wants a Tick.
func (m *Machine) Deadline() (time.Time, bool) {
	if len(m.deadlines) == 0 {
		return time.Time{}, false
	}
	return m.deadlines[0].deadline, true
}

// Status returns one service's status.
func (m *Machine) Status(now time.Time, name string) (Status, bool) {
	s, ok := m.services[name]
	if !ok {
		return Status{}, false
	}
	return s.status(now), true
}

// Names returns the services' names in order.
func (m *Machine) Names() []string { return slices.Sorted(maps.Keys(m.services)) }

func (m *Machine) emit(effect Effect) { m.effects = append(m.effects, effect) }

// touch has s settled before Handle returns.
func (m *Machine) touch(s *service) {
	if !s.queued {
		s.queued = true
		m.queue = append(m.queue, s)
	}
}

func (m *Machine) touchAll() {
	for _, name := range m.Names() {
		m.touch(m.services[name])
	}
}

// enter is the only place where a state changes. It clears the deadline, so none outlives
// the state that set it.
func (m *Machine) enter(s *service, state State, reason string) {
	s.reason = reason
	m.deadlines.clear(s)
	if s.state == state {
		return
	}
	if s.state.active() {
		m.active--
	}
	if state.active() {
		m.active++
	}
	if s.state == Stopping {
		m.stopping--
	} else if state == Stopping {
		m.stopping++
	}
	s.state, s.since = state, m.now
	s.cameUp = s.cameUp || state == Running || state == Done
	m.touch(s)
	m.touchDependents(s)
}

// active reports whether a service in this state has something to stop.
func (s State) active() bool { return s == Starting || s == Running || s == Stopping || s == Done }

// current returns the service whose present run this is.
func (m *Machine) current(run Run) *service {
	if s := m.services[run.Name]; s != nil && s.process.seq == run.Seq {
		m.touch(s)
		return s
	}
	return nil
}

func (s *service) run() Run { return Run{Name: s.spec.Name, Seq: s.process.seq} }

func (m *Machine) note(s *service, kind Kind, trouble bool, message string) {
	note := Note{At: m.now, Name: s.spec.Name, Kind: kind, Message: message, PID: s.process.pid, Trouble: trouble}
	if kind == KindExit {
		note.Exit = s.lastExit
	}
	m.emit(note)
}
