package gateway

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/mcp"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/version"
)

const (
	// flushTime is how long an answer that is still in a buffer may take to leave.
	flushTime = 500 * time.Millisecond
	// closeTime is the most that removing the sandboxes that are not persisted takes.
	closeTime = 15 * time.Second
	// firstCheckTime is how long serving waits to learn whether it starts out degraded.
	firstCheckTime = time.Second

	headerTimeout  = 10 * time.Second
	stallTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// server serves one profile's sandboxes on its socket, and on TCP if asked.
type server struct {
	Options
	// variables names its TCP settings.
	variables Variables
	log       zerolog.Logger
	started   time.Time
	state     *state
	journal   *journal
	limiter   *limiter
	tcp       *tcpServer
	// requests counts those being answered, the upgraded ones too, which http.Server forgets.
	requests inFlight
	activity activity
	// recheck asks for a health check now, edited for one soon, and asked for one if the last is old.
	recheck, edited, asked wakeup
	rereadEnv              wakeup
}

// newServer returns a server whose log calls it by this role.
func newServer(opts Options, role string, variables Variables) *server {
	s := &server{Options: opts, variables: variables, log: NewLogger(opts.Log), started: time.Now()}
	s.recheck, s.edited, s.asked, s.rereadEnv = newWakeup(), newWakeup(), newWakeup(), newWakeup()
	s.state = &state{profile: opts.Profile, role: role, log: s.log}
	s.journal = newJournal(s.log, s.afterCommand)
	s.tcp = &tcpServer{log: s.log, variables: variables, holder: s.portHolder}
	return s
}

// serve answers until ctx ends, and then drains. It runs each of tasks meanwhile.
func (s *server) serve(ctx context.Context, socket net.Listener, tasks ...func(context.Context)) {
	previews := &httpapi.Previews{Dir: sandbox.LinkDir(paths.Links(s.Profile.Home)), Key: s.tcp.key}
	s.limiter = newLimiter(s.Open(sandbox.Hooks{
		Command: s.journal.command, Job: s.journal.job, Event: s.journal.event, Listener: s.linkAddress, Revoked: previews.Revoke,
	}), s.journal.refusal)
	routes := httpapi.NewServer(httpapi.Options{
		Service: s.limiter, Health: s.health, Stats: s.stats, Stopping: s.limiter.open.Done(),
		MCP:    mcp.NewHandler(s.limiter),
		KeyDir: filepath.Join(s.Profile.Home, paths.ServerFolder),
	})
	defer routes.Close()
	requestCtx, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer endRequests()
	local := s.newHTTPServer(requestCtx, s.activity.track(routes))
	local.ConnContext = s.identify
	remote := s.newHTTPServer(ops.WithAccess(requestCtx, ops.OwnProfile), previews.Before(httpapi.RequireKey(s.variables.Key(), s.tcp.key, routes), routes))

	var watchers sync.WaitGroup
	checked := make(chan struct{})
	watchers.Go(func() { s.watchHealth(ctx, checked) })
	select {
	case <-checked:
	case <-time.After(firstCheckTime):
	}
	s.log.Info().Str("profile", s.Profile.Name).Str("socket", socket.Addr().String()).Str("version", version.Version).Msg(s.state.role + " is serving")
	s.state.enter(profiles.Running, "")
	go serveOn(local, socket, s.log)
	s.tcp.start(remote)
	for _, task := range append(tasks, s.watchEnv) {
		watchers.Go(func() { task(ctx) })
	}

	<-ctx.Done()
	_ = socket.Close()
	s.tcp.stop()
	s.drain(endRequests, local, remote)
	if err := s.limiter.Close(); err != nil {
		s.log.Warn().Err(err).Msg("cannot remove the sandboxes that are not persisted, and the next start will")
	}
	watchers.Wait()
}

func (s *server) newHTTPServer(ctx context.Context, routes http.Handler) *http.Server {
	counted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.requests.add() {
			w.Header().Set("Connection", "close")
			httpapi.WriteError(w, errStopping())
			return
		}
		defer s.requests.done()
		routes.ServeHTTP(w, r)
	})
	return &http.Server{
		Handler:           httpapi.DropStalled(stallTimeout, counted),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(warnings{s.log}, "", 0),
	}
}

func serveOn(httpServer *http.Server, listener net.Listener, logger zerolog.Logger) {
	if err := httpServer.Serve(listener); !errors.Is(err, net.ErrClosed) && !errors.Is(err, http.ErrServerClosed) {
		logger.Error().Err(err).Stringer("address", listener.Addr()).Msg("stopped serving")
	}
}

// drain takes no more work, lets what runs finish for a while, and ends the rest.
func (s *server) drain(endRequests func(), servers ...*http.Server) {
	drainTime, answerTime := splitStopTimeout(s.StopTimeout)
	idle := s.requests.close()
	s.limiter.refuse()
	if running := s.limiter.running(); running > 0 {
		s.log.Info().Int("running", running).Stringer("timeout", drainTime).Msg("stopping: the running commands get time to finish")
	}
	overdue := time.AfterFunc(drainTime, s.limiter.endCommands)
	defer overdue.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), drainTime+answerTime)
	defer cancel()
	s.state.enter(profiles.Draining, "")
	select {
	case <-idle:
	case <-ctx.Done():
	}
	endRequests()
	// A handler that has returned may still have its answer in a buffer. This wait is short,
	// because a connection on which nothing was ever sent holds it up too.
	flush, cancel := context.WithTimeout(ctx, flushTime)
	defer cancel()
	for _, httpServer := range servers {
		_ = httpServer.Shutdown(flush)
		_ = httpServer.Close()
	}
}

func (s *server) stats() httpapi.Stats {
	stats := s.journal.counts()
	stats.Health, stats.Version, stats.PID, stats.StartedAt = s.health(), version.Version, os.Getpid(), s.started.UTC()
	stats.Listen, stats.Running = s.tcp.address(), s.limiter.running()
	stats.Audit.Lost, stats.Audit.Unsaved = s.Audit.Lost()
	return stats
}
