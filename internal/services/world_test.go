package services

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"
)

// failer is the part of testing.T that rapid.T has too.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world plays the system around a Machine: a clock, and processes that do as a test says.
// It checks the machine's rules at every effect.
type world struct {
	t       failer
	machine *Machine
	now     time.Time
	// procs holds, by service, the process that has been asked for and has not ended.
	procs   map[string]*proc
	lastPID int
	// manual leaves a Spawn unanswered until the test answers it.
	manual   bool
	shutdown bool
	quiet    bool
	gaveUp   []GiveUp
	records  map[string]Record
	// history has a line for each spawn and signal.
	history []string
}

type proc struct {
	Spawn
	pid       int
	cancelled bool
	signals   []syscall.Signal
	probed    bool
}

func newWorld(t failer, specs ...*Spec) *world {
	w := &world{t: t, machine: NewMachine(), now: time.Unix(1_000_000, 0), procs: make(map[string]*proc), records: make(map[string]Record)}
	w.send(Apply{Specs: specs})
	return w
}

func longrun(name string, changes ...func(*Spec)) *Spec {
	spec := &Spec{
		Name: name, Enabled: true, Process: Process{Command: []string{"run"}},
		Restart: Restart{Policy: Always, AgainCode: 75, GiveUpCode: 78},
		Stop:    Stop{Signal: syscall.SIGTERM, Timeout: 8 * time.Second},
	}
	for _, change := range changes {
		change(spec)
	}
	return spec
}

func oneshot(s *Spec) { s.Oneshot, s.Restart.Policy = true, Never }

func needs(names ...string) func(*Spec) { return func(s *Spec) { s.Needs = names } }

func policy(p Policy) func(*Spec) { return func(s *Spec) { s.Restart.Policy = p } }

func (w *world) send(event Event) {
	w.t.Helper()
	if _, is := event.(Shutdown); is {
		w.shutdown = true
	}
	effects, _ := w.machine.Handle(w.now, event)
	var spawns []string
	for _, effect := range slices.Clone(effects) {
		w.perform(effect)
		if spawn, ok := effect.(Spawn); ok && !w.manual {
			spawns = append(spawns, spawn.Run.Name)
		}
	}
	for _, name := range spawns {
		w.spawned(name)
	}
}

func (w *world) perform(effect Effect) {
	w.t.Helper()
	switch e := effect.(type) {
	case Spawn:
		w.checkSpawn(e)
		w.procs[e.Run.Name] = &proc{Spawn: e}
		w.history = append(w.history, e.Run.Name+" "+strings.Join(e.Command, " "))
	case Signal:
		p := w.procs[e.Name]
		if p == nil || p.pid != e.PID || e.PID == 0 {
			w.t.Fatalf("%s: signal for pid %d, which is not its process", e.Name, e.PID)
		}
		if p.signals = append(p.signals, e.Signal); e.Signal != syscall.SIGCONT {
			w.history = append(w.history, fmt.Sprintf("%s signal %d group=%t", e.Name, e.Signal, e.Group))
		}
	case Cancel:
		if p := w.procs[e.Run.Name]; p != nil && p.Run == e.Run {
			p.cancelled = true
		}
	case EndInput:
		w.history = append(w.history, e.Name+" input ends")
	case Probe:
		w.procs[e.Run.Name].probed = true
	case Unregistered:
		if w.procs[e.Name] != nil {
			w.t.Fatalf("%s was forgotten while it had a process", e.Name)
		}
	case SaveRecord:
		w.records[e.Name] = e.Record
	case GiveUp:
		w.gaveUp = append(w.gaveUp, e)
	case Quiet:
		w.quiet = true
	}
}

func (w *world) checkSpawn(e Spawn) {
	w.t.Helper()
	if w.procs[e.Run.Name] != nil {
		w.t.Fatalf("%s got a second process", e.Run.Name)
	}
	if e.Command[0] == "finish" {
		return
	}
	if w.shutdown {
		w.t.Fatalf("%s was started after the shutdown began", e.Run.Name)
	}
	for _, need := range e.Spec.Needs {
		if !w.status(need).Up() {
			w.t.Fatalf("%s was started while %s was %s", e.Run.Name, need, w.status(need).State)
		}
	}
}

func (w *world) spawned(name string) {
	w.t.Helper()
	w.lastPID++
	w.procs[name].pid = w.lastPID
	w.send(Spawned{Run: w.procs[name].Run, PID: w.lastPID})
}

func (w *world) exit(name string, code int) {
	w.t.Helper()
	p := w.procs[name]
	if p == nil {
		w.t.Fatalf("%s has no process to exit; it is %s", name, w.status(name).State)
	}
	delete(w.procs, name)
	exit := Exit{Code: code}
	if code > 128 {
		exit.Signal = syscall.Signal(code - 128)
	}
	if p.pid == 0 {
		exit.Problem = "it was called off"
	}
	w.send(Exited{Run: p.Run, Exit: exit})
}

func (w *world) check(name, problem string) {
	w.t.Helper()
	w.procs[name].probed = false
	w.send(Checked{Run: w.procs[name].Run, Problem: problem})
}

// pass lets time pass, stopping at each deadline on the way.
func (w *world) pass(d time.Duration) {
	w.t.Helper()
	end := w.now.Add(d)
	for at, ok := w.machine.Deadline(); ok && !at.After(end); at, ok = w.machine.Deadline() {
		w.now = at
		w.send(Tick{})
	}
	w.now = end
}

func (w *world) ask(name string, action Action) {
	w.t.Helper()
	w.send(Want{Name: name, Action: action, Reason: "asked"})
}

func (w *world) status(name string) Status {
	status, _ := w.machine.Status(w.now, name)
	return status
}

func (w *world) live() []string { return slices.Sorted(maps.Keys(w.procs)) }

// is requires a state, and words in its reason.
func (w *world) is(name string, state State, words ...string) {
	w.t.Helper()
	status := w.status(name)
	if status.State != state || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(status.Reason, word) }) {
		w.t.Fatalf("%s is %s (%s), want %s %q", name, status.State, status.Reason, state, words)
	}
}

// did requires the spawns and signals since the last call.
func (w *world) did(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.history, want) {
		w.t.Fatalf("the machine did %q, want %q", w.history, want)
	}
	w.history = nil
}

// wait returns how long it is until a service that has exited is started again.
func (w *world) wait(name string) time.Duration {
	w.t.Helper()
	start := w.now
	if w.procs[name] == nil {
		w.is(name, Backoff)
		at, _ := w.machine.Deadline()
		w.pass(at.Sub(w.now))
	}
	w.is(name, Running)
	return w.now.Sub(start)
}
