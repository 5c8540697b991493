// Package gateway is the built-in gateway: the process that holds a profile's lock, serves its
// sandboxes on a unix socket and on TCP, and says how it is doing.
package gateway

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/mcp"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/version"
)

const (
	// drainTime is what running commands get after TERM, and answerTime what their callers
	// then get to hear that they were ended.
	drainTime  = 5 * time.Second
	answerTime = 2 * time.Second
	// closeTime is the most that removing the sandboxes that are not persisted takes.
	closeTime = 15 * time.Second
	// firstCheckTime is how long serving waits to learn whether it starts out degraded.
	firstCheckTime = time.Second

	headerTimeout  = 10 * time.Second
	stallTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Options says which gateway to run.
type Options struct {
	Profile profiles.Profile
	RunDir  paths.RunDir
	// Replace ends a gateway that this profile already has.
	Replace bool
	Log     io.Writer
	// CheckSettings returns what is wrong with the sandbox settings, without asking the engine.
	CheckSettings func() error
	// Open returns the profile's sandboxes.
	Open func(sandbox.Hooks) sandbox.Service
}

type gateway struct {
	Options
	log     zerolog.Logger
	started time.Time
	state   *state
	journal *journal
	limiter *limiter
	tcp     *tcpFront
	// requests counts those being answered, the upgraded ones too, which http.Server forgets.
	requests tally
	// recheck asks for a health check ahead of its time.
	recheck chan struct{}
}

// Run serves until ctx ends, and then drains. An unusable configuration is exitcode.BadConfig.
func Run(ctx context.Context, opts Options) error {
	lock, err := lockProfile(ctx, opts.Profile, opts.Replace)
	if err != nil {
		return err
	}
	defer lock.release()

	g := &gateway{Options: opts, log: NewLogger(opts.Log), started: time.Now(), recheck: make(chan struct{}, 1)}
	g.state = &state{profile: opts.Profile, log: g.log}
	g.journal = newJournal(g.log, g.afterCommand)
	g.state.enter(profiles.Starting, "")
	if err := g.serve(ctx); err != nil {
		g.state.enter(profiles.StartupFailed, err.Error())
		return err
	}
	g.state.enter(profiles.Stopped, "")
	g.log.Info().Msg("gateway stopped")
	return nil
}

func (g *gateway) serve(ctx context.Context) error {
	wanted, err := LoadTCP(g.Profile, os.Getenv)
	if err == nil {
		err = g.CheckSettings()
	}
	if err != nil {
		return exitcode.With(exitcode.BadConfig, err)
	}
	// The socket comes first: a gateway that loses a race for our port asks there who has it.
	socket, err := listenUnix(g.RunDir.GatewaySocket(g.Profile.Name))
	if err != nil {
		return err
	}
	defer socket.Close()
	g.tcp = &tcpFront{log: g.log, holder: g.portHolder}
	if err := g.tcp.apply(ctx, wanted); err != nil {
		return err
	}

	g.limiter = newLimiter(g.Open(sandbox.Hooks{Command: g.journal.command, Event: g.journal.event}), g.journal.refusal)
	routes := httpapi.NewServer(httpapi.Options{
		Service: g.limiter, Health: g.state.health, Stats: g.stats,
		MCP:       mcp.NewHandler(g.limiter),
		SpoolDirs: []string{os.TempDir(), g.Profile.Home},
	})
	defer routes.Close()
	requestCtx, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer endRequests()
	local := g.newServer(requestCtx, routes)
	remote := g.newServer(requestCtx, httpapi.RequireKey(g.tcp.key, routes))

	var watchers sync.WaitGroup
	checked := make(chan struct{})
	watchers.Go(func() { g.watchHealth(ctx, checked) })
	select {
	case <-checked:
	case <-time.After(firstCheckTime):
	}
	g.log.Info().Str("profile", g.Profile.Name).Str("socket", socket.Addr().String()).Str("version", version.Version).Msg("gateway is serving")
	g.state.enter(profiles.Running, "")
	go serveOn(local, socket, g.log)
	g.tcp.start(remote)
	watchers.Go(func() { g.watchEnv(ctx) })
	watchers.Go(func() { g.returnMemory(ctx) })

	<-ctx.Done()
	_ = socket.Close()
	g.tcp.stop()
	g.drain(endRequests, local, remote)
	if err := g.limiter.Close(); err != nil {
		g.log.Warn().Msgf("cannot remove the sandboxes that are not persisted, and the next start will: %v", err)
	}
	watchers.Wait()
	return nil
}

func (g *gateway) newServer(ctx context.Context, routes http.Handler) *http.Server {
	counted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.requests.enter() {
			w.Header().Set("Connection", "close")
			httpapi.WriteError(w, errStopping())
			return
		}
		defer g.requests.leave()
		routes.ServeHTTP(w, r)
	})
	return &http.Server{
		Handler:           httpapi.DropStalled(stallTimeout, counted),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(warnings{g.log}, "", 0),
	}
}

func serveOn(server *http.Server, listener net.Listener, logger zerolog.Logger) {
	if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) && !errors.Is(err, http.ErrServerClosed) {
		logger.Error().Msgf("stopped serving %s: %v", listener.Addr(), err)
	}
}

// drain takes no more work, lets what runs finish for a while, and ends the rest.
func (g *gateway) drain(endRequests func(), servers ...*http.Server) {
	idle := g.requests.close()
	g.limiter.refuse()
	if running := g.limiter.running(); running > 0 {
		g.log.Info().Msgf("stopping: %d running commands get %s to finish", running, drainTime)
	}
	overdue := time.AfterFunc(drainTime, g.limiter.endCommands)
	defer overdue.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), drainTime+answerTime)
	defer cancel()
	g.state.enter(profiles.Draining, "")
	select {
	case <-idle:
	case <-ctx.Done():
	}
	endRequests()
	// A handler that has returned may still have its answer in a buffer. This wait is short,
	// because a connection on which nothing was ever sent holds it up too.
	flush, cancel := context.WithTimeout(ctx, answerTime/4)
	defer cancel()
	for _, server := range servers {
		_ = server.Shutdown(flush)
		_ = server.Close()
	}
}

func (g *gateway) stats() httpapi.Stats {
	stats := g.journal.counts()
	stats.Health, stats.Version, stats.PID, stats.StartedAt = g.state.health(), version.Version, os.Getpid(), g.started.UTC()
	stats.Listen, stats.Running = g.tcp.address(), g.limiter.running()
	return stats
}

// tally counts what is under way, until it is closed to newcomers.
type tally struct {
	mu    sync.Mutex
	count int
	idle  chan struct{} // Nil while it is open.
}

func (t *tally) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle == nil {
		t.count++
	}
	return t.idle == nil
}

func (t *tally) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count--; t.count == 0 && t.idle != nil {
		close(t.idle)
	}
}

// close returns a channel that is closed when the last one has left.
func (t *tally) close() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle = make(chan struct{}); t.count == 0 {
		close(t.idle)
	}
	return t.idle
}
