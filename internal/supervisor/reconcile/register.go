package reconcile

import (
	"cmp"
	"context"
	"slices"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

// Spec returns the service spec of a profile's gateway.
func Spec(template Template, volume profiles.Volume, runDir paths.RunDir, name string) *services.Spec {
	spec := template(name, runDir.GatewaySocket(name))
	spec.Name, spec.Logs.Dir = paths.GatewayService(name), paths.GatewayLogs(string(volume), name)
	p := &spec.Process
	enterProfile(p, volume.At(name))
	p.Env = append(p.Env, paths.StopTimeoutVariable+"="+spec.Stop.Timeout.String())
	p.Env = append(p.Env, "HERMES_SUPERVISED_CHILD=1", "HERMES_S6_SUPERVISED_CHILD=1", "HERMES_GATEWAY_EXTERNAL_SUPERVISOR=1")
	if name != profiles.Default {
		p.Withhold = []string{"API_SERVER_"} // One port cannot serve two gateways.
	}
	return &spec
}

// enterProfile gives a process its profile's folder and name.
func enterProfile(p *services.Process, profile profiles.Profile) {
	p.Dir, p.Profile = cmp.Or(p.Dir, profile.Home), profile.Name
	p.Env = slices.Concat(p.Env, []string{"HERMES_HOME=" + profile.Home, "HERMES_PROFILE=" + profile.Name})
}

// register adds a gateway's service, wanted up if the intent is that it runs.
func (g *Gateways) register(gw *gateway, reason string) {
	var enabled bool
	g.locked(func() {
		spec := Spec(g.Template, g.Volume, g.RunDir, gw.profile.Name)
		if !spec.Enabled {
			reason = ""
		}
		if spec.Enabled = spec.Enabled && gw.running && !gw.paused; gw.paused {
			reason = pausedReason
		}
		if spec.Enabled && !g.restoreBegun {
			spec.Enabled, gw.deferred, reason = false, reason, "it starts when the init scripts have ended"
		}
		gw.spec, enabled = spec, spec.Enabled
		g.Loop.Post(services.Apply{Specs: []*services.Spec{spec}, Reason: reason})
	})
	g.registerServer(gw.profile.Name, enabled)
}

// unregister stops and removes a gateway's service, and leaves its intent as it was.
func (g *Gateways) unregister(gw *gateway, reason string) {
	name := paths.GatewayService(gw.profile.Name)
	g.locked(func() {
		gw.spec = nil
		g.Loop.Post(services.Apply{Remove: []string{name}, Reason: reason})
	})
	if g.awaitRemoved(name) {
		g.unregisterServer(gw.profile.Name, reason) // A gateway that is draining still runs commands.
		g.awaitOverdue(gw)
		_ = g.settle(gw) // It has logged the failure, and .gateway-intent still holds the intent.
		if g.Retire != nil {
			_ = g.disk.Do(func() error { g.Retire(gw.profile.Name); return nil })
		}
	}
	g.awaitOverdue(gw) // No write may land once the folder has moved, or is another profile's.
}

// awaitRemoved waits until a removed service has ended and let go of its log folder. It reports
// false if the supervisor ended first. No caller may cut the wait short: the next operation on the
// profile must find the process gone.
func (g *Gateways) awaitRemoved(service string) bool {
	ctx := context.Background()
	_, err := g.Loop.Await(ctx, service, func(s services.Status) bool { return s.Spec == nil })
	if err == nil {
		g.AwaitLogClosed(ctx, service)
	}
	return err == nil
}

func (g *Gateways) registered(gw *gateway) (is bool) {
	g.locked(func() { is = gw.spec != nil })
	return is
}

// Reconfigure applies a new template to every gateway, in one step with the rest of an edit.
func (g *Gateways) Reconfigure(template Template, server ServerTemplate, edit services.Apply) {
	g.mu.Lock()
	defer g.mu.Unlock()
	wasEnabled := g.Template(profiles.Default, "").Enabled
	g.Template, g.ServerTemplate = template, server
	var disabled []string
	for name, gw := range g.gateways {
		if gw.spec == nil {
			continue
		}
		spec := Spec(template, g.Volume, g.RunDir, name)
		if wasEnabled && !spec.Enabled && !gw.spec.Enabled {
			disabled = append(disabled, spec.Name) // If an operator started it, its spec shows no change.
		}
		if spec.Enabled == wasEnabled {
			spec.Enabled = gw.spec.Enabled
		} else {
			spec.Enabled = spec.Enabled && gw.running && !gw.paused
		}
		gw.spec, edit.Specs = spec, append(edit.Specs, spec)
		g.planServerLocked(name, spec.Enabled || gw.running && wasEnabled, &edit)
	}
	if g.Unsupervised != "" && g.restoreBegun {
		g.planServerLocked(g.Unsupervised, true, &edit)
	}
	for _, name := range disabled {
		g.Loop.Post(services.Want{Name: name, Action: services.ActionDown, Reason: "disabled in the configuration"})
	}
	g.Loop.Post(edit)
}
