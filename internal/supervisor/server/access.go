package server

import (
	"net"
	"net/http"
	"os"
	"slices"
	"sync"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/peercred"
)

// The limits keep clients from using up the descriptors and the memory that services need. Other
// users, and each agent, have a limit of their own, so that they cannot lock an operator out.
const maxClients, maxOtherClients = 512, 64

// rule returns why a request is refused, or "".
type rule func(r *http.Request) (refusal string)

func guarded(allow rule, handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		refusal := "this route has no access rule"
		if allow != nil {
			refusal = allow(r)
		}
		if who := peer(r); refusal != "" {
			if who.named() {
				refusal = "isolation is on, so the agent of " + who.agent + " may see and control only its own gateway and sandboxes"
			}
			refuse(w, http.StatusForbidden, control.CodeForbidden, refusal)
			return
		}
		handle(w, r)
	}
}

// caller is who is at the other end of a connection, as the kernel tells it.
type caller struct {
	// uid is -1, which is nobody's, when the kernel could not be asked.
	uid int
	// agent is the profile of a confined agent, or "".
	agent string
}

func (s *Server) identify(conn net.Conn) caller {
	cred, err := peercred.Of(conn)
	if err != nil {
		return caller{uid: -1}
	}
	who := caller{uid: int(cred.Uid)}
	if s.Isolation != nil {
		who.agent = s.Isolation.AgentOf(int(cred.Gid))
	}
	return who
}

func peer(r *http.Request) caller {
	if who, ok := r.Context().Value(peerKey{}).(caller); ok {
		return who
	}
	return caller{uid: -1}
}

// named reports whether it is the agent of a named profile. The default profile's is trusted with the others.
func (c caller) named() bool { return c.agent != "" && c.agent != profiles.Default }

func (c caller) isAdmin() bool { return c.agent == "" && (c.uid == 0 || c.uid == os.Geteuid()) }

func (s *Server) isOperator(c caller) bool { return c.isAdmin() || c.uid == s.UID && !c.named() }

// mayControl reports whether a caller may see and control a service.
func (s *Server) mayControl(c caller, name string) bool {
	if c.named() {
		return name == paths.GatewayService(c.agent) || name == paths.SandboxService(c.agent)
	}
	return s.isOperator(c) || s.S6.MayControl(c.uid, name)
}

func (s *Server) mayScan(c caller) bool { return !c.named() && s.S6.MayScan(c.uid) }

func unless(allowed bool, refusal string) string {
	if allowed {
		return ""
	}
	return refusal
}

// admin allows root, and whoever started the supervisor.
func admin(r *http.Request) string {
	return unless(peer(r).isAdmin(), "only root may end the supervisor")
}

// operator also allows the service user, unless that is a named agent.
func (s *Server) operator(r *http.Request) string {
	return unless(s.isOperator(peer(r)), "only root and the service user may use the control socket")
}

// serviceUser also allows a named agent, who is shown only its own services.
func (s *Server) serviceUser(r *http.Request) string {
	if peer(r).named() {
		return ""
	}
	return s.operator(r)
}

// profileOwner also allows the agent of the profile that the request names.
func (s *Server) profileOwner(r *http.Request) string {
	if who := peer(r); who.named() && who.agent == r.PathValue("name") {
		return ""
	}
	return s.operator(r)
}

// serviceOwner also allows the owner of the service's s6 folder.
func (s *Server) serviceOwner(r *http.Request) string {
	who, name := peer(r), r.PathValue("name")
	// Whoever may add services must be able to tell that one is gone.
	if s.mayControl(who, name) || (s.mayScan(who) && !s.exists(name)) {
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
	return unless(s.isOperator(peer(r)) || s.mayScan(peer(r)), "only root, the service user and the owner of "+paths.S6Scan+" may have it scanned")
}

// limitClients returns a hook for http.Server that closes the connections beyond the limits.
func (s *Server) limitClients() func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	groups, open := make(map[net.Conn]string), make(map[string]int)
	return func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		if state == http.StateClosed {
			if open[groups[conn]]--; open[groups[conn]] == 0 {
				delete(open, groups[conn])
			}
			delete(groups, conn)
		}
		if state == http.StateNew {
			group, limit := "other users", maxOtherClients
			if who := s.identify(conn); who.agent != "" {
				group = who.agent
			} else if s.isOperator(who) {
				group, limit = "the operator", maxClients
			}
			groups[conn] = group
			if open[group]++; open[group] > limit {
				_ = conn.Close() // The server sees the end of the stream and reports it closed.
			}
		}
	}
}
