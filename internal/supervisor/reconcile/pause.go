package reconcile

import (
	"context"
	"errors"
	"fmt"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

// A pause overrides a profile's intent and leaves it as it was. Only Resume ends one: the record on the
// volume is for the next boot, and is written again if it goes missing.

const pausedReason = "its profile is paused"

// Paused reports whether a profile is paused.
func (g *Gateways) Paused(name string) (is bool) {
	g.locked(func() { is = g.pausedLocked(name) })
	return is
}

func (g *Gateways) pausedLocked(name string) bool {
	return g.gateways[name] != nil && g.gateways[name].paused
}

// CheckUnpaused returns a *profiles.PausedError for a paused profile.
func (g *Gateways) CheckUnpaused(name string) error {
	if g.Paused(name) {
		return &profiles.PausedError{Name: name}
	}
	return nil
}

func (g *Gateways) setPaused(gw *gateway, paused bool) {
	g.locked(func() {
		if paused || gw.paused {
			g.wake.Send()
		}
		gw.paused = paused
		g.Loop.Post(services.PauseProfile{Profile: gw.profile.Name, Paused: paused})
	})
}

// recallPause reads the record of a profile that is about to be registered. The caller holds the
// profile's lock, and is a disk worker.
func (g *Gateways) recallPause(gw *gateway) {
	g.setPaused(gw, g.Paused(gw.profile.Name) || g.Volume.Paused(gw.profile.Name))
}

// Pause stops a profile's gateway and sandbox server, and keeps them down. With wait, it returns when both
// have ended. A pause that could not be saved still holds, and gives an *UnsavedError.
func (g *Gateways) Pause(ctx context.Context, name string, wait bool) error {
	gw, err := g.lockExisting(ctx, name)
	if err != nil {
		return err
	}
	g.setPaused(gw, true)
	if err = g.write(gw, func() error { return g.Volume.RecordPause(name, true) }); err != nil {
		err = &UnsavedError{Profile: name, Cause: err}
	}
	g.markPlannedStop(gw)
	names := []string{paths.GatewayService(name)}
	if g.hasServer(name) {
		names = append(names, paths.SandboxService(name))
	}
	for _, service := range names {
		g.Loop.Post(services.Want{Name: service, Action: services.ActionDown, Reason: pausedReason})
	}
	g.unlockProfile(gw)
	for _, service := range names {
		if wait {
			_, waitErr := g.Loop.Await(ctx, service, func(s services.Status) bool { return s.State != services.Stopping })
			err = errors.Join(err, waitErr)
		}
	}
	return err
}

// Resume ends a pause, and starts the gateway if that is its intent. It does not wait for the start.
func (g *Gateways) Resume(ctx context.Context, name string) error {
	if name == g.Unsupervised {
		g.Loop.Post(services.PauseProfile{Profile: name})
		return g.disk.Do(func() error { return g.Volume.RecordPause(name, false) })
	}
	gw, err := g.lockExisting(ctx, name)
	if err != nil {
		return err
	}
	defer g.unlockProfile(gw)
	if err := g.write(gw, func() error { return g.Volume.RecordPause(name, false) }); err != nil {
		return fmt.Errorf("%s stays paused, because the record of that cannot be removed: %w; make the data volume writable, and try again", name, err)
	}
	if !g.Paused(name) {
		return nil
	}
	g.setPaused(gw, false)
	var start bool
	g.locked(func() { start = gw.running && g.Template(name, "").Enabled })
	want := services.Want{Name: paths.GatewayService(name), Action: services.ActionDown, Reason: "its profile was resumed, and it was stopped before"}
	if start {
		g.raiseServerWithGateway(name)
		want.Action, want.Reason = services.ActionUp, "its profile was resumed"
	}
	g.Loop.Post(want)
	return nil
}

// savePauses writes the records that the disk refused, or that someone has removed. It reports whether all are there.
func (g *Gateways) savePauses() (saved bool) {
	saved = true
	for _, name := range g.names(func(gw *gateway) bool { return gw.paused }) {
		gw := g.tryLockProfile(name)
		if gw == nil {
			saved = false
			continue
		}
		saved = g.savePause(gw) == nil && saved
		g.unlockProfile(gw)
	}
	return saved
}

// savePause is for a caller that holds the profile's lock.
func (g *Gateways) savePause(gw *gateway) error {
	if !g.Paused(gw.profile.Name) || !g.registered(gw) {
		return nil
	}
	return g.write(gw, func() error { return g.Volume.RecordPause(gw.profile.Name, true) })
}
