package server

import (
	"net"
	"net/http"
	"os"
	"slices"
	"sync"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

// The limits keep clients from using up the descriptors and the memory that services need. Other
// users have a limit of their own, so that they cannot lock an operator out.
const maxClients, maxOtherClients = 512, 64

// rule returns why a request is refused, or "".
type rule func(r *http.Request) (refusal string)

func guarded(allow rule, handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if refusal := allow(r); refusal != "" {
			refuse(w, http.StatusForbidden, control.CodeForbidden, refusal)
			return
		}
		handle(w, r)
	}
}

func isAdmin(uid int) bool { return uid == 0 || uid == os.Geteuid() }

func (s *Server) isOperator(uid int) bool { return isAdmin(uid) || uid == s.UID }

// mayControl reports whether a user may see and control a service.
func (s *Server) mayControl(uid int, name string) bool {
	return s.isOperator(uid) || s.S6.MayControl(uid, name)
}

func unless(allowed bool, refusal string) string {
	if allowed {
		return ""
	}
	return refusal
}

// admin allows root, and whoever started the supervisor.
func admin(r *http.Request) string {
	return unless(isAdmin(peer(r)), "only root may end the supervisor")
}

// operator also allows the service user.
func (s *Server) operator(r *http.Request) string {
	return unless(s.isOperator(peer(r)), "only root and the service user may use the control socket")
}

// serviceOwner also allows the owner of the service's s6 folder.
func (s *Server) serviceOwner(r *http.Request) string {
	uid, name := peer(r), r.PathValue("name")
	// Whoever may add services must be able to tell that one is gone.
	if s.mayControl(uid, name) || (s.S6.MayScan(uid) && !s.exists(name)) {
		return ""
	}
	return "only root and the service user may control " + name + ", or the owner of its s6 folder or of supervise/ in that"
}

func (s *Server) exists(name string) bool {
	_, gateway := s.profileOf(name) // A request for a new profile's gateway would register it.
	_, err := s.Loop.Status(name)
	return gateway || err == nil
}

// anyOwner also allows the owner of any service's s6 folder, who is shown only such services.
func (s *Server) anyOwner(r *http.Request) string {
	refusal := s.operator(r)
	if refusal != "" && slices.ContainsFunc(s.Loop.Statuses(), func(one services.Status) bool { return s.mayControl(peer(r), one.Spec.Name) }) {
		return ""
	}
	return refusal
}

// scanOwner also allows the owner of the scan folder.
func (s *Server) scanOwner(r *http.Request) string {
	return unless(s.isOperator(peer(r)) || s.S6.MayScan(peer(r)), "only root, the service user and the owner of "+paths.S6Scan+" may have it scanned")
}

// limitClients returns a hook for http.Server that closes the connections beyond the limits.
func (s *Server) limitClients() func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	operators, others := make(map[net.Conn]bool), make(map[net.Conn]bool)
	return func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		if state == http.StateClosed {
			delete(operators, conn)
			delete(others, conn)
		}
		if state == http.StateNew {
			open, limit := others, maxOtherClients
			if s.isOperator(peerUID(conn)) {
				open, limit = operators, maxClients
			}
			if open[conn] = true; len(open) > limit {
				_ = conn.Close() // The server sees the end of the stream and reports it closed.
			}
		}
	}
}
