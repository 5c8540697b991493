package reconcile

import (
	"context"
	"errors"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

// A profile whose gateway is not the built-in one has a second service, its sandbox server. That
// has no intent of its own: it is up with the gateway, and otherwise for as long as it is used.

// ServerTemplate returns the spec of a profile's sandbox server, or false where it has none.
// The spec is enabled if the server is to start with the gateway.
type ServerTemplate func(profile, socket string) (services.Spec, bool)

// serverSpecLocked returns the spec of a profile's sandbox server, or nil if it needs none.
func (g *Gateways) serverSpecLocked(name string, enabled bool) *services.Spec {
	spec, needed := g.ServerTemplate(name, g.RunDir.GatewaySocket(name))
	if !needed {
		return nil
	}
	spec.Name, spec.Logs.Dir = paths.SandboxService(name), paths.SandboxLogs(string(g.Volume), name)
	spec.Enabled = spec.Enabled && enabled && !g.pausedLocked(name)
	// A gateway that is the container's command has the container's stdout to itself.
	spec.Logs.Console = spec.Logs.Console && name != g.Unsupervised
	enterProfile(&spec.Process, g.Volume.At(name))
	if name != profiles.Default {
		spec.Process.Withhold = []string{"SANDBOX_API_"} // One port cannot serve two profiles.
	}
	return &spec
}

// planServerLocked adds to edit whatever gives a profile the sandbox server that it needs now.
func (g *Gateways) planServerLocked(name string, enabled bool, edit *services.Apply) {
	old := g.servers[name]
	if old != nil {
		enabled = old.Enabled // A change of this would start or stop it.
	}
	if spec := g.serverSpecLocked(name, enabled); spec != nil {
		g.servers[name], edit.Specs = spec, append(edit.Specs, spec)
	} else if old != nil {
		delete(g.servers, name)
		edit.Remove = append(edit.Remove, old.Name)
	}
}

// registerServer adds a profile's sandbox server, if it needs one. With enabled, it is started.
func (g *Gateways) registerServer(name string, enabled bool) {
	if enabled {
		g.raiseServerWithGateway(name)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	edit := services.Apply{Reason: "it starts when it is needed"}
	if g.planServerLocked(name, enabled, &edit); len(edit.Specs) > 0 {
		if edit.Specs[0].Enabled {
			edit.Reason = withGateway
		}
		g.Loop.Post(edit)
	}
}

const withGateway = "it starts with the profile's gateway"

// raiseServerWithGateway is raiseServer, unless servers start only on demand.
func (g *Gateways) raiseServerWithGateway(name string) {
	var spec *services.Spec
	if g.locked(func() { spec = g.serverSpecLocked(name, true) }); spec != nil && spec.Enabled {
		g.raiseServer(name, withGateway)
	}
}

func (g *Gateways) hasServer(name string) (has bool) {
	g.locked(func() { has = g.servers[name] != nil })
	return has
}

// raiseServer starts a profile's sandbox server, if it has one that is not wanted up already.
// Asking again would cut its backoff short.
func (g *Gateways) raiseServer(name, reason string) {
	service := paths.SandboxService(name)
	if !g.hasServer(name) || g.Paused(name) {
		return
	}
	if status, err := g.Loop.Status(service); err == nil && (!status.WantedUp || status.State == services.Failed) {
		g.Loop.Post(services.Want{Name: service, Action: services.ActionUp, Reason: reason})
	}
}

// NeedServer starts a profile's sandbox server if it can be started, and returns the service that
// has that job. expected is false when the caller would wait for it in vain.
func (g *Gateways) NeedServer(ctx context.Context, name string) (status services.Status, expected bool, err error) {
	var begun bool
	g.locked(func() { begun = g.restoreBegun })
	if !begun { // An init script is asking, or another supervisor has the volume.
		return status, false, nil
	}
	if name != g.Unsupervised {
		gw, err := g.lockExisting(ctx, name)
		if _, unknown := errors.AsType[*profiles.UnknownError](err); unknown {
			return status, false, nil
		} else if err == nil {
			defer g.unlockProfile(gw)
		} else if !errors.Is(err, services.ErrClosed) {
			return status, false, err
		}
	}
	if g.Paused(name) {
		return status, false, nil
	}
	service := paths.GatewayService(name)
	if g.hasServer(name) {
		service = paths.SandboxService(name)
		g.raiseServer(name, "a command needs it")
	}
	if status, err = g.Loop.Status(service); err != nil {
		return status, false, nil // The gateway is the container's command, or the supervisor is ending.
	}
	switch status.State {
	case services.Starting, services.Running, services.Stopping, services.Backoff:
		return status, true, nil
	default: // A gateway that is waiting may be waiting for the caller.
		return status, false, nil
	}
}

// ServerIdle stops a profile's sandbox server, which says that nothing needs it, unless the
// profile's gateway is up or on its way.
func (g *Gateways) ServerIdle(ctx context.Context, name string) error {
	if name == g.Unsupervised {
		return nil
	}
	gw, err := g.lockExisting(ctx, name)
	if err != nil {
		return err
	}
	defer g.unlockProfile(gw)
	status, err := g.Loop.Status(paths.GatewayService(name))
	if err == nil && (status.State == services.Stopped || status.State == services.Failed || status.State == services.Done) {
		g.Loop.Post(services.Want{Name: paths.SandboxService(name), Action: services.ActionDown, Reason: "it was idle; it starts when it is needed"})
	}
	return err
}

// unregisterServer stops and removes a profile's sandbox server, and waits until it has let go of its log.
func (g *Gateways) unregisterServer(name, reason string) {
	if !g.hasServer(name) {
		return
	}
	service := paths.SandboxService(name)
	g.locked(func() {
		delete(g.servers, name)
		g.Loop.Post(services.Apply{Remove: []string{service}, Reason: reason})
	})
	g.awaitRemoved(service)
}
