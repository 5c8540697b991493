// Package problems notices what is wrong with the services and the volume, and when it is over.
package problems

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/sys/diskspace"
	"hermes-supervisor/internal/sys/paths"
)

// Threads is how many threads a Monitor keeps waiting for the disk.
const Threads = 1

const (
	// gather lets a burst of exits cost one look.
	gather = 200 * time.Millisecond
	// The monitor looks this often while something is wrong, with a volume to watch, and with neither.
	whileOpen, withVolume, atRest = time.Second, 10 * time.Second, time.Minute
)

// Options are what a Monitor looks at and reports to.
type Options struct {
	Loop    *services.Loop
	Outputs *launch.Outputs
	Journal *journal.Journal
	// Volume may be "".
	Volume profiles.Volume
	// Excused reports a failure that is none, such as a gateway whose work another does.
	Excused func(services.Status) bool
}

// Monitor keeps the list of problems.
type Monitor struct {
	wake chan struct{}
	open atomic.Pointer[[]control.Problem]

	// onDisk is what the last look at the volume found. looking is set during one, which may hang.
	onDisk  atomic.Pointer[[]control.Problem]
	looking atomic.Bool
}

// New returns a monitor that has found nothing yet.
func New() *Monitor {
	m := &Monitor{wake: make(chan struct{}, 1)}
	m.open.Store(new([]control.Problem))
	m.onDisk.Store(new([]control.Problem))
	return m
}

// List returns the problems that have begun and not ended.
func (m *Monitor) List() []control.Problem { return *m.open.Load() }

// Wake has the monitor look soon. It never blocks.
func (m *Monitor) Wake() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Run looks until ctx ends.
func (m *Monitor) Run(ctx context.Context, o Options) {
	tracker, lost := newTracker(), make(map[string]uint64)
	for wait := withVolume; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		case <-m.wake:
			time.Sleep(gather)
		}
		statuses := slices.DeleteFunc(o.Loop.Statuses(), o.Excused)
		if ctx.Err() != nil {
			return // A shutdown mends nothing.
		}
		if o.Volume != "" && m.looking.CompareAndSwap(false, true) {
			go m.lookAtVolume(o.Volume, statuses)
		}
		began, ended := tracker.update(time.Now(), slices.Concat(ofServices(statuses), lostLines(o.Outputs, statuses, lost), *m.onDisk.Load()))
		m.open.Store(new(tracker.list()))
		report(o.Journal, began, ended)
		switch {
		case len(tracker.open) > 0:
			wait = whileOpen
		case o.Volume != "":
			wait = withVolume
		default:
			wait = atRest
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

func (m *Monitor) lookAtVolume(volume profiles.Volume, statuses []services.Status) {
	var found []control.Problem
	if room, err := diskspace.Of(string(volume)); err == nil {
		if shortage, _ := room.Shortage(); shortage != "" {
			found = append(found, control.Problem{Kind: control.DiskLow, Reason: "the disk of " + string(volume) + " " + shortage})
		}
	}
	for _, s := range statuses {
		if profile, is := paths.GatewayProfile(s.Spec.Name); is && s.State == services.Running {
			// The reason is left out: the gateway wrote it, and an alert leaves the machine.
			if volume.At(profile).DegradedSince(s.Started) != "" {
				found = append(found, control.Problem{Kind: control.Degraded, Service: s.Spec.Name, Reason: "it cannot do all its work; `hermesctl status` says why"})
			}
		}
	}
	changed := !slices.EqualFunc(found, *m.onDisk.Swap(&found), control.Problem.Same)
	m.looking.Store(false)
	if changed {
		m.Wake()
	}
}
