package dashboard

import (
	"net/http"

	"github.com/coder/websocket"

	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/dashboard/terminal"
	"hermes-supervisor/internal/sandbox"
)

type terminalPage struct {
	profilePage
	// Job is the one to join, in place of a new shell.
	Job string
}

func (s *server) showTerminal(w http.ResponseWriter, r *http.Request) {
	if page, ok := s.openProfilePage(w, r, "Terminal", ""); ok {
		render(s, w, r, http.StatusOK, "terminal.html", terminalPage{page, r.URL.Query().Get("job")})
	}
}

func (s *server) serveTerminal(w http.ResponseWriter, r *http.Request) {
	s.shells.Add(1)
	defer s.shells.Done()
	release, ok := acquire(w, s.terminals, "terminals")
	if !ok {
		return
	}
	defer release()
	var options websocket.AcceptOptions
	if public := s.Settings.URL; public != nil {
		options.OriginPatterns = []string{public.Host}
	}
	query := r.URL.Query()
	err := s.withSandboxes(query, func(service sandbox.Service) error {
		// Accept checks the origin again, and writes the error response itself.
		if conn, err := websocket.Accept(w, r, &options); err == nil {
			s.Log.Info().Str("user", auth.User(r.Context())).Str("from", r.RemoteAddr).Str("service", query.Get("service")).Msg("opened a terminal")
			program := terminal.Shell(service, query.Get("task"))
			if job := query.Get("job"); job != "" {
				program = terminal.Job(service, job)
			}
			terminal.Serve(r.Context(), conn, program)
		}
		return nil
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
	}
}
