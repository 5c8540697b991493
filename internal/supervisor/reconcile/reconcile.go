// Package reconcile joins profiles to services. Every start and stop of a gateway comes through
// here: the intent is recorded first, then acted on, one operation per profile at a time.
package reconcile

import (
	"context"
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
	Volume   profiles.Volume
	RunDir   paths.RunDir
	Loop     *services.Loop
	Log      zerolog.Logger
	Template Template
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
	// patience is how long an operation waits for one write.
	patience time.Duration

	// mu guards what follows, and the fields of each gateway. It is never held over disk I/O.
	mu       sync.Mutex
	gateways map[string]*gateway
	// standby is why the volume is not ours yet, or nil.
	standby   error
	ownership *profiles.Ownership
	restoring bool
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
}

// New returns gateways that know no profile until Restore.
func New(o Options) *Gateways {
	return &Gateways{Options: o, disk: workqueue.New(Threads), patience: writeTimeout, gateways: make(map[string]*gateway), restoring: true}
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
	spec, home := template(name, runDir.GatewaySocket(name)), volume.At(name).Home
	spec.Name, spec.Logs.Dir = paths.GatewayService(name), paths.GatewayLogs(string(volume), name)
	p := &spec.Process
	if p.Dir == "" {
		p.Dir = home
	}
	p.Env = slices.Concat(p.Env, []string{
		"HERMES_HOME=" + home, "HERMES_PROFILE=" + name,
		"HERMES_SUPERVISED_CHILD=1", "HERMES_S6_SUPERVISED_CHILD=1", "HERMES_GATEWAY_EXTERNAL_SUPERVISOR=1",
	})
	if name != profiles.Default {
		p.Withhold = []string{"API_SERVER_"} // One port cannot serve two gateways.
	}
	return &spec
}

// register adds a gateway's service, wanted up if the intent is that it runs.
func (g *Gateways) register(gw *gateway, reason string) {
	g.locked(func() {
		spec := Spec(g.Template, g.Volume, g.RunDir, gw.profile.Name)
		if !spec.Enabled {
			reason = ""
		}
		spec.Enabled = spec.Enabled && gw.running
		gw.spec = spec
		g.Loop.Post(services.Apply{Specs: []*services.Spec{spec}, Reason: reason})
	})
}

// unregister stops and removes a gateway's service, and leaves its intent as it was.
func (g *Gateways) unregister(gw *gateway, reason string) {
	name := paths.GatewayService(gw.profile.Name)
	g.locked(func() {
		gw.spec = nil
		g.Loop.Post(services.Apply{Remove: []string{name}, Reason: reason})
	})
	// The wait is not the caller's to cut short: the next operation must find the process gone.
	ctx := context.Background()
	if _, err := g.Loop.Await(ctx, name, func(s services.Status) bool { return s.Spec == nil }); err == nil {
		g.AwaitLogClosed(ctx, name)
		g.awaitOverdue(gw)
		_ = g.settle(gw) // It has logged the failure, and .gateway-intent still holds the intent.
	}
	g.awaitOverdue(gw) // No write may land once the folder has moved, or is another profile's.
}

func (g *Gateways) registered(gw *gateway) (is bool) {
	g.locked(func() { is = gw.spec != nil })
	return is
}

// Reconfigure applies a new template to every gateway, in one step with the rest of an edit.
func (g *Gateways) Reconfigure(template Template, edit services.Apply) {
	g.mu.Lock()
	defer g.mu.Unlock()
	wasEnabled := g.Template(profiles.Default, "").Enabled
	g.Template = template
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
	}
	for _, name := range disabled {
		g.Loop.Post(services.Want{Name: name, Action: services.ActionDown, Reason: "disabled in the configuration"})
	}
	g.Loop.Post(edit)
}
