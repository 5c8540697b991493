// Package problems notices what is wrong with the services and the volume, and when it is over.
package problems

import (
	"context"
	"fmt"
	"slices"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/supervisor/watch"
	"hermes-supervisor/internal/sys/paths"
)

// Threads is how many threads a Monitor keeps waiting for the disk.
const Threads = 2

const (
	// gather lets a burst of exits cost one look.
	gather = 200 * time.Millisecond
	// whileOpen is how often the monitor looks while something is wrong, to see it end.
	whileOpen = time.Second
	// withoutEvents is how often it looks at what can go wrong unannounced.
	withoutEvents = 10 * time.Second
)

// Options are what a Monitor looks at and reports to.
type Options struct {
	Loop    *services.Loop
	Outputs *launch.Outputs
	Journal *journal.Journal
	Watcher *watch.Watcher
	// Volume may be "".
	Volume profiles.Volume
	// Excused reports a failure that is none, such as a gateway whose work another does.
	Excused func(services.Status) bool
}

// Monitor keeps the list of problems.
type Monitor struct {
	wake, measureDisk, readStates watch.Signal
	open, disk, degraded          findings
}

// New returns a monitor that has found nothing yet.
func New() *Monitor {
	return &Monitor{wake: watch.NewSignal(), measureDisk: watch.NewSignal(), readStates: watch.NewSignal()}
}

// List returns the problems that have begun and not ended. It has the disk measured for the next call, so
// whoever keeps asking hears of a shortage at once.
func (m *Monitor) List() []control.Problem {
	m.measureDisk.Send()
	return m.open.list()
}

// Wake has the monitor look soon. It never blocks.
func (m *Monitor) Wake() { m.wake.Send() }

// Follow wakes the monitor for an effect of the state machine that may begin a problem. It never blocks.
func (m *Monitor) Follow(effect services.Effect) {
	switch e := effect.(type) {
	case services.Note:
		if e.Trouble {
			m.Wake()
		}
		if _, is := paths.GatewayProfile(e.Name); is {
			m.readStates.Send()
		}
	case services.SaveRecord: // A failed run counts again after a boot, and when its schedule is started.
		if e.Record.Last != nil && e.Record.Last.Failed {
			m.Wake()
		}
	}
}

// Run looks whenever it is woken, until ctx ends.
func (m *Monitor) Run(ctx context.Context, o Options) {
	if o.Volume != "" {
		go m.followDisk(ctx, o.Volume)
		go m.followGateways(ctx, o)
	}
	tracker, lost := newTracker(), make(map[string]uint64)
	var next <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-next:
		case <-m.wake:
			time.Sleep(gather)
		}
		all := o.Loop.Statuses()
		statuses := slices.DeleteFunc(all, o.Excused)
		if ctx.Err() != nil {
			return // A shutdown mends nothing.
		}
		m.measureDisk.Send()
		began, ended := tracker.update(time.Now(), slices.Concat(ofServices(statuses), lostLines(o.Outputs, statuses, lost), m.disk.list(), m.degraded.list()))
		m.open.Store(new(tracker.list()))
		report(o.Journal, began, ended)
		switch {
		case len(tracker.open) > 0:
			next = time.After(whileOpen)
		case len(statuses) < len(all): // An excuse can end.
			next = time.After(withoutEvents)
		default:
			next = nil
		}
	}
}

func report(events *journal.Journal, began, ended []control.Problem) {
	for _, p := range began {
		if p.Kind != control.Failed && p.Kind != control.ScheduleFailed { // The state machine has noted these.
			events.Problem(p)
		}
	}
	for _, p := range ended {
		events.Recovery(p)
	}
}

func ofServices(statuses []services.Status) (found []control.Problem) {
	for _, s := range statuses {
		switch name := s.Spec.Name; {
		case s.State == services.Failed:
			found = append(found, control.Problem{Kind: control.Failed, Service: name, Reason: s.Reason})
		case s.CrashLoop:
			found = append(found, control.Problem{Kind: control.CrashLoop, Service: name, Reason: s.Reason})
		case s.WantedUp && s.LastRun != nil && s.LastRun.Failed:
			found = append(found, control.Problem{Kind: control.ScheduleFailed, Service: name, Reason: "its run " + s.LastRun.Outcome})
		}
	}
	return found
}

// lostLines compares the counts of dropped lines with those in before, which it updates.
func lostLines(outputs *launch.Outputs, statuses []services.Status, before map[string]uint64) []control.Problem {
	var lost uint64
	for _, s := range statuses {
		if count := outputs.Stats(s.Spec.Name).DroppedLines; count != before[s.Spec.Name] {
			lost += count - min(count, before[s.Spec.Name])
			before[s.Spec.Name] = count
		}
	}
	if lost == 0 {
		return nil
	}
	return []control.Problem{{
		Kind: control.LogsDropped, Reason: fmt.Sprintf("%d log lines were lost, to a full disk or a stuck reader of the container's output", lost),
	}}
}
