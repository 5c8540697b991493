// Package dashboard serves the web page that shows the health of every service, and the cause of each
// problem. It is only a client of the supervisor and a reader of log files, so no browser can slow a service.
package dashboard

import (
	"context"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/dashboard/monitor"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
)

const (
	maxLogStreams, maxTerminals = 32, 8
	// writeTimeout is how long a browser may take to accept one response, or one batch of a stream.
	writeTimeout = 30 * time.Second
	drainTimeout = 5 * time.Second
)

// Options are the dashboard's settings and dependencies.
type Options struct {
	Settings   auth.Settings
	Volume     profiles.Volume
	Supervisor *control.Client
	// Sandboxes returns a profile's sandboxes, which the dashboard closes.
	Sandboxes func(profiles.Profile) sandbox.Service
	// Terminal allows a shell in a sandbox, and typing at a job, which may be one.
	Terminal bool
	// Metrics, if set, is served at /metrics.
	Metrics http.Handler
	Log     zerolog.Logger
	// Ready, if set, is called once the dashboard listens.
	Ready func()
}

type server struct {
	Options
	monitor   *monitor.Monitor
	vault     *redact.Vault
	templates *template.Template
	host      string
	// logStreams and terminals are semaphores that limit how many of each are open.
	logStreams, terminals chan struct{}
	// shells tracks open terminals, because http.Server.Shutdown does not wait for WebSockets.
	shells sync.WaitGroup
}

func newServer(o Options) *server {
	s := &server{
		Options: o, monitor: monitor.New(o.Supervisor, o.Volume), templates: parseTemplates(),
		vault:      redact.NewVault(o.Volume, o.Settings.Password),
		logStreams: make(chan struct{}, maxLogStreams), terminals: make(chan struct{}, maxTerminals),
	}
	s.host, _ = os.Hostname() // The page works without a host name.
	return s
}

// routes maps each pattern to its handler. Pages are all at the top level and link to one another
// by relative addresses, so that a proxy can serve them under any path.
func (s *server) routes() map[string]http.HandlerFunc {
	routes := map[string]http.HandlerFunc{
		"GET /{$}":           s.showPage,
		"GET /assets/{file}": serveAsset,
		"GET /logs":          s.streamLog,
		"GET /sandboxes":     s.showSandboxes,
		"GET /job":           s.showJob,
		"POST /start":        s.change(s.do(control.Start)),
		"POST /stop":         s.change(s.do(control.Stop)),
		"POST /restart":      s.change(s.do(control.Restart)),
		"POST /create":       s.change(s.createProfile),
		"POST /delete":       s.change(s.deleteProfile),
		"POST /kill-job":     s.change(s.killJob),
		"POST /reset":        s.change(s.resetSandbox),

		"GET /audit":  s.showAudit,
		"POST /allow": s.change(s.allowHost),

		"GET /checkpoints":        s.showCheckpoints,
		"GET /checkpoint":         s.showCheckpoint,
		"POST /take-checkpoint":   s.change(s.createCheckpoint),
		"POST /delete-checkpoint": s.change(s.deleteCheckpoint),
		"POST /restore":           s.change(s.restoreCheckpoint),
		"POST /restore-paths":     s.change(s.restorePaths),
		"POST /fork":              s.change(s.fork),

		"GET /ports":   s.showPorts,
		"POST /expose": s.change(s.expose),
		"POST /revoke": s.change(s.revoke),
	}
	if s.Terminal {
		routes["GET /terminal"], routes["GET /terminal-socket"] = s.showTerminal, s.serveTerminal
		routes["POST /type"] = s.change(s.typeAtJob)
	}
	if s.Metrics != nil {
		routes["GET "+auth.MetricsPath] = s.Metrics.ServeHTTP
	}
	return routes
}

func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range s.routes() {
		mux.Handle(pattern, handler)
	}
	return auth.New(s.Settings, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, r.WithContext(audit.WithVia(r.Context(), audit.ViaDashboard)))
	}), s.Log)
}

// Run serves the dashboard until ctx ends.
func Run(ctx context.Context, o Options) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Settings.Address())
	if err != nil {
		// This is not exitcode.BadConfig, which stops restarts: the port may be free at the next try.
		return fmt.Errorf("cannot serve the dashboard: %w; check HERMES_DASHBOARD_HOST and HERMES_DASHBOARD_PORT", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := newServer(o)
	s.monitor.Refresh(ctx)
	go s.monitor.Run(ctx)
	web := &http.Server{
		Handler: s.handler(), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	s.announce()
	select {
	case err := <-failed:
		return fmt.Errorf("the dashboard stopped serving: %w", err)
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := web.Shutdown(drain); errors.Is(err, context.DeadlineExceeded) {
		return web.Close()
	}
	s.shells.Wait()
	return nil
}

func (s *server) announce() {
	set := s.Settings
	s.Log.Info().Str("address", set.Address()).Bool("password", set.Password != "").Bool("openid", set.OpenID != nil).
		Bool("terminal", s.Terminal).Msg("serving the dashboard")
	if set.Exposed() {
		s.Log.Warn().Str("address", set.Address()).Msg("WARNING: THE DASHBOARD HAS NO SIGN-IN (HERMES_DASHBOARD_INSECURE). Anyone who can reach it " +
			"can read logs, stop agents and delete profiles. Set HERMES_DASHBOARD_PASSWORD.")
	}
	if s.Ready != nil {
		s.Ready()
	}
}

// acquire takes a slot of a semaphore. If none is free, it responds with 503.
func acquire(w http.ResponseWriter, slots chan struct{}, what string) (release func(), ok bool) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, true
	default:
		http.Error(w, fmt.Sprintf("%d %s are open already; close one.", cap(slots), what), http.StatusServiceUnavailable)
		return nil, false
	}
}
