package server

import (
	"net/http"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/supervisor/server/journal"
)

func (s *Server) getExits(w http.ResponseWriter, r *http.Request) {
	exits, err := s.Loop.Exits(r.PathValue("name"))
	if err != nil {
		s.fail(w, err)
		return
	}
	list := control.Exits{Exits: make([]control.Exit, len(exits))}
	for i := range exits {
		list.Exits[i] = *journal.Exit(&exits[i])
	}
	answer(w, list)
}

func (s *Server) deleteExits(w http.ResponseWriter, r *http.Request) {
	if err := s.Loop.ClearExits(r.PathValue("name")); err != nil {
		s.fail(w, err)
		return
	}
	answer(w, struct{}{})
}
