package reconcile

import (
	"context"
	"errors"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

// Do records an operator's request for a profile's gateway and acts on it. With wait, it returns
// the outcome. A request that could not be saved is still acted on, and gives an *UnsavedError.
func (g *Gateways) Do(ctx context.Context, name string, want services.Want, wait bool) (services.Status, error) {
	gw, err := g.lockExisting(ctx, name)
	if err != nil {
		return services.Status{}, err
	}
	if err := g.CheckUnpaused(name); err != nil && want.Action != services.ActionDown {
		g.unlockProfile(gw)
		return services.Status{}, err
	}
	g.locked(func() { gw.renamed = false })
	var unsaved error
	if want.Action != services.ActionOnce {
		unsaved = g.record(gw, want.Action != services.ActionDown)
	}
	if want.Action == services.ActionDown || want.Action == services.ActionRestart {
		g.markPlannedStop(gw)
	}
	if want.Action != services.ActionDown {
		g.raiseServerWithGateway(name)
	}
	want.Name = paths.GatewayService(name)
	request, err := g.Loop.Ask(want)
	// The lock is not held for the outcome: a stop must be able to cut a slow start short.
	g.unlockProfile(gw)
	if err != nil {
		return services.Status{}, errors.Join(err, unsaved)
	}

	type outcome struct {
		status services.Status
		err    error
	}
	result := make(chan outcome, 1)
	go func() {
		status, err := g.follow(name, want.Action, request)
		result <- outcome{status, err}
	}()
	if !wait {
		return request.Status, unsaved
	}
	select {
	case o := <-result:
		return o.status, errors.Join(o.err, unsaved)
	case <-ctx.Done():
		return request.Status, ctx.Err()
	}
}

// follow sees a request to its end, whether or not the operator is still there.
func (g *Gateways) follow(name string, action services.Action, request *services.Request) (services.Status, error) {
	ctx := context.Background()
	status, err := request.Wait(ctx)
	if action == services.ActionDown {
		if gw, err := g.lockProfile(ctx, name); err == nil {
			defer g.unlockProfile(gw)
			g.settleIfDown(gw)
		}
	}
	return status, err
}

// Find makes sure that an existing profile's gateway is registered, or says why it has none.
func (g *Gateways) Find(ctx context.Context, name string) error {
	var known bool
	g.locked(func() { known = g.gateways[name] != nil && g.gateways[name].spec != nil })
	if known {
		return nil
	}
	gw, err := g.lockExisting(ctx, name)
	if err == nil {
		g.unlockProfile(gw)
	}
	return err
}

// Hold stops and unregisters a profile's gateway, so that its folder can be moved, and keeps
// other operations waiting. On release, the folder that then has this name gets its gateway back.
func (g *Gateways) Hold(ctx context.Context, name string) (release func(), err error) {
	gw, err := g.lockAllowed(ctx, name)
	if err != nil {
		return nil, err
	}
	var unsaved bool
	if g.registered(gw) {
		g.markPlannedStop(gw)
		g.unregister(gw, "its profile is being moved or deleted")
		unsaved = g.Unsaved(name)
	}
	return func() {
		defer g.wake.Send() // A scan may have passed over the profile, or the restore may fail.
		defer g.unlockProfile(gw)
		_ = g.disk.Do(func() error { // A profile that is gone has nothing to restore.
			_, err := g.Volume.Get(name)
			if err == nil && unsaved { // Its files are behind.
				g.register(gw, "as it was last asked")
			} else if err == nil {
				g.restore(gw)
			}
			return err
		})
	}, nil
}

// markPlannedStop lets the gateway tell the coming signal from a crash.
func (g *Gateways) markPlannedStop(gw *gateway) {
	status, err := g.Loop.Status(paths.GatewayService(gw.profile.Name))
	if err != nil || status.PID == 0 {
		return
	}
	if err := g.write(gw, func() error { return gw.profile.MarkPlannedStop(status.PID) }); err != nil {
		g.Log.Warn().Str("profile", gw.profile.Name).Err(err).Msg("cannot mark the stop as planned")
	}
}
