package reconcile

import (
	"context"
	"errors"
	"fmt"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

// Do records an operator's wish for a profile's gateway and acts on it. With wait, it returns
// the outcome. A wish that could not be saved is still acted on, and gives an *UnsavedError.
func (g *Gateways) Do(ctx context.Context, name string, want services.Want, wait bool) (services.Status, error) {
	gw, err := g.takeExisting(ctx, name)
	if err != nil {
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
		g.raiseServer(name, withGateway)
	}
	want.Name = paths.GatewayService(name)
	request, err := g.Loop.Ask(want)
	// The turn is not kept for the outcome: a stop must be able to cut a slow start short.
	g.leave(gw)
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
func (g *Gateways) follow(name string, wish services.Action, request *services.Request) (services.Status, error) {
	ctx := context.Background()
	status, err := request.Wait(ctx)
	if wish == services.ActionDown {
		if gw, err := g.take(ctx, name); err == nil {
			defer g.leave(gw)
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
	gw, err := g.takeExisting(ctx, name)
	if err == nil {
		g.leave(gw)
	}
	return err
}

// Hold stops and unregisters a profile's gateway, so that its folder can be moved, and keeps
// other operations waiting. On release, the folder that then has this name gets its gateway back.
func (g *Gateways) Hold(ctx context.Context, name string) (release func(), err error) {
	gw, err := g.takeAllowed(ctx, name)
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
		defer g.leave(gw)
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

// takeAllowed takes a profile's turn, if this supervisor may operate on the profile.
func (g *Gateways) takeAllowed(ctx context.Context, name string) (*gateway, error) {
	if clean, err := profiles.CleanName(name); err != nil {
		return nil, err
	} else if clean != name {
		return nil, &profiles.UnknownError{Name: name, Near: []string{clean}}
	}
	if name == g.Unsupervised {
		return nil, fmt.Errorf("the gateway of %s is the container's command (--no-supervise); stop or restart the container instead", name)
	}
	gw, err := g.take(ctx, name)
	if err != nil {
		return nil, err
	}
	g.locked(func() {
		if err = g.standby; g.closing {
			err = services.ErrClosed
		}
	})
	if err != nil {
		g.leave(gw)
		return nil, err
	}
	return gw, nil
}

// takeExisting is takeAllowed for a profile that must exist. One that is new is registered first.
func (g *Gateways) takeExisting(ctx context.Context, name string) (*gateway, error) {
	gw, err := g.takeAllowed(ctx, name)
	if err != nil || g.registered(gw) {
		return gw, err
	}
	if err := g.disk.Do(func() error { return g.adopt(gw) }); err != nil {
		g.leave(gw)
		return nil, err
	}
	return gw, nil
}

// markPlannedStop lets the gateway tell the coming signal from a crash.
func (g *Gateways) markPlannedStop(gw *gateway) {
	status, err := g.Loop.Status(paths.GatewayService(gw.profile.Name))
	if err != nil || status.PID == 0 {
		return
	}
	if err := g.write(gw, func() error { return gw.profile.MarkPlannedStop(status.PID) }); err != nil {
		g.Log.Warn().Str("profile", gw.profile.Name).Msgf("cannot mark the stop as planned: %v", err)
	}
}
