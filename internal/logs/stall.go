package logs

import "time"

const (
	// stuckAfter is how long a writer may make no progress before its lines are dropped.
	stuckAfter = 2 * time.Second
	// tick is the interval at which timeouts are checked.
	tick = 100 * time.Millisecond
	// hardLimitFactor is how many times its limit a queue may hold, so that Tail can read a service's final
	// output.
	hardLimitFactor = 4
)

// stall tells a stuck writer from a slow one.
type stall struct {
	lastProgress, suspected time.Time
}

func (s *stall) progress() { *s = stall{lastProgress: time.Now()} }

// stuck reports whether the writer has made no progress for stuckAfter. It needs two checks some time apart:
// after `docker pause` the clock has advanced, but the writer has had no chance to run.
func (s *stall) stuck() bool {
	const confirm = 2 * tick
	now := time.Now()
	if now.Sub(s.lastProgress) < stuckAfter-confirm {
		return false
	}
	if s.suspected.IsZero() {
		s.suspected = now
	}
	return now.Sub(s.suspected) >= confirm
}

// await waits until done is closed, and reports false if the writer is stuck or the deadline comes first.
func await(done <-chan struct{}, deadline time.Time, stuck func() bool) bool {
	for {
		select {
		case <-done:
			return true
		default:
		}
		left := time.Until(deadline)
		if left <= 0 || stuck() {
			return false
		}
		select {
		case <-done:
		case <-time.After(min(left, tick)):
		}
	}
}
