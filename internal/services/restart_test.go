package services

import (
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestRestartsArePaced(t *testing.T) {
	type run struct {
		ran  time.Duration
		code int
		wait time.Duration
	}
	const s = time.Second
	for name, runs := range map[string][]run{
		"quick exits double up to the limit":   {{0, 1, s}, {0, 1, 2 * s}, {0, 0, 4 * s}, {0, 1, 8 * s}, {0, 1, 16 * s}, {0, 1, 30 * s}, {0, 1, 30 * s}},
		"only the first exit restarts at once": {{2 * s, 137, 0}, {5 * s, 1, s}, {59 * s, 1, 2 * s}},
		"a stable run resets the backoff":      {{0, 1, s}, {0, 1, 2 * s}, {60 * s, 1, 0}, {0, 1, s}},
		"exit 75 restarts at once":             {{0, 1, s}, {3 * s, 75, 0}, {s, 75, 0}, {3 * s, 75, 0}},
		"exit 75 makes no tight loop":          {{0, 75, s}, {s / 4, 75, 3 * s / 4}, {0, 75, s}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, longrun("a"))
			for i, r := range runs {
				w.pass(r.ran)
				w.exit("a", r.code)
				if wait := w.wait("a"); wait != r.wait {
					t.Fatalf("exit %d was followed by a wait of %s, want %s", i+1, wait, r.wait)
				}
			}
			if got := w.status("a").Restarts; got != len(runs) {
				t.Errorf("%d restarts counted, want %d", got, len(runs))
			}
		})
	}
}

func TestPolicyDecidesWhatFollowsAnExit(t *testing.T) {
	for _, c := range []struct {
		policy Policy
		code   int
		want   State
	}{
		{Always, 0, Backoff}, {Always, 1, Backoff}, {Always, 78, Failed},
		{OnFailure, 0, Done}, {OnFailure, 137, Backoff}, {OnFailure, 75, Backoff}, {OnFailure, 78, Failed},
		{Never, 0, Done}, {Never, 1, Failed}, {Never, 75, Failed},
	} {
		w := newWorld(t, longrun("a", policy(c.policy)))
		w.exit("a", c.code)
		if got := w.status("a").State; got != c.want {
			t.Errorf("%s, exit %d: %s, want %s", c.policy, c.code, got, c.want)
		}
	}
}

func TestBadConfigurationFailsUntilAnOperatorStarts(t *testing.T) {
	w := newWorld(t, longrun("a"))
	w.exit("a", 78)
	w.pass(time.Hour)
	w.is("a", Failed, "code 78", "bad configuration")
	w.ask("a", ActionUp)
	w.is("a", Running)
}

func TestStartCutsABackoffShortAndStopEndsIt(t *testing.T) {
	w := newWorld(t, longrun("a"))
	for range 3 {
		w.exit("a", 1)
		w.wait("a")
	}
	w.exit("a", 1)
	w.is("a", Backoff, "crash loop", "code 1", "8s")
	if !w.status("a").CrashLoop {
		t.Error("the status shows no crash loop")
	}
	w.ask("a", ActionUp)
	w.is("a", Running)
	w.exit("a", 1)
	w.ask("a", ActionDown)
	w.pass(time.Hour)
	w.is("a", Stopped)
}

func TestEssentialServiceGivesUpWithItsCode(t *testing.T) {
	w := newWorld(t, longrun("a", policy(OnFailure), func(s *Spec) { s.Essential = true }))
	w.exit("a", 3)
	w.wait("a")
	w.exit("a", 78)
	if want := []GiveUp{{Name: "a", Code: 78}}; !slices.Equal(w.gaveUp, want) {
		t.Errorf("gave up with %v, want %v", w.gaveUp, want)
	}
}

func TestOnceIsNotRestarted(t *testing.T) {
	w := newWorld(t, longrun("a", func(s *Spec) { s.Enabled = false }))
	w.is("a", Stopped, "disabled")
	w.ask("a", ActionOnce)
	w.exit("a", 1)
	w.pass(time.Hour)
	w.did("a run")
}

func withFinish(s *Spec) {
	s.Finish = &Finish{Command: []string{"finish"}, Timeout: 5 * time.Second, GiveUpCode: 125}
}

func TestFinishRunsBetweenRunsAndCanForbidTheNext(t *testing.T) {
	w := newWorld(t, longrun("a", withFinish))
	w.exit("a", 137)
	w.pass(5 * time.Second)
	w.exit("a", 137)
	w.wait("a")
	w.exit("a", 3)
	w.exit("a", 125)
	w.is("a", Failed, "forbade")
	w.did("a run", "a finish 256 9", "a signal 9 group=true", "a run", "a finish 3 0")
}

func TestOneshotsFinishRunsWhenItIsStopped(t *testing.T) {
	w := newWorld(t, longrun("a", oneshot, withFinish))
	w.exit("a", 0)
	w.ask("a", ActionUp)
	w.did("a run")
	w.send(Shutdown{})
	w.did("a finish")
	if w.exit("a", 0); !w.quiet {
		t.Error("the shutdown is not complete")
	}
}

func TestAnExitAfterASignalToRestartIsNoCrash(t *testing.T) {
	for _, p := range []Policy{Always, OnFailure, Never} {
		w := newWorld(t, longrun("a", policy(p)))
		for _, code := range []int{0, 1, 1, 143} {
			w.send(Send{Name: "a", Signal: syscall.SIGTERM, Restart: true})
			w.exit("a", code)
			w.is("a", Running, "an operator restarted it")
		}
		if s := w.status("a"); s.Restarts != 0 || s.CrashLoop {
			t.Errorf("%s: %d restarts, crash loop: %t", p, s.Restarts, s.CrashLoop)
		}
		w.send(Send{Name: "a", Signal: syscall.SIGTERM, Restart: true})
		w.exit("a", 78)
		w.is("a", Failed)
	}
}

func TestSignalsThatAProxyCannotPassOnGoToItsGroup(t *testing.T) {
	w := newWorld(t, longrun("a", func(s *Spec) { s.Process.Proxied = true }))
	for signal, group := range map[syscall.Signal]bool{syscall.SIGHUP: false, syscall.SIGSTOP: true, syscall.SIGCONT: true, syscall.SIGKILL: true} {
		effects, _ := w.machine.Handle(w.now, Send{Name: "a", Signal: signal})
		if want := (Signal{Name: "a", PID: 1, Signal: signal, Group: group}); len(effects) != 1 || effects[0] != want {
			t.Errorf("got %v, want %v", effects, want)
		}
	}
}
