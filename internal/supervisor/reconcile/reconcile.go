// Package reconcile joins profiles to services. Every start and stop of a gateway comes through
// here: the intent is recorded first, then acted on, one operation per profile at a time.
package reconcile

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/watch"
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
	// Retire, if set, is told of a profile whose services have been removed.
	Retire func(profile string)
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
	// wake has Watch look, for what no change on the volume announces.
	wake watch.Signal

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
	// lock holds a token while an operation is under way; users counts those who hold or await it.
	lock  chan struct{}
	users int

	// spec is nil while the service is not registered.
	spec *services.Spec
	// running is the intent. open is set while the intent has still to be handed back to
	// desired_state, and unsaved while the disk has refused it.
	running, open, unsaved bool
	// paused keeps the gateway and the sandbox server down, whatever the intent.
	paused bool
	// overdue is closed when a write that was given up on has ended. It is nil when there is none.
	overdue chan struct{}
	// seen is the last scan that found its folder.
	seen uint64
	// folder identifies its folder. renamed is set while it waits for the gateway of its old name to end.
	folder  os.FileInfo
	renamed bool
	// deferred is the reason for a start that waits for Restore, because a command came during the init scripts.
	deferred string
}

// New returns gateways that know no profile until Restore.
func New(o Options) *Gateways {
	return &Gateways{
		Options: o, disk: workqueue.New(Threads), writeTimeout: writeTimeout, wake: watch.NewSignal(), restoring: true,
		gateways: make(map[string]*gateway), servers: make(map[string]*services.Spec),
	}
}

// locked runs f with mu held.
func (g *Gateways) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}
