package logs

import "time"

const (
	// stuckAfter is how long a writer may make no progress before its copy is dropped.
	stuckAfter = 2 * time.Second
	// tick is how often a wait looks again at a clock.
	tick = 100 * time.Millisecond
	// overdraft is how many times its limit a queue may hold, to let Tail see a service's last words.
	overdraft = 4
)

// stall tells a stuck writer from a slow one.
type stall struct {
	moved, suspected time.Time
}

func (s *stall) progress() { *s = stall{moved: time.Now()} }

// stuck needs two looks some time apart: after `docker pause` the clock has run on, but the
// writer has had no chance to.
func (s *stall) stuck() bool {
	const confirm = 2 * tick
	now := time.Now()
	if now.Sub(s.moved) < stuckAfter-confirm {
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
