package server

import (
	"net/http"

	"hermes-supervisor/internal/control"
)

// serverUser allows an operator and the profile's agent. In a plain init there is no server to start, which anyone may learn.
func (s *Server) serverUser(r *http.Request) string {
	if s.Gateways == nil {
		return ""
	}
	return s.profileOwner(r)
}

func (s *Server) postNeedServer(w http.ResponseWriter, r *http.Request) {
	if s.Gateways == nil {
		answer(w, control.SandboxServer{})
		return
	}
	status, expected, err := s.Gateways.NeedServer(r.Context(), r.PathValue("name"))
	switch {
	case err != nil:
		s.fail(w, err)
	case expected:
		answer(w, control.SandboxServer{
			Expected: true, Service: status.Spec.Name, Reason: status.Reason, StopSeconds: status.Spec.Stop.Timeout.Seconds(),
		})
	default:
		answer(w, control.SandboxServer{ProfilePaused: s.Gateways.Paused(r.PathValue("name"))})
	}
}

func (s *Server) postServerIdle(w http.ResponseWriter, r *http.Request) {
	if s.Gateways != nil {
		if err := s.Gateways.ServerIdle(r.Context(), r.PathValue("name")); err != nil {
			s.fail(w, err)
			return
		}
	}
	answer(w, struct{}{})
}
