package docker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowCountHoldsNobodyUpAndIsSeldomRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts diskCounts
		var runs int64
		takes := 10 * time.Second
		ask := func(want diskCount, wait time.Duration) {
			t.Helper()
			began, takes := time.Now(), takes
			got := counts.start(t.Context(), "id", func(context.Context) diskCount {
				time.Sleep(takes)
				runs++
				return diskCount{bytes: runs}
			})()
			if got != want || time.Since(began) != wait {
				t.Errorf("got %+v after %s, want %+v after %s", got, time.Since(began), want, wait)
			}
		}
		ask(diskCount{partial: true}, countWait)
		ask(diskCount{partial: true}, 0)
		time.Sleep(time.Minute)
		ask(diskCount{bytes: 1}, 0)
		time.Sleep(5 * time.Minute)
		takes = time.Millisecond
		ask(diskCount{bytes: 2}, takes)
		ask(diskCount{bytes: 3}, takes)
	})
}
