package sandbox

import (
	"context"

	"hermes-supervisor/internal/sandbox/settings"
)

// Stopper is implemented by a Backend that can stop a sandbox and keep its files.
type Stopper interface {
	// Stop ends all of a sandbox's processes. It is not reaped until a Connect has started it again.
	Stop(ctx context.Context, s settings.Settings, box Sandbox) error
}

// ErrPaused is the error for what a paused profile may not do.
func ErrPaused(profile string) error {
	return Errorf(CodePaused, "the profile %s is paused, so nothing was run; an operator can resume it with: hermesctl profile resume %[1]s", profile)
}

func (p *Pool) checkUnpaused() error {
	if p.config.CheckUnpaused == nil {
		return nil
	}
	return p.config.CheckUnpaused()
}

// connectUnpaused leaves no sandbox running that it made or started while the profile was being paused.
func (p *Pool) connectUnpaused(ctx context.Context, s settings.Settings, backend Backend, req ConnectRequest) (Conn, error) {
	if req.Purpose == ForWatch { // It starts nothing.
		return backend.Connect(ctx, s, req)
	}
	if err := p.checkUnpaused(); err != nil {
		return nil, err
	}
	conn, err := backend.Connect(ctx, s, req)
	if err != nil {
		return nil, err
	}
	if err := p.checkUnpaused(); err != nil {
		conn.Close()
		if stopper, ok := backend.(Stopper); ok {
			// If this fails, pausing again stops it, and doctor says so.
			_ = stopper.Stop(context.WithoutCancel(ctx), s, Sandbox{ContainerID: conn.ContainerID(), Task: req.Task})
		}
		return nil, err
	}
	return conn, nil
}
