package services

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// runLoop runs a loop whose processes end at a signal. One whose command is "crash" ends by
// itself after 300 ms.
func runLoop(t *testing.T, specs ...*Spec) *Loop {
	loop, runs := NewLoop(), make(map[string]Run)
	go loop.Run(t.Context(), func(effect Effect) {
		switch e := effect.(type) {
		case Spawn:
			runs[e.Run.Name] = e.Run
			go loop.Post(Spawned{Run: e.Run, PID: 100})
			if e.Command[0] == "crash" {
				time.AfterFunc(300*time.Millisecond, func() { loop.Post(Exited{Run: e.Run, Exit: Exit{Code: 3}}) })
			}
		case Signal:
			go loop.Post(Exited{Run: runs[e.Name], Exit: Exit{Code: 143, Signal: syscall.SIGTERM}})
		}
	})
	loop.Post(Apply{Specs: specs})
	return loop
}

func askAndWait(ctx context.Context, loop *Loop, name string, action Action) (Status, error) {
	request, err := loop.Ask(Want{Name: name, Action: action, Reason: "asked"})
	if err != nil {
		return Status{}, err
	}
	return request.Wait(ctx)
}

func TestRequestsWaitForTheirOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crash := func(s *Spec) { s.Process.Command, s.Enabled = []string{"crash"}, false }
		loop := runLoop(t, longrun("web"), longrun("bad", crash), longrun("job", crash, oneshot), longrun("after", needs("job")))
		for _, c := range []struct {
			name    string
			action  Action
			state   State
			problem string
		}{
			{"web", ActionDown, Stopped, ""},
			{"web", ActionDown, Stopped, ""},
			{"web", ActionUp, Running, ""},
			{"web", ActionUp, Running, ""},
			{"web", ActionRestart, Running, ""},
			{"bad", ActionUp, Backoff, "bad did not start: exited with code 3"},
			{"after", ActionUp, Waiting, "needs job, which failed"},
			{"wbe", ActionUp, "", `did you mean "web"?`},
		} {
			status, err := askAndWait(t.Context(), loop, c.name, c.action)
			if status.State != c.state || (err == nil) != (c.problem == "") || (err != nil && !strings.Contains(err.Error(), c.problem)) {
				t.Errorf("action %d for %s: %s, %v; want %s, %q", c.action, c.name, status.State, err, c.state, c.problem)
			}
		}
		loop.Post(Shutdown{})
		if _, err := askAndWait(t.Context(), loop, "web", ActionUp); !errors.Is(err, ErrClosed) {
			t.Errorf("a start during the shutdown gave %v", err)
		}
	})
}

func TestWaitersThatLeaveAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loop := runLoop(t, longrun("slow", withReady))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := askAndWait(ctx, loop, "slow", ActionUp); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the wait ended with %v", err)
		}
		request, _ := loop.Ask(Want{Name: "slow", Action: ActionUp})
		request.Abandon()
		loop.call(func() {
			if len(loop.watches) != 0 {
				t.Errorf("%d services are still watched", len(loop.watches))
			}
		})
	})
}

// A time with a monotonic reading is compared by that alone, and prints it as "m=". Calls such
// as UTC and Round drop it, after which a jump of the wall clock would move the deadline.
func TestDeadlinesAreOnTheMonotonicClock(t *testing.T) {
	loop := runLoop(t, longrun("slow", withReady), longrun("bad", func(s *Spec) { s.Process.Command = []string{"crash"} }))
	if _, err := loop.Await(t.Context(), "bad", func(s Status) bool { return s.State == Backoff }); err != nil {
		t.Fatal(err)
	}
	loop.call(func() {
		times := []time.Time{loop.machine.services["bad"].lastExit.At, loop.machine.services["slow"].process.started}
		for _, s := range loop.machine.services {
			times = append(times, s.deadline)
		}
		for _, at := range times {
			if !strings.Contains(at.String(), " m=") {
				t.Errorf("%s follows the wall clock", at)
			}
		}
	})
}
