package problems

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/watch"
	"hermes-supervisor/internal/sys/diskspace"
	"hermes-supervisor/internal/sys/paths"
)

const (
	// statesSettle lets the reports of many gateways cost one look.
	statesSettle = 2 * time.Second
	// maxDiskPause is for a disk that is filled faster than by writing, as by fallocate.
	maxDiskPause = 10 * time.Minute
)

// findings is what the last look at one thing on the volume found. The next may hang, so each has a goroutine.
type findings struct {
	atomic.Pointer[[]control.Problem]
}

func (f *findings) list() []control.Problem {
	if found := f.Load(); found != nil {
		return *found
	}
	return nil
}

func (m *Monitor) publish(f *findings, found []control.Problem) {
	changed := !slices.EqualFunc(found, f.list(), control.Problem.Same)
	if f.Store(&found); changed {
		m.Wake()
	}
}

// followDisk measures the disk. The kernel has no event for free space, so it sleeps for as long as the room must last.
func (m *Monitor) followDisk(ctx context.Context, volume profiles.Volume) {
	for {
		var found []control.Problem
		pause := withoutEvents
		if room, err := diskspace.Of(string(volume)); err == nil {
			pause = min(max(room.Lasts(), withoutEvents), maxDiskPause)
			if shortage, _ := room.Shortage(); shortage != "" {
				found = append(found, control.Problem{Kind: control.DiskLow, Reason: "the disk of " + string(volume) + " " + shortage})
			}
		}
		m.publish(&m.disk, found)
		select {
		case <-time.After(pause):
		case <-m.measureDisk:
		case <-ctx.Done():
			return
		}
	}
}

// followGateways reads the state files of the gateways that run, when one of those changes.
func (m *Monitor) followGateways(ctx context.Context, o Options) {
	eachRunning := func(visit func(services.Status, profiles.Profile)) {
		for _, s := range o.Loop.Statuses() {
			if profile, is := paths.GatewayProfile(s.Spec.Name); is && s.State == services.Running {
				visit(s, o.Volume.At(profile))
			}
		}
	}
	o.Watcher.Run(ctx, watch.Job{
		Wake: m.readStates, Settle: statesSettle, Interval: withoutEvents,
		Paths: func() (files []string) {
			eachRunning(func(_ services.Status, p profiles.Profile) { files = append(files, p.StateFile()) })
			return files
		},
		Look: func() bool {
			var found []control.Problem
			eachRunning(func(s services.Status, p profiles.Profile) {
				// The reason is left out: the gateway wrote it, and an alert leaves the machine.
				if p.DegradedSince(s.Started) != "" {
					found = append(found, control.Problem{Kind: control.Degraded, Service: s.Spec.Name, Reason: "it cannot do all its work; `hermesctl status` says why"})
				}
			})
			m.publish(&m.degraded, found)
			return false
		},
	})
}
