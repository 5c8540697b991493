package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
)

// profilePage is what the pages about one profile share.
type profilePage struct {
	frame
	tabs
	Profile profiles.Profile
	// Task is the one that the page is about, and Tasks are those to suggest in its place.
	Task  string
	Tasks []string
	// Problem says why the page could not be filled.
	Problem string

	secrets redact.Secrets
}

// tabs links a profile's pages to one another.
type tabs struct{ Service, Tab string }

// openProfilePage begins the page of the profile that the request names, or responds that there is none.
func (s *server) openProfilePage(w http.ResponseWriter, r *http.Request, title, tab string) (profilePage, bool) {
	query := r.URL.Query()
	p, err := s.profile(query)
	if err != nil {
		s.showMessage(w, r, http.StatusNotFound, outcome{Message: capitalize(err.Error())})
		return profilePage{}, false
	}
	snapshot, _ := s.monitor.Latest()
	service := paths.GatewayService(p.Name)
	page := profilePage{frame: s.frame(r, snapshot), tabs: tabs{service, tab}, Profile: p, Task: taskOf(query), secrets: s.vault.Secrets(service)}
	page.Title = title + " of " + p.Name
	return page, true
}

func taskOf(form url.Values) string {
	return cmp.Or(strings.TrimSpace(form.Get("task")), sandbox.DefaultTask)
}

// Text returns untrusted text as it may be shown.
func (p profilePage) Text(text string) string { return shorten(p.secrets.Text(text), lineWidth) }

func (p *profilePage) report(err error) {
	if err != nil {
		p.Problem = capitalize(p.Text(err.Error()))
	}
}

// suggestTasks lists the tasks that have a sandbox. Any other can be typed, so an error is left out.
func (p *profilePage) suggestTasks(ctx context.Context, service sandbox.Service) {
	all, _ := service.List(ctx, false)
	for _, one := range all {
		p.Tasks = append(p.Tasks, one.Task)
	}
}

// masked returns notices from a profile's sandboxes as they may be shown.
func (s *server) masked(form url.Values, notices []string) (lines []string) {
	secrets := s.vault.Secrets(form.Get("service"))
	for _, notice := range notices {
		lines = append(lines, shorten(secrets.Text(notice), lineWidth))
	}
	return lines
}
