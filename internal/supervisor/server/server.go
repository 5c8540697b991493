// Package server serves the control API on the supervisor's unix socket. A request can
// name a service and a wish for it; it can never define a command or choose a user.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/s6/overlay"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/supervisor/server/journal"
)

const (
	// clientTimeout is how long a client may take to send a request, or to read a piece of an answer.
	clientTimeout = 10 * time.Second
	// maxClients keeps clients from using up the descriptors and the memory that services need.
	maxClients = 512
)

// Server is what the API works with.
type Server struct {
	Loop    *services.Loop
	Outputs *launch.Outputs
	Journal *journal.Journal
	// Gateways is nil in a plain init.
	Gateways *reconcile.Gateways
	S6       *overlay.Overlay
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
}

// peerKey is the context key of the client's uid.
type peerKey struct{}

// Serve answers on the listener until the process ends.
func (s *Server) Serve(listener net.Listener) error {
	var clients atomic.Int32
	routes := s.routes()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if uid := peer(r); uid != 0 && uid != s.UID && uid != os.Geteuid() {
				refuse(w, http.StatusForbidden, control.CodeForbidden, "only root and the service user may use the control socket")
				return
			}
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
		ErrorLog:          log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, peerUID(conn))
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				clients.Add(-1)
			} else if state == http.StateNew && clients.Add(1) > maxClients {
				_ = conn.Close() // The server sees the end of the stream and reports it closed.
			}
		},
	}
	return server.Serve(listener)
}

func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/status", s.getStatus)
	mux.HandleFunc("GET /v1/health", s.getHealth)
	mux.HandleFunc("GET /v1/events", s.getEvents)
	mux.HandleFunc("GET /v1/services/{name}", s.getService)
	mux.HandleFunc("POST /v1/services/{name}/signal", s.postSignal)
	mux.HandleFunc("POST /v1/services/{name}/{action}", s.postAction)
	mux.HandleFunc("POST /v1/reload", s.postReload)
	mux.HandleFunc("POST /v1/shutdown", s.postShutdown)
	mux.HandleFunc("POST /v1/profiles/scan", s.postScan)
	mux.HandleFunc("POST /v1/profiles/{name}/hold", s.postHold)
	mux.HandleFunc("GET /v1/s6/selection", s.getSelection)
	mux.HandleFunc("POST /v1/s6/change", s.postChange)
	mux.HandleFunc("POST /v1/s6/scan", s.postFolderScan)
	mux.HandleFunc("POST /v1/s6/halt", s.postHalt)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, control.CodeBadRequest, fmt.Sprintf("there is no route %s %s; try GET /v1/status", r.Method, r.URL.Path))
	})
	return mux
}

func peer(r *http.Request) int {
	if uid, ok := r.Context().Value(peerKey{}).(int); ok {
		return uid
	}
	return -1
}

// peerUID asks the kernel who connected. It is -1, which is nobody's, when that fails.
func peerUID(conn net.Conn) int {
	uid := -1
	if socket, ok := conn.(*net.UnixConn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
					uid = int(cred.Uid)
				}
			})
		}
	}
	return uid
}

// send writes one line of JSON, and gives up on a client that does not read it.
func send[T any](w http.ResponseWriter, value T) error {
	controller := http.NewResponseController(w)
	w.Header().Set("Content-Type", "application/json")
	err := controller.SetWriteDeadline(time.Now().Add(clientTimeout))
	return errors.Join(err, json.NewEncoder(w).Encode(value), controller.Flush())
}

// answer is send for a whole answer, whose failure nobody is left to hear of.
func answer[T any](w http.ResponseWriter, value T) { _ = send(w, value) }

func refuse(w http.ResponseWriter, status int, code, message string, lines ...string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	answer(w, control.Error{Code: code, Message: message, Log: lines})
}
