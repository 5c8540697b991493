// Package httpapi is the gateway's HTTP API: a thin layer over one profile's sandbox.Service.
package httpapi

import (
	"context"
	_ "embed"
	"io"
	"net/http"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/remote"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

// These limits are part of the documented API.
const (
	// MaxJSON is the maximum size of a JSON request, in bytes.
	MaxJSON = 8 << 20
	// MaxOutput is how many characters of each stream a result keeps.
	MaxOutput = 50_000
	// KeyLife is how long an idempotency key and its result are kept after the command's end.
	KeyLife = 24 * time.Hour
	// MaxResults is how many bytes of such results are kept. Past it the oldest go, and their keys stay.
	MaxResults = 64 << 20
)

const healthPath = "/health"

//go:embed openapi.json
var openAPI string

// Options holds the dependencies of the routes.
type Options struct {
	Service sandbox.Service
	// Health and Stats never block.
	Health func() Health
	Stats  func() Stats
	MCP    http.Handler
	// KeyDir is the folder for idempotency keys and their results. Its parent must exist.
	KeyDir string
	// Stopping is closed when the server stops, which ends the requests to ports.
	Stopping <-chan struct{}
}

// Server serves the routes. It does not authenticate the caller: see RequireKey.
type Server struct {
	opts         Options
	mux          *http.ServeMux
	keys         *keyStore
	stopSweeping func()
}

// handler may return an error only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

type route struct {
	method, path string
	handle       handler
}

func (s *Server) routes() []route {
	return []route{
		{http.MethodGet, healthPath, s.health},
		{http.MethodPost, "/v1/exec", s.exec},
		{http.MethodGet, "/v1/jobs", s.listJobs},
		{http.MethodGet, "/v1/jobs/{id}", s.showJob},
		{http.MethodDelete, "/v1/jobs/{id}", s.killJob},
		{http.MethodGet, "/v1/jobs/{id}/output", s.jobOutput},
		{http.MethodPost, "/v1/jobs/{id}/input", s.writeJob},
		{http.MethodGet, "/v1/jobs/{id}/screen", s.jobScreen},
		{http.MethodGet, "/v1/jobs/{id}/attach", s.attachJob},
		{http.MethodGet, "/v1/files", s.readFile},
		{http.MethodPut, "/v1/files", s.writeFile},
		{http.MethodDelete, "/v1/files", s.removeFile},
		{http.MethodPost, "/v1/patch", s.patchFile},
		{http.MethodGet, "/v1/search", s.searchFiles},
		{http.MethodGet, "/v1/tar", s.readTar},
		{http.MethodPut, "/v1/tar", s.writeTar},
		{http.MethodGet, portsPath, s.listPorts},
		{anyMethod, proxyPath, s.proxyPort},
		{http.MethodGet, "/v1/links", s.listLinks},
		{http.MethodPost, "/v1/links", s.expose},
		{http.MethodDelete, "/v1/links/{which}", s.unexpose},
		{http.MethodGet, "/v1/tasks", s.listTasks},
		{http.MethodGet, "/v1/sandbox", s.status},
		{http.MethodDelete, "/v1/sandbox", s.reset},
		{http.MethodPost, "/v1/sandbox/fork", s.fork},
		{http.MethodGet, "/v1/checkpoints", s.listCheckpoints},
		{http.MethodPost, "/v1/checkpoints", s.createCheckpoint},
		{http.MethodDelete, "/v1/checkpoints/{id}", s.deleteCheckpoint},
		{http.MethodGet, "/v1/checkpoints/{id}/diff", s.diffCheckpoint},
		{http.MethodPost, "/v1/checkpoints/{id}/restore", s.restoreCheckpoint},
		{http.MethodGet, statsPath, s.stats},
		{http.MethodPost, frame.Path, s.attach},
		{http.MethodGet, "/openapi.json", describe},
		{http.MethodPost, "/mcp", s.mcp},
	}
}

// NewServer returns the routes. Close it after the last request.
func NewServer(opts Options) *Server {
	s := &Server{opts: opts, mux: http.NewServeMux(), keys: newKeyStore(opts.KeyDir)}
	var sweeping context.Context
	sweeping, s.stopSweeping = context.WithCancel(context.Background())
	go s.keys.keepSwept(sweeping)
	methods := map[string][]string{}
	for _, rt := range s.routes() {
		s.mux.Handle(rt.method+" "+rt.path, rt.guarded())
		if rt.method != anyMethod {
			methods[rt.path] = append(methods[rt.path], rt.method)
		}
	}
	for path, allowed := range methods {
		s.mux.Handle(path, wrongMethod(strings.Join(allowed, ", ")))
	}
	// A client's settings often give this URL a trailing slash, and few clients follow a redirect of a POST.
	s.mux.Handle("POST /mcp/{$}", route{http.MethodPost, "/mcp", s.mcp}.guarded())
	s.mux.Handle("/mcp/{$}", wrongMethod(http.MethodPost))
	s.mux.Handle("/", handler(func(_ http.ResponseWriter, r *http.Request) error {
		return sandbox.Errorf(CodeNoRoute, "there is no route %q; GET /openapi.json lists them", r.URL.Path)
	}))
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mux.ServeHTTP(w, r.WithContext(audit.WithVia(accessOf(r), audit.ViaAPI)))
}

// Close ends the server's work in the background.
func (s *Server) Close() { s.stopSweeping() }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		WriteError(w, err)
	}
}

func wrongMethod(allowed string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Allow", allowed)
		return sandbox.Errorf(CodeWrongMethod, "%s takes %s, not %s", r.URL.Path, allowed, r.Method)
	}
}

// IsMonitoring reports whether a request only asks how the server is doing.
func IsMonitoring(r *http.Request) bool { return r.URL.Path == healthPath || r.URL.Path == statsPath }

func (s *Server) health(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, s.opts.Health())
}

func (s *Server) stats(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, s.opts.Stats())
}

func describe(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, openAPI)
	return nil
}

func (s *Server) attach(w http.ResponseWriter, r *http.Request) error {
	if isRelayed(r) {
		return errLocalOnly()
	}
	if r.Header.Get("Upgrade") != frame.Protocol {
		return sandbox.Errorf(sandbox.CodeInvalid, "this route is for the hermes command, and needs \"Upgrade: %s\"; use /v1/exec", frame.Protocol)
	}
	return remote.Serve(w, r, s.opts.Service)
}

func (s *Server) mcp(w http.ResponseWriter, r *http.Request) error {
	if _, err := parseQuery(r, "task"); err != nil {
		return err
	}
	s.opts.MCP.ServeHTTP(w, r)
	return nil
}

func (s *Server) status(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	status, err := s.opts.Service.Status(r.Context(), q.Get("task"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, status)
}

func (s *Server) reset(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task", "purge")
	if err != nil {
		return err
	}
	purge, err := q.flag("purge")
	if err != nil {
		return err
	}
	if err := s.opts.Service.Reset(r.Context(), q.Get("task"), purge); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
