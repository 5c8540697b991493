package sandbox

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAnUnusedTaskIsStoppedAndARequestWaitsForThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock useClock
		wantStop := func(want bool, when string) {
			t.Helper()
			stopped := false
			if clock.ifIdle("task", time.Hour, func() { stopped = true }); stopped != want {
				t.Errorf("%s: stopped is %t", when, stopped)
			}
		}
		end := clock.begin(t.Context(), "task")
		time.Sleep(2 * time.Hour)
		wantStop(false, "during a request")
		end()
		time.Sleep(59 * time.Minute)
		wantStop(false, "soon after a request")
		clock.noteUse("task", time.Now().Add(-time.Minute))
		clock.noteUse("task", time.Now().Add(1000*time.Hour))
		time.Sleep(58 * time.Minute)
		wantStop(false, "soon after a job")
		time.Sleep(time.Minute)
		wantStop(true, "an hour after a job")

		time.Sleep(time.Hour)
		go clock.ifIdle("task", time.Hour, func() { time.Sleep(time.Minute) })
		synctest.Wait()
		began := time.Now()
		if clock.begin(t.Context(), "task")(); time.Since(began) != time.Minute {
			t.Errorf("a request waited %s for a stop that took a minute", time.Since(began))
		}
	})
}
