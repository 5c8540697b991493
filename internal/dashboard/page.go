package dashboard

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/dashboard/monitor"
	"hermes-supervisor/internal/logs/history"
)

// pollTimeout ends a long poll before a proxy or the page's script would give up on it.
const pollTimeout = 15 * time.Second

// frame holds the data for the header and footer that all pages share.
type frame struct {
	Title string
	Tone  tone
	// Version is that of the snapshot shown, or 0 on a page that is not live.
	Version int64
	// Refresh is the seconds after which a page without a Version is fetched again, or 0.
	Refresh    int
	Host, User string
	Release    string
	Booted     time.Time
	Notices    []notice
	Terminal   bool
}

type notice struct{ Heading, Text string }

// detail is the page of one service, or of the supervisor's own log.
type detail struct {
	frame
	tabs
	Name string
	// Row is nil for the supervisor.
	Row    *row
	Exits  []monitor.Exit
	Levels []string
}

// message is a page that shows only a message.
type message struct {
	frame
	outcome
}

func (s *server) frame(r *http.Request, snapshot *monitor.Snapshot) frame {
	f := frame{Host: s.host, User: auth.User(r.Context()), Release: snapshot.Status.Version, Booted: snapshot.Status.Since, Terminal: s.Terminal}
	add := func(heading, text string) {
		if text != "" {
			f.Notices = append(f.Notices, notice{heading, s.vault.Common.Text(text)})
		}
	}
	if snapshot.Err != nil {
		add("This is what the supervisor said last.", snapshot.Err.Error())
	}
	add("No gateway runs here until the volume is free.", snapshot.Status.Standby)
	add("No agent can start, because isolation cannot be set up.", snapshot.Status.IsolationProblem)
	add("The last edit of the configuration was not applied.", snapshot.Status.ConfigError)
	if s.Settings.Exposed() {
		add("This dashboard has no sign-in.", "Anyone who can reach it can read logs, stop agents and delete profiles. Set HERMES_DASHBOARD_PASSWORD.")
	}
	return f
}

// showPage serves the overview or a service's page. With the parameter `after`, it first waits for a snapshot
// newer than that version. A browser polls again only after it has drawn the page, so nothing queues up for a
// slow one.
func (s *server) showPage(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	snapshot, newer := s.monitor.Latest()
	if query.Get("after") == strconv.FormatInt(snapshot.Version, 10) {
		select {
		case <-newer:
		case <-r.Context().Done():
			http.Error(w, "The session or the dashboard has ended.", http.StatusServiceUnavailable)
			return
		case <-time.After(pollTimeout):
		}
		snapshot, _ = s.monitor.Latest()
	}
	f := s.frame(r, snapshot)
	f.Version = snapshot.Version
	name := query.Get("service")
	if name == "" {
		render(s, w, r, http.StatusOK, "overview.html", s.overview(r.Context(), f, snapshot, query))
		return
	}
	f.Title = "Supervisor"
	d := detail{frame: f, tabs: tabs{name, "status"}, Name: name, Levels: history.LevelNames()[history.Debug-1:]}
	if service, found := snapshot.Find(name); found {
		secrets := s.vault.Secrets(name)
		d.Row = new(newRow(service, secrets, snapshot.At))
		d.Title, d.Tone = d.Row.Title, d.Row.Tone
		for _, exit := range slices.Backward(service.Exits.Recent) {
			exit.Description = secrets.Text(exit.Description)
			d.Exits = append(d.Exits, exit)
		}
	} else if name != history.Supervisor {
		s.showMessage(w, r, http.StatusNotFound, outcome{Message: fmt.Sprintf("There is no service %.80q. It may have been deleted or renamed.", name)})
		return
	}
	render(s, w, r, http.StatusOK, "service.html", d)
}

func (s *server) showMessage(w http.ResponseWriter, r *http.Request, status int, o outcome) {
	snapshot, _ := s.monitor.Latest()
	f := s.frame(r, snapshot)
	f.Title = http.StatusText(status)
	render(s, w, r, status, "message.html", message{f, o})
}
