// Package monitor keeps a snapshot of the supervisor's services: their status, recent resource use and exits.
// All browsers share it, so the load on the supervisor does not grow with their number.
package monitor

import (
	"context"
	"sync"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/procstat/usage"
)

// A sparkline has Points samples, Interval apart.
const (
	Interval = 3 * time.Second
	Points   = 100
)

const (
	// minGap makes a burst of events cause only one refresh.
	minGap        = 150 * time.Millisecond
	statusTimeout = 10 * time.Second
)

// Supervisor is what the monitor needs of PID 1. A *control.Client is one.
type Supervisor interface {
	Status(ctx context.Context) (control.Status, error)
	Events(ctx context.Context, follow bool, each func(control.Event) error) error
}

// Snapshot is the state of all services at one moment. It is immutable.
type Snapshot struct {
	// Version increases with each snapshot.
	Version int64
	At      time.Time
	// Err says why the supervisor did not answer. The other fields then hold its last answer.
	Err      error
	Status   control.Status
	Services []Service
	// Events are the latest, oldest first.
	Events []control.Event
}

// Service is one service and its recent past.
type Service struct {
	control.Service
	// Degraded is a gateway's own reason for being unable to do all its work.
	Degraded string
	// CPU, in cores, and Memory, in bytes, are oldest first.
	CPU, Memory []float32
	Exits       Exits
}

// Find returns the service with this name.
func (s *Snapshot) Find(name string) (Service, bool) {
	for _, service := range s.Services {
		if service.Name == name {
			return service, true
		}
	}
	return Service{}, false
}

// Monitor is safe for concurrent use.
type Monitor struct {
	supervisor Supervisor
	volume     profiles.Volume
	journal    journal
	// wake requests a refresh before the next one is due.
	wake chan struct{}

	// refreshMu is held during a whole refresh, and guards sample.
	refreshMu sync.Mutex
	sample    usage.Sample

	mu     sync.Mutex
	latest *Snapshot
	newer  chan struct{}
}

// New returns a monitor whose snapshot is empty until the first Refresh.
func New(supervisor Supervisor, volume profiles.Volume) *Monitor {
	return &Monitor{
		supervisor: supervisor, volume: volume, wake: make(chan struct{}, 1),
		latest: &Snapshot{Version: time.Now().UnixMilli()}, newer: make(chan struct{}),
	}
}

// Latest returns the newest snapshot, and a channel that is closed when there is a newer one.
func (m *Monitor) Latest() (*Snapshot, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest, m.newer
}

// Run keeps the snapshot fresh until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { m.follow(ctx) })
	due := time.NewTicker(Interval)
	defer due.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		m.Refresh(ctx)
		// However busy the services are, refreshing takes at most a fifth of the time.
		sleep(ctx, min(max(minGap, 4*time.Since(began)), Interval))
		select {
		case <-ctx.Done():
		case <-due.C:
		case <-m.wake:
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (m *Monitor) follow(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, Interval) {
		// The next refresh reports a supervisor that does not answer.
		_ = m.supervisor.Events(ctx, true, func(event control.Event) error {
			m.journal.add(event)
			select {
			case m.wake <- struct{}{}:
			default:
			}
			return nil
		})
	}
}

// Refresh takes a new snapshot now.
func (m *Monitor) Refresh(ctx context.Context) {
	m.refreshMu.Lock()
	defer m.refreshMu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()

	previous, _ := m.Latest()
	next := *previous
	status, err := m.supervisor.Status(ctx)
	next.Version, next.At, next.Err = previous.Version+1, time.Now(), err
	if err == nil {
		next.Status, next.Services = status, m.describe(status.Services, previous.Services)
		next.Events = m.journal.recent()
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.newer)
	m.latest, m.newer = &next, make(chan struct{})
}

func (m *Monitor) describe(statuses []control.Service, previous []Service) []Service {
	before := make(map[string]*Service, len(previous))
	for i := range previous {
		before[previous[i].Name] = &previous[i]
	}
	services := make([]Service, len(statuses))
	for i, status := range statuses {
		services[i] = Service{Service: status, Degraded: m.degraded(status), Exits: m.journal.exits(status.Name)}
		if old := before[status.Name]; old != nil {
			services[i].CPU, services[i].Memory = old.CPU, old.Memory
		}
	}
	if time.Since(m.sample.At) > Interval-Interval/10 {
		m.measure(services)
	}
	return services
}

func (m *Monitor) measure(services []Service) {
	pids := make([]int, len(services))
	for i := range services {
		pids[i] = services[i].PID
	}
	sample, err := usage.Read(pids)
	if err != nil {
		return // Without /proc the page has no sparklines.
	}
	for i := range services {
		if s := &services[i]; s.PID != 0 || len(s.CPU) > 0 {
			s.CPU = push(s.CPU, float32(sample.Cores(m.sample, s.PID)))
			s.Memory = push(s.Memory, float32(sample.ByPID[s.PID].Memory))
		}
	}
	m.sample = sample
}

func push(series []float32, value float32) []float32 { return keepLast(append(series, value), Points) }

// keepLast returns the last n items. It moves none of them, so an older snapshot can share the array.
func keepLast[T float32 | Exit | control.Event](list []T, n int) []T {
	return list[max(0, len(list)-n):]
}

func (m *Monitor) degraded(s control.Service) string {
	if s.Profile == "" || s.State != "running" {
		return ""
	}
	return m.volume.At(s.Profile).DegradedSince(s.Started)
}
