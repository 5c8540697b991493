package services

import "time"

const (
	// A first exit after at least healthyRun is followed by a restart at once.
	healthyRun = 2 * time.Second
	// After stableRun, the next exit is a first one again.
	stableRun    = 60 * time.Second
	firstBackoff = time.Second
	maxBackoff   = 30 * time.Second

	// A service is in a crash loop from its third exit in a row until it has run for loopOver.
	loopExits = 3
	loopOver  = 10 * time.Second
)

// pace spaces out the restarts of one service.
type pace struct {
	// exits counts the exits since it last ran stably or was started by an operator.
	exits   int
	backoff time.Duration
}

// ranStably reports whether a run that ended at this time was in good health for stableRun. The time spent
// waiting for readiness, or missing health checks, does not count.
func (p process) ranStably(end time.Time) bool {
	if p.fault != "" {
		end = p.healthyAt
	}
	return !p.healthyAt.IsZero() && end.Sub(p.started) >= stableRun
}

// after returns how long to wait before the restart that follows a run of this length. A
// service that asked for its restart waits only so long that its starts are a second apart.
func (p *pace) after(ran time.Duration, requested bool) time.Duration {
	if ran >= stableRun {
		*p = pace{}
	}
	if requested && ran >= firstBackoff {
		return 0
	}
	p.exits++
	switch {
	case requested:
		return firstBackoff - ran
	case p.exits == 1 && ran >= healthyRun:
		return 0
	}
	p.backoff = min(max(2*p.backoff, firstBackoff), maxBackoff)
	return p.backoff
}

func (s *service) crashLooping(now time.Time) bool {
	if s.pace.exits < loopExits || !s.wanted {
		return false
	}
	return s.state == Backoff || s.state == Starting || (s.state == Running && now.Sub(s.since) < loopOver)
}
