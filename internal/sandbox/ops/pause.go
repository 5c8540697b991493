package ops

import (
	"context"
	"slices"

	"hermes-supervisor/internal/sandbox"
)

// servedWhilePaused says whether a call runs nothing in a sandbox, and starts none.
func (c Call) servedWhilePaused() bool {
	return slices.Contains([]Op{Status, List, Usage, Reset, Reap, Health, Links, Unexpose, Checkpoints, DeleteCheckpoint}, c.Op)
}

type pausable struct {
	Handler
	service sandbox.Service
}

func (p pausable) Close() error { return p.service.Close() }

// Pausable refuses, while checkUnpaused fails, every call that needs a running sandbox.
func Pausable(service sandbox.Service, checkUnpaused func() error) sandbox.Service {
	return pausable{service: service, Handler: func(ctx context.Context, c Call, streams sandbox.Streams) (Answer, error) {
		if !c.servedWhilePaused() {
			if err := checkUnpaused(); err != nil {
				return Answer{}, err
			}
		}
		return Dispatch(ctx, service, c, streams)
	}}
}
