package dashboard

import (
	"net/http"

	"github.com/coder/websocket"

	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/dashboard/terminal"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
)

type terminalPage struct {
	frame
	Profile, Service, Task string
}

func (s *server) showTerminal(w http.ResponseWriter, r *http.Request) {
	p, err := s.profile(r.URL.Query())
	if err != nil {
		s.showMessage(w, r, http.StatusNotFound, outcome{Message: capitalize(err.Error())})
		return
	}
	snapshot, _ := s.monitor.Latest()
	page := terminalPage{frame: s.frame(r, snapshot), Profile: p.Name, Service: paths.GatewayService(p.Name), Task: r.URL.Query().Get("task")}
	page.Title = "Terminal of " + p.Name
	render(s, w, r, http.StatusOK, "terminal.html", page)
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
			terminal.Serve(r.Context(), conn, service, query.Get("task"))
		}
		return nil
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
	}
}
