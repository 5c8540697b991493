package services

import (
	"testing"
	"time"
)

func after(names ...string) func(*Spec) { return func(s *Spec) { s.After = names } }

func piped(s *Spec) { s.Piped = true }

func stopsLast(s *Spec) { s.Stop.Last = true }

func TestAfterOrdersTheFirstStartAndNothingLater(t *testing.T) {
	w := newWorld(t, longrun("web", after("db")), longrun("db", withReady))
	w.is("web", Waiting, "comes after db")
	w.check("db", "")
	w.did("db run", "web run")

	w.exit("db", 1)
	w.pass(500 * time.Millisecond)
	w.ask("web", ActionRestart)
	w.exit("web", 143)
	w.is("db", Backoff)
	w.is("web", Running)

	w.ask("db", ActionDown)
	w.is("web", Running)
}

func TestAfterIsBlockedByAFailureButNotByADisabledService(t *testing.T) {
	w := newWorld(t, longrun("a", after("off")), longrun("off", func(s *Spec) { s.Enabled = false }),
		longrun("b", after("job")), longrun("job", oneshot))
	w.exit("job", 1)
	w.is("a", Running)
	w.is("b", Waiting, "job, which failed")
	w.ask("job", ActionUp)
	w.exit("job", 0)
	w.is("b", Running)
}

func TestShutdownFollowsAfterThroughAStoppedService(t *testing.T) {
	w := newWorld(t, longrun("c"), longrun("b", after("c")), longrun("a", after("b")))
	w.ask("b", ActionDown)
	w.exit("b", 143)
	w.history = nil
	w.send(Shutdown{})
	w.did("a signal 15 group=false")
	w.exit("a", 143)
	w.did("c signal 15 group=false")
}

func TestLastServiceStopsAfterAllButItsNeeds(t *testing.T) {
	cleanUp := longrun("clean-up", oneshot, withFinish, stopsLast, needs("db"))
	cleanUp.Process.Command = nil
	w := newWorld(t, cleanUp, longrun("db"), longrun("web"))
	w.is("clean-up", Done)
	w.history = nil
	w.send(Shutdown{})
	w.did("web signal 15 group=false")
	w.exit("web", 143)
	w.did("clean-up finish")
	w.exit("clean-up", 0)
	w.did("db signal 15 group=false")
}

func TestPipedServiceReadsToTheEndBeforeItIsSignalled(t *testing.T) {
	w := newWorld(t, longrun("log", piped), longrun("app", after("log")))
	w.history = nil
	w.send(Shutdown{})
	w.exit("app", 143)
	w.did("app signal 15 group=false", "log input ends")
	w.pass(drainGrace)
	w.did("log signal 15 group=false")
}

func TestCleanExitThatFinishMakesFinalIsNoFailure(t *testing.T) {
	w := newWorld(t, longrun("a", withFinish))
	w.exit("a", 0)
	w.exit("a", 125)
	w.is("a", Done, "forbade")
	w.ask("a", ActionUp)
	w.is("a", Running)
}
