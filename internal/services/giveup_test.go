package services

import (
	"slices"
	"testing"
	"time"
)

func givesUpAfter(n int) func(*Spec) {
	return func(s *Spec) { s.Essential, s.Restart.GiveUpAfter = true, n }
}

func TestAServiceGivesUpAfterFailuresInARow(t *testing.T) {
	w := newWorld(t, longrun("a", givesUpAfter(3)))
	fail := func(ran time.Duration, codes ...int) {
		for _, code := range codes {
			w.pass(ran)
			w.exit("a", code)
			w.wait("a")
		}
	}
	fail(0, 1, 75, 75, 0)
	fail(stableRun, 1)
	fail(0, 1)
	w.exit("a", 7)
	w.is("a", Failed, "failure 3 in a row")
	if !slices.Equal(w.gaveUp, []GiveUp{{Name: "a", Code: 7}}) {
		t.Errorf("it gave up with %v", w.gaveUp)
	}
	w.ask("a", ActionUp)
	fail(0, 1, 1)
}

func TestALongWaitForReadinessIsNoStableRun(t *testing.T) {
	w := newWorld(t, longrun("a", givesUpAfter(2), func(s *Spec) { s.Ready = Ready{NotifyFD: 3, Timeout: 2 * stableRun} }))
	for range 2 {
		w.pass(2 * stableRun)
		w.exit("a", 143)
	}
	w.is("a", Failed, "was not ready", "failure 2 in a row")
}

func TestOnlyTheLastExitsAreKept(t *testing.T) {
	w := newWorld(t, longrun("a"))
	for range MaxExits {
		w.exit("a", 1)
		w.wait("a")
	}
	w.exit("a", 2)
	if exits := w.machine.services["a"].exits; len(exits) != MaxExits || exits[MaxExits-1].Code != 2 {
		t.Errorf("got %v", exits)
	}
}
