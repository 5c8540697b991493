package profileops

import (
	"context"
	"errors"
	"fmt"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
)

// Pause halts a profile: its gateway and its sandboxes stop, and stay stopped until Resume. Pausing again
// finishes a pause that was cut off.
func (o *Ops) Pause(ctx context.Context, p profiles.Profile) error {
	err := o.supervisor.PauseProfile(ctx, p.Name, false)
	if errors.Is(err, control.ErrDown) {
		if err := o.recordPause(p, true); err != nil {
			return err
		}
		return o.stopSandboxes(ctx, p)
	}
	if refusal, ok := errors.AsType[*control.Error](err); err != nil && (!ok || refusal.Code != control.CodeIntentNotSaved) {
		return err
	}
	// A gateway that is stopping waits for its commands, so the sandboxes go first. The second pass is for any
	// that it was making, and reports what is wrong.
	_ = o.stopSandboxes(ctx, p)
	return errors.Join(o.supervisor.PauseProfile(ctx, p.Name, true), o.stopSandboxes(ctx, p))
}

func (o *Ops) stopSandboxes(ctx context.Context, p profiles.Profile) error {
	if err := backend.StopProfile(ctx, o.owner(p), readable(p)); err != nil {
		return fmt.Errorf("%s is paused and gets no more commands, but a sandbox may still run: %w\nPause it again to check", p.Name, err)
	}
	return nil
}

// Resume ends a pause. The gateway follows its intent, and each sandbox starts with its next command.
func (o *Ops) Resume(ctx context.Context, p profiles.Profile) error {
	if err := o.supervisor.ResumeProfile(ctx, p.Name); !errors.Is(err, control.ErrDown) {
		return err
	}
	return o.recordPause(p, false)
}

// recordPause is for a volume that no supervisor runs.
func (o *Ops) recordPause(p profiles.Profile, paused bool) error {
	if err := o.checkUnowned(); err != nil {
		return err
	}
	return o.volume.RecordPause(p.Name, paused)
}

// forgetPause keeps the next profile of this name from being born paused.
func (o *Ops) forgetPause(name string) {
	if err := o.volume.RecordPause(name, false); err != nil {
		o.warnf("a new profile named %s would be paused: %v", name, err)
	}
}
