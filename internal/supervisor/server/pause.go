package server

import (
	"errors"
	"net/http"
)

var errNoGateways = errors.New("this supervisor runs no gateways, so it cannot pause or resume a profile")

// outsider is operator, without the agent of the profile that the request names. The default profile's could
// otherwise resume itself.
func (s *Server) outsider(r *http.Request) string {
	if who := peer(r); who.agent != "" && who.agent == r.PathValue("name") {
		return "isolation is on, so an agent may not pause or resume its own profile"
	}
	return s.operator(r)
}

func (s *Server) postPause(w http.ResponseWriter, r *http.Request) {
	if wait, ok := option(w, r, "wait", true); ok {
		s.changePause(w, func() error { return s.Gateways.Pause(r.Context(), r.PathValue("name"), wait) })
	}
}

func (s *Server) postResume(w http.ResponseWriter, r *http.Request) {
	s.changePause(w, func() error { return s.Gateways.Resume(r.Context(), r.PathValue("name")) })
}

func (s *Server) changePause(w http.ResponseWriter, change func() error) {
	if s.Gateways == nil {
		s.fail(w, errNoGateways)
	} else if err := change(); err != nil {
		s.fail(w, err)
	} else {
		answer(w, struct{}{})
	}
}
