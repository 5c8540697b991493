// Package server serves the control API on the supervisor's unix socket. A request can
// name a service and an action on it; it can never define a command or choose a user.
package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/s6/overlay"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/agents"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/problems"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/supervisor/server/journal"
)

const (
	// clientTimeout is how long a client may take to send a request, or to read a piece of an answer.
	clientTimeout = 10 * time.Second
)

// Threads is how many threads a Server keeps waiting for the disk.
const Threads = 1

// Server is what the API works with.
type Server struct {
	Loop     *services.Loop
	Outputs  *launch.Outputs
	Journal  *journal.Journal
	Log      zerolog.Logger
	Problems *problems.Monitor
	// Gateways is nil in a plain init.
	Gateways *reconcile.Gateways
	S6       *overlay.Overlay
	// Volume is where the profiles are, also when the image runs their gateways itself. It may be "".
	Volume profiles.Volume
	// UID is the service user's.
	UID   int
	Since time.Time
	// Reload applies the configuration now, and ConfigError says why the last try failed.
	Reload      func() error
	ConfigError func() error
	// Shutdown ends the supervisor with an exit code.
	Shutdown func(code int)
	// Halt is Shutdown with the exit code that a script has left. It waits for no command.
	Halt func()
	// Isolation is nil while that is off. Launcher runs doctor's trial as an agent.
	Isolation *agents.Isolation
	Launcher  *launch.Launcher

	served servedProfiles
}

// peerKey is the context key of the client's caller.
type peerKey struct{}

// Serve answers on the listener until the process ends.
func (s *Server) Serve(listener net.Listener) error {
	routes := s.routes()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer s.reportPanic(w, r)
			// A body means nothing here, and until it is read a client that leaves goes unnoticed.
			controller := http.NewResponseController(w)
			_ = controller.SetReadDeadline(time.Now().Add(clientTimeout)) // Fails only once the client has gone.
			if _, err := io.Copy(io.Discard, http.MaxBytesReader(w, r.Body, 4<<10)); err != nil {
				refuse(w, http.StatusBadRequest, control.CodeBadRequest, "requests take no body; put options in the query")
				return
			}
			_ = controller.SetReadDeadline(time.Time{})
			routes.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: clientTimeout,
		IdleTimeout:       clientTimeout,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          log.New(errorLog{s.Log}, "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, s.identify(conn))
		},
		ConnState: s.limitClients(),
	}
	return server.Serve(listener)
}

// reportPanic, when deferred, logs a handler's panic and tells the client.
func (s *Server) reportPanic(w http.ResponseWriter, r *http.Request) {
	if cause := recover(); cause != nil {
		s.Log.Error().Str("request", r.Method+" "+r.URL.Path).Str("panic", fmt.Sprint(cause)).Bytes("stack", debug.Stack()).
			Msg("a control request hit a bug; please report it")
		refuse(w, http.StatusInternalServerError, control.CodeFailed, "the supervisor hit a bug while it answered; its log has the details")
	}
}

// errorLog passes on what net/http has to say, such as that it cannot accept a connection.
type errorLog struct{ log zerolog.Logger }

func (e errorLog) Write(line []byte) (int, error) {
	e.log.Warn().Bytes("error", bytes.TrimSpace(line)).Msg("the control socket has trouble")
	return len(line), nil
}

type route struct {
	pattern string
	handle  http.HandlerFunc
	allow   rule
}

func (s *Server) table() []route {
	return []route{
		{"GET /v1/status", s.getStatus, s.anyOwner},
		{"GET /v1/health", s.getHealth, s.serviceUser},
		{"GET /v1/events", s.getEvents, s.serviceUser},
		{"GET /v1/problems", s.getProblems, s.operator},
		{"GET /v1/services/{name}", s.getService, s.serviceOwner},
		{"GET /v1/services/{name}/exits", s.getExits, s.serviceOwner},
		{"DELETE /v1/services/{name}/exits", s.deleteExits, s.serviceOwner},
		{"POST /v1/services/{name}/signal", s.postSignal, s.serviceOwner},
		{"POST /v1/services/{name}/{action}", s.postAction, s.serviceOwner},
		{"POST /v1/reload", s.postReload, s.operator},
		{"POST /v1/shutdown", s.postShutdown, admin},
		{"POST /v1/profiles/scan", s.postScan, s.operator},
		{"POST /v1/profiles/{name}/hold", s.postHold, s.operator},
		{"POST /v1/profiles/{name}/pause", s.postPause, s.outsider},
		{"POST /v1/profiles/{name}/resume", s.postResume, s.outsider},
		{"POST /v1/profiles/{name}/sandbox-server/need", s.postNeedServer, s.serverUser},
		{"POST /v1/profiles/{name}/sandbox-server/idle", s.postServerIdle, s.profileOwner},
		{"POST /v1/profiles/{name}/reach", s.postReach, s.operator},
		{"GET /v1/s6/selection", s.getSelection, s.operator},
		{"POST /v1/s6/change", s.postChange, s.operator},
		{"POST /v1/s6/scan", s.postFolderScan, s.scanOwner},
		{"POST /v1/s6/halt", s.postHalt, admin},
	}
}

func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range s.table() {
		mux.HandleFunc(route.pattern, guarded(route.allow, route.handle))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, control.CodeBadRequest, fmt.Sprintf("there is no route %s %s; try GET /v1/status", r.Method, r.URL.Path))
	})
	return mux
}

// send writes one line of JSON, and gives up on a client that does not read it.
func send[T any](w http.ResponseWriter, value T) error {
	controller := http.NewResponseController(w)
	w.Header().Set("Content-Type", "application/json")
	err := controller.SetWriteDeadline(time.Now().Add(clientTimeout))
	return errors.Join(err, json.NewEncoder(w).Encode(value), controller.Flush())
}

// answer is send for a whole answer, where a failure means only that the client has gone.
func answer[T any](w http.ResponseWriter, value T) { _ = send(w, value) }

func refuse(w http.ResponseWriter, status int, code, message string, lines ...string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	answer(w, control.Error{Code: code, Message: message, Log: lines})
}
