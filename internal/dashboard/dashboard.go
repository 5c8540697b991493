// Package dashboard serves the web page that says whether everything is all right and, if not,
// why. It is a client of the supervisor and a reader of log files, so no browser can slow a service.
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
)

const (
	maxLogStreams, maxTerminals = 32, 8
	// writeTimeout is how long a browser may take over one answer, or one batch of a stream.
	writeTimeout = 30 * time.Second
	drainTimeout = 5 * time.Second
)

// Options are what the dashboard is made of.
type Options struct {
	Settings   auth.Settings
	Volume     profiles.Volume
	Supervisor *control.Client
	// Sandboxes returns a profile's sandboxes, which the dashboard closes.
	Sandboxes func(profiles.Profile) sandbox.Service
	// Terminal allows a shell in a sandbox.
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
	// These hold a value for each one that is open.
	logStreams, terminals chan struct{}
	// shells outlive the HTTP server's own count of requests, which leaves sockets out.
	shells sync.WaitGroup
}

func newServer(o Options) *server {
	s := &server{
		Options: o, monitor: monitor.New(o.Supervisor, o.Volume), templates: parseTemplates(),
		vault:      redact.NewVault(o.Volume, o.Settings.Password),
		logStreams: make(chan struct{}, maxLogStreams), terminals: make(chan struct{}, maxTerminals),
	}
	s.host, _ = os.Hostname() // The page does without.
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
		"GET /job":           s.showJobOutput,
		"POST /start":        s.change(s.do(control.Start)),
		"POST /stop":         s.change(s.do(control.Stop)),
		"POST /restart":      s.change(s.do(control.Restart)),
		"POST /create":       s.change(s.createProfile),
		"POST /delete":       s.change(s.deleteProfile),
		"POST /kill-job":     s.change(s.killJob),
		"POST /reset":        s.change(s.resetSandbox),
	}
	if s.Terminal {
		routes["GET /terminal"], routes["GET /terminal-socket"] = s.showTerminal, s.serveTerminal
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
	return auth.New(s.Settings, mux, s.Log)
}

// Run serves the dashboard until ctx ends.
func Run(ctx context.Context, o Options) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Settings.Address())
	if err != nil {
		// Not 78: a port that is taken now may be free at the next try.
		return fmt.Errorf("cannot serve the dashboard: %w; check HERMES_DASHBOARD_HOST and HERMES_DASHBOARD_PORT", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := newServer(o)
	s.monitor.Look(ctx)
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
		s.Log.Warn().Msgf("WARNING: THE DASHBOARD HAS NO SIGN-IN (HERMES_DASHBOARD_INSECURE). Anyone who can reach %s "+
			"can read logs, stop agents and delete profiles. Set HERMES_DASHBOARD_PASSWORD.", set.Address())
	}
	if s.Ready != nil {
		s.Ready()
	}
}

// take claims one of a limited number of places, or refuses the request.
func take(w http.ResponseWriter, places chan struct{}, what string) (release func(), ok bool) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, true
	default:
		http.Error(w, fmt.Sprintf("%d %s are open already; close one.", cap(places), what), http.StatusServiceUnavailable)
		return nil, false
	}
}
