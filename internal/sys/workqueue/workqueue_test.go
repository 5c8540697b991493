package workqueue

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestRunsOnlyItsSizeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var done atomic.Int32
		c := New(3)
		for range 9 {
			c.Go(func() {
				time.Sleep(time.Second)
				done.Add(1)
			})
		}
		for _, want := range []int32{3, 6, 9} {
			time.Sleep(time.Second)
			if synctest.Wait(); done.Load() != want {
				t.Fatalf("%d jobs are done, want %d", done.Load(), want)
			}
		}
	})
}

func TestJobThatHangsDoesNotHoldUpTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, c, start := make(chan struct{}), New(1), time.Now()
		defer close(disk)
		c.Go(func() { <-disk })
		if err := c.Do(func() error { return nil }); err != nil || time.Since(start) != stuckAfter {
			t.Errorf("the next job ran after %s (%v), want %s", time.Since(start), err, stuckAfter)
		}
	})
}

func TestAtTheProcessLimitHungJobsTakeNoMoreThreads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var room atomic.Bool
		var begun atomic.Int32
		disk, c := make(chan struct{}), New(2)
		defer close(disk)
		c.replaceThread = room.Load
		for range 100 {
			c.Go(func() {
				begun.Add(1)
				<-disk
			})
		}
		for _, want := range []int32{2, 2 + maxStuck} {
			time.Sleep(time.Hour)
			if synctest.Wait(); begun.Load() != want {
				t.Errorf("%d jobs hold a thread, want %d", begun.Load(), want)
			}
			room.Store(true)
		}
	})
}

func TestAPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "a bug") || !strings.Contains(got, "workqueue_test.go") {
			t.Errorf("recovered %s", got)
		}
	}()
	t.Error(New(1).Do(func() error { panic("a bug") }))
}
