package server

import (
	"net/http"

	"hermes-supervisor/internal/control"
)

func (s *Server) getSelection(w http.ResponseWriter, r *http.Request) {
	names, err := s.S6.Select(control.ParseSelection(r.URL.Query()))
	if err != nil {
		s.fail(w, err)
		return
	}
	answer(w, control.Lines{Lines: names})
}

func (s *Server) postChange(w http.ResponseWriter, r *http.Request) {
	if err := s.S6.Change(r.Context(), control.ParseSelection(r.URL.Query())); err != nil {
		s.fail(w, err)
		return
	}
	answer(w, struct{}{})
}

func (s *Server) postFolderScan(w http.ResponseWriter, r *http.Request) {
	if prune, ok := option(w, r, "prune", false); ok {
		if s.Gateways != nil {
			_ = s.Gateways.Scan() // The folder may be a new profile's. A profile that is missed is reported below.
		}
		answer(w, control.Lines{Lines: s.S6.Scan(prune)})
	}
}

// postHalt acts before it answers: the finish script that asks must not be followed by a restart.
func (s *Server) postHalt(w http.ResponseWriter, _ *http.Request) {
	s.Halt()
	answer(w, struct{}{})
}
