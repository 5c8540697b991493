package services

import (
	"flag"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestMain seeds the property tests. -rapid.seed and -rapid.checks on the command line win.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// drawSpecs draws a configuration. Each service needs only some of those before it in an order
// that is drawn too, so successive configurations can turn a need round.
func drawSpecs(t *rapid.T) []*Spec {
	order := rapid.Permutation([]string{"a", "b", "c", "d", "e"}).Draw(t, "order")
	order = order[:rapid.IntRange(1, len(order)).Draw(t, "count")]
	var specs []*Spec
	for i, name := range order {
		spec := longrun(name, policy(rapid.SampledFrom([]Policy{Always, OnFailure, Never}).Draw(t, "policy")))
		for _, change := range []func(*Spec){withReady, withHealth, withFinish, piped, stopsLast, func(s *Spec) { s.Enabled = false }, func(s *Spec) {
			oneshot(s)
			s.Ready, s.Health = Ready{}, nil
		}} {
			if rapid.IntRange(0, 3).Draw(t, "feature") == 0 {
				change(spec)
			}
		}
		for _, earlier := range order[:i] {
			if rapid.IntRange(0, 2).Draw(t, "needs") == 0 {
				spec.Needs = append(spec.Needs, earlier)
			} else if rapid.IntRange(0, 3).Draw(t, "after") == 0 {
				spec.After = append(spec.After, earlier)
			}
		}
		specs = append(specs, spec)
	}
	return specs
}

// disturb does one random thing to the world.
func disturb(t *rapid.T, w *world) {
	name := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"}).Draw(t, "name")
	p := w.procs[name]
	switch what := rapid.IntRange(0, 19).Draw(t, "what"); {
	case what == 0:
		specs := drawSpecs(t)
		gone := slices.DeleteFunc(w.machine.Names(), func(name string) bool {
			return slices.ContainsFunc(specs, func(s *Spec) bool { return s.Name == name })
		})
		w.send(Apply{Specs: specs, Remove: gone})
	case what <= 4:
		w.ask(name, rapid.SampledFrom([]Action{ActionUp, ActionDown, ActionRestart, ActionOnce}).Draw(t, "action"))
	case what <= 7:
		obeyKills(w)
		w.pass(rapid.SampledFrom([]time.Duration{time.Second, 2 * time.Second}).Draw(t, "time"))
	case p == nil:
	case p.pid == 0 && what <= 17:
		w.spawned(name)
	case p.pid != 0 && what <= 13 && (p.probed || (p.Ready.Awaited() && w.status(name).State == Starting)):
		w.check(name, rapid.SampledFrom([]string{"", "", "no"}).Draw(t, "problem"))
	case p.pid == 0:
		w.exit(name, 126)
	default:
		w.exit(name, rapid.SampledFrom([]int{0, 0, 1, 75, 78, 125, 137}).Draw(t, "code"))
	}
}

// obeyKills ends the processes that the kernel or the launcher would have ended.
func obeyKills(w *world) {
	for _, name := range w.live() {
		if p := w.procs[name]; p != nil && (slices.Contains(p.signals, syscall.SIGKILL) || (p.pid == 0 && p.cancelled)) {
			w.exit(name, 137)
		}
	}
}

// calm lets every process behave well until nothing is left to happen.
func calm(w *world) {
	for range 100 {
		for _, name := range w.live() {
			switch p := w.procs[name]; {
			case p == nil:
			case p.pid == 0:
				w.spawned(name)
			case len(p.signals) > 0 || p.Spec.Oneshot || p.Command[0] == "finish":
				w.exit(name, 0)
			case p.probed || w.status(name).State == Starting:
				w.check(name, "")
			}
		}
		w.pass(time.Second)
	}
}

// The world itself checks that no service has two processes, that none starts before its needs
// are up or after the shutdown has begun, and that only live processes are signalled.
func TestRulesHoldUnderRandomEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, drawSpecs(t)...)
		w.manual = true
		for range rapid.IntRange(0, 120).Draw(t, "steps") {
			disturb(t, w)
		}
		if rapid.Bool().Draw(t, "calm first") {
			calm(w)
			requireWantedIsReached(t, w)
		}
		w.send(Shutdown{})
		for range rapid.IntRange(0, 20).Draw(t, "steps while closing") {
			disturb(t, w)
		}
		if calm(w); !w.quiet || len(w.procs) > 0 {
			t.Fatalf("after the shutdown: quiet is %t, and %q still run", w.quiet, w.live())
		}
	})
}

func requireWantedIsReached(t *rapid.T, w *world) {
	for _, name := range w.machine.Names() {
		status := w.status(name)
		needsUp := !slices.ContainsFunc(status.Spec.Needs, func(need string) bool { return !w.status(need).Up() })
		needsUp = needsUp && !slices.ContainsFunc(status.Spec.After, func(name string) bool {
			return w.status(name).WantedUp && !w.status(name).CameUp
		})
		reached := status.State == Stopped
		if status.WantedUp {
			reached = status.Up() || status.State == Failed || (status.State == Waiting && status.Blocked && !needsUp)
		}
		if !reached || status.Reason == "" || w.machine.services[name].removed || (status.PID != 0) != (status.State == Running) {
			t.Fatalf("%s, wanted up: %t, has come to rest as %s with pid %d (%s)", name, status.WantedUp, status.State, status.PID, status.Reason)
		}
		if p := w.procs[name]; p != nil && !sameRun(*p.Spec, *status.Spec) {
			t.Fatalf("%s still runs under an old spec", name)
		}
	}
}
