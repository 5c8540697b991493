// Package reconcile joins profiles to services. Every start and stop of a gateway comes through
// here: the intent is recorded first, then acted on, one operation per profile at a time.
package reconcile

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/workqueue"
)

// Threads is how many threads Gateways keeps waiting for the disk.
const Threads = 4

// Template returns the configuration's gateway section, filled in for one profile.
type Template func(profile, socket string) services.Spec

// Options is what Gateways works with.
type Options struct {
	Volume         profiles.Volume
	RunDir         paths.RunDir
	Loop           *services.Loop
	Log            zerolog.Logger
	Template       Template
	ServerTemplate ServerTemplate
	// AwaitLogClosed waits until an unregistered service has let go of its log folder.
	AwaitLogClosed func(ctx context.Context, service string)
	// Bootstrap starts the default profile's gateway unless something says that it was stopped.
	Bootstrap bool
	// Unsupervised names a profile whose gateway is the container's command, and no service.
	Unsupervised string
}

// Gateways keeps one service for each profile on a volume.
type Gateways struct {
	Options
	disk disk
	// writeTimeout is how long an operation waits for one write.
	writeTimeout time.Duration

	// mu guards what follows, and the fields of each gateway. It is never held over disk I/O.
	mu       sync.Mutex
	gateways map[string]*gateway
	// servers holds the spec of each sandbox server that is registered, by profile.
	servers map[string]*services.Spec
	// standby is why the volume is not ours yet, or nil.
	standby   error
	ownership *profiles.Ownership
	// restoring is set until Restore has ended, and restoreBegun from when it is called.
	restoring, restoreBegun bool
	// unlisted is set from a boot that could not list the profiles until a scan has.
	unlisted bool
	closing  bool
	scans    uint64
}

// gateway is what is known of one profile, for as long as it is registered or operated on.
type gateway struct {
	profile profiles.Profile
	// turn holds a token while an operation is under way; users counts those who hold or await it.
	turn  chan struct{}
	users int

	// spec is nil while the service is not registered.
	spec *services.Spec
	// running is the intent. open is set while the intent has still to be handed back to
	// desired_state, and unsaved while the disk has refused it.
	running, open, unsaved bool
	// overdue is closed when a write that was given up on has ended. It is nil when there is none.
	overdue chan struct{}
	// seen is the last scan that found its folder.
	seen uint64
	// folder identifies its folder. renamed is set while it waits for the gateway of its old name to end.
	folder  os.FileInfo
	renamed bool
}

// New returns gateways that know no profile until Restore.
func New(o Options) *Gateways {
	return &Gateways{
		Options: o, disk: workqueue.New(Threads), writeTimeout: writeTimeout, restoring: true,
		gateways: make(map[string]*gateway), servers: make(map[string]*services.Spec),
	}
}

// locked runs f with mu held.
func (g *Gateways) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

// take waits for the turn of a profile, which need not exist. The caller must leave. With a
// context that has ended already, it takes the turn only if that is free.
func (g *Gateways) take(ctx context.Context, name string) (*gateway, error) {
	var gw *gateway
	g.locked(func() {
		if gw = g.gateways[name]; gw == nil {
			gw = &gateway{profile: g.Volume.At(name), turn: make(chan struct{}, 1)}
			g.gateways[name] = gw
		}
		gw.users++
	})
	select {
	case gw.turn <- struct{}{}:
		return gw, nil
	default:
	}
	select {
	case gw.turn <- struct{}{}:
		return gw, nil
	case <-ctx.Done():
		g.drop(gw)
		return nil, ctx.Err()
	}
}

// tryTake is take for a turn that is free, and nil otherwise.
func (g *Gateways) tryTake(name string) *gateway {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	gw, _ := g.take(ctx, name)
	return gw
}

func (g *Gateways) leave(gw *gateway) {
	<-gw.turn
	g.drop(gw)
}

func (g *Gateways) drop(gw *gateway) {
	g.locked(func() {
		if gw.users--; gw.users == 0 && gw.spec == nil {
			delete(g.gateways, gw.profile.Name)
		}
	})
}

// Spec returns the service spec of a profile's gateway.
func Spec(template Template, volume profiles.Volume, runDir paths.RunDir, name string) *services.Spec {
	spec := template(name, runDir.GatewaySocket(name))
	spec.Name, spec.Logs.Dir = paths.GatewayService(name), paths.GatewayLogs(string(volume), name)
	p := &spec.Process
	enterProfile(p, volume.At(name))
	p.Env = append(p.Env, "HERMES_SUPERVISED_CHILD=1", "HERMES_S6_SUPERVISED_CHILD=1", "HERMES_GATEWAY_EXTERNAL_SUPERVISOR=1")
	if name != profiles.Default {
		p.Withhold = []string{"API_SERVER_"} // One port cannot serve two gateways.
	}
	return &spec
}

// enterProfile gives a process its profile's folder and name.
func enterProfile(p *services.Process, profile profiles.Profile) {
	p.Dir = cmp.Or(p.Dir, profile.Home)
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
		spec.Enabled = spec.Enabled && gw.running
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
			spec.Enabled = spec.Enabled && gw.running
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
