package services

import (
	"slices"
	"testing"
	"time"
)

func TestStopSignalsTheMainProcessAndThenKillsTheGroup(t *testing.T) {
	w := newWorld(t, longrun("a"))
	w.ask("a", ActionDown)
	w.pass(8*time.Second - 1)
	w.did("a run", "a signal 15 group=false")
	w.pass(1)
	w.did("a signal 9 group=true")
	w.exit("a", 137)
	w.is("a", Stopped)
}

func TestStartDuringAStopWaitsForTheExit(t *testing.T) {
	w := newWorld(t, longrun("a"))
	w.ask("a", ActionDown)
	w.ask("a", ActionUp)
	w.did("a run", "a signal 15 group=false")
	w.exit("a", 78) // A code from a process that was told to stop means nothing.
	w.did("a run")
}

func TestStopBeforeTheProcessExistsReachesIt(t *testing.T) {
	w := newWorld(t)
	w.manual = true
	w.send(Apply{Specs: []*Spec{longrun("a")}})
	w.ask("a", ActionDown)
	if !w.procs["a"].cancelled {
		t.Error("the start was not called off")
	}
	w.spawned("a")
	w.did("a run", "a signal 15 group=false")
}

func withReady(s *Spec) { s.Ready = Ready{Check: &Check{TCP: "x"}, Timeout: time.Minute} }

func withHealth(s *Spec) { s.Health = &Health{Interval: 10 * time.Second, Failures: 3} }

func TestDependentsWaitForReadiness(t *testing.T) {
	w := newWorld(t, longrun("web", needs("db")), longrun("db", withReady))
	w.check("db", "connection refused")
	w.is("db", Starting, "connection refused")
	w.is("web", Waiting, "db")
	w.check("db", "")
	w.did("db run", "web run")
}

func TestServiceThatIsNeverReadyIsRestarted(t *testing.T) {
	w := newWorld(t, longrun("a", withReady))
	w.check("a", "connection refused")
	w.pass(time.Minute)
	w.is("a", Stopping, "not ready after 1m0s", "connection refused")
	w.exit("a", 0)
	w.did("a run", "a signal 15 group=false", "a run")
}

func TestOnlyMissesInARowRestartWhateverThePolicy(t *testing.T) {
	w := newWorld(t, longrun("a", withHealth, policy(Never)))
	for _, problem := range []string{"slow", "slow", "", "slow", "slow", "hung"} {
		w.is("a", Running)
		if w.pass(10 * time.Second); !w.procs["a"].probed {
			t.Fatal("no check was asked for")
		}
		w.check("a", problem)
	}
	w.is("a", Stopping, "3 times", "hung")
	w.exit("a", 143)
	w.is("a", Running, "health check")
}

func TestFailedOneshotBlocksWhatNeedsIt(t *testing.T) {
	w := newWorld(t, longrun("migrate", oneshot), longrun("web", needs("migrate")), longrun("proxy", needs("web")))
	w.exit("migrate", 2)
	w.is("web", Waiting, "migrate, which failed")
	if !w.status("proxy").Blocked {
		t.Error("proxy is not blocked")
	}
	w.ask("migrate", ActionUp)
	w.exit("migrate", 0)
	w.is("proxy", Running)
}

func TestShutdownGoesAgainstTheNeedsAndOtherwiseInParallel(t *testing.T) {
	w := newWorld(t, longrun("db"), longrun("mid", needs("db")), longrun("web", needs("mid")), longrun("other"))
	w.exit("mid", 1) // The order must hold through a service that is between runs.
	w.history = nil
	w.send(Shutdown{})
	w.did("other signal 15 group=false", "web signal 15 group=false")
	w.exit("web", 0)
	w.did("db signal 15 group=false")
	w.exit("db", 0)
	if w.quiet {
		t.Fatal("the shutdown ended while a process ran")
	}
	if w.exit("other", 0); !w.quiet {
		t.Fatal("the shutdown is not complete")
	}
}

func TestShutdownAbandonsAProcessThatKillDoesNotEnd(t *testing.T) {
	w := newWorld(t, longrun("a"))
	w.send(Shutdown{})
	if w.pass(8*time.Second + killGrace); !w.quiet {
		t.Fatal("the shutdown waits for ever")
	}
}

func TestStoppingANeedStopsItsDependentsUntilItIsBack(t *testing.T) {
	w := newWorld(t, longrun("db"), longrun("web", needs("db")))
	w.ask("db", ActionDown)
	w.exit("web", 0)
	w.exit("db", 0)
	w.is("web", Waiting, "db, which is stopped")
	w.ask("web", ActionUp)
	w.did("db run", "web run", "web signal 15 group=false", "db signal 15 group=false", "db run", "web run")
}

func TestApplyTouchesOnlyWhatChanged(t *testing.T) {
	w := newWorld(t, longrun("same"), longrun("changed"), longrun("gone"), longrun("held"), longrun("after", needs("changed")))
	w.ask("held", ActionDown)
	w.exit("held", 0)
	w.history = nil
	moved := func(s *Spec) { s.Process.Dir = "/new" }
	w.send(Apply{Remove: []string{"gone"}, Specs: []*Spec{
		longrun("same", func(s *Spec) { s.Logs.Keep = 3 }), longrun("changed", moved), longrun("held", moved),
		longrun("after", needs("changed")), longrun("new"),
	}})
	w.exit("gone", 0)
	w.exit("changed", 0)
	w.did("gone signal 15 group=false", "changed signal 15 group=false", "new run", "changed run")
	if names := w.machine.Names(); !slices.Equal(names, []string{"after", "changed", "held", "new", "same"}) {
		t.Errorf("the services are %q", names)
	}
}

func TestFindCycle(t *testing.T) {
	specs := []*Spec{longrun("a", needs("b", "c")), longrun("b", needs("c", "missing")), longrun("c")}
	if cycle := FindCycle(specs); cycle != nil {
		t.Errorf("found %q in a diamond", cycle)
	}
	specs[2].Needs = []string{"b"}
	if cycle := FindCycle(specs); !slices.Equal(cycle, []string{"b", "c", "b"}) {
		t.Errorf("found %q, want b c b", cycle)
	}
}
