package problems

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hermes-supervisor/internal/control"
)

const (
	// A problem that comes back within flapWindow of its end must then stay away for flapHold.
	flapWindow = 10 * time.Minute
	flapHold   = 5 * time.Minute
)

type key struct{ kind, service string }

type tracked struct {
	control.Problem
	seen     time.Time
	flapping bool
}

// tracker turns sightings into problems that begin once and end once. It does no I/O and reads no clock.
type tracker struct {
	open  map[key]*tracked
	ended map[key]time.Time
}

func newTracker() *tracker {
	return &tracker{open: make(map[key]*tracked), ended: make(map[key]time.Time)}
}

// hold is how long a problem must be out of sight before it has ended.
func (t *tracked) hold() time.Duration {
	switch {
	case t.flapping && t.Kind != control.Failed && t.Kind != control.ScheduleFailed:
		return flapHold
	case t.Kind == control.LogsDropped:
		return time.Minute
	case t.Kind == control.Failed:
		return 2 * time.Second // A start that fails at once is no recovery.
	}
	return 0
}

// update takes in all that is wrong now.
func (t *tracker) update(now time.Time, found []control.Problem) (began, ended []control.Problem) {
	maps.DeleteFunc(t.ended, func(_ key, at time.Time) bool { return now.Sub(at) > flapWindow })
	for _, p := range found {
		k := key{p.Kind, p.Service}
		if t.open[k] == nil {
			p.Since = now.UTC()
			_, flapping := t.ended[k]
			t.open[k] = &tracked{Problem: p, flapping: flapping}
			began = append(began, p)
		}
		t.open[k].Reason, t.open[k].seen = p.Reason, now
	}
	for k, p := range t.open {
		if now.Sub(p.seen) > p.hold() {
			delete(t.open, k)
			t.ended[k] = now
			ended = append(ended, p.Problem)
		}
	}
	return began, ended
}

func (t *tracker) list() []control.Problem {
	var all []control.Problem
	for _, p := range t.open {
		all = append(all, p.Problem)
	}
	slices.SortFunc(all, func(a, b control.Problem) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Kind, b.Kind))
	})
	return all
}
