package sandbox

import (
	"context"
	"time"

	"hermes-supervisor/internal/sys/policy"
)

// Enforcer is implemented by a Backend whose running sandboxes can fall outside the isolation policy.
type Enforcer interface {
	// Enforce pauses each running sandbox that the policy in force does not allow.
	Enforce(ctx context.Context, report func(Event)) error
}

const (
	policyInterval = time.Second
	enforceRetry   = 10 * time.Second
)

// enforceForever judges the running sandboxes at the start and after each edit of the policy, because their
// jobs go on without any command. It ends at once when isolation is off, which only a restart changes.
func (p *Pool) enforceForever() {
	for enforced := ""; ; {
		wait := policyInterval
		switch now, err := policy.InForce(); {
		case err == nil && now == nil:
			return
		case err != nil || now.Version() == enforced:
		case p.enforce():
			enforced = now.Version()
		default:
			wait = enforceRetry
		}
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (p *Pool) enforce() (done bool) {
	for _, backend := range p.config.Backends {
		if enforcer, ok := backend.(Enforcer); ok && !IsUnused(backend) {
			if err := enforcer.Enforce(p.ctx, p.emit); err != nil {
				if p.ctx.Err() == nil && CodeOf(err) != CodeNoEngine { // A missing engine is for Health to report.
					p.emit(Event{Kind: EventWarning, Message: "cannot hold the running sandboxes to the isolation policy: " + err.Error()})
				}
				return false
			}
		}
	}
	return true
}
