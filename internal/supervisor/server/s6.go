package server

import (
	"net/http"
	"os"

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
		answer(w, control.Lines{Lines: s.S6.Scan(prune)})
	}
}

// postHalt acts before it answers: the finish script that asks must not be followed by a restart.
func (s *Server) postHalt(w http.ResponseWriter, r *http.Request) {
	if mayEnd(w, r) {
		s.Halt()
		answer(w, struct{}{})
	}
}

// mayEnd reports whether the client may end the supervisor, and refuses it if not.
func mayEnd(w http.ResponseWriter, r *http.Request) bool {
	may := peer(r) == 0 || peer(r) == os.Geteuid()
	if !may {
		refuse(w, http.StatusForbidden, control.CodeForbidden, "only root may end the supervisor")
	}
	return may
}
