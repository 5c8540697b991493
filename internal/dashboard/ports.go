package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/parse"
)

// portsPage only links to what a sandbox serves. That is untrusted, and must never get the dashboard's origin.
type portsPage struct {
	profilePage
	Ports []sandbox.Port
	// Links holds those of every task.
	Links []sandbox.Link
}

func (s *server) showPorts(w http.ResponseWriter, r *http.Request) {
	common, ok := s.openProfilePage(w, r, "Ports", "ports")
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), engineTimeout)
	defer cancel()
	page := portsPage{profilePage: common}
	page.report(s.withSandboxes(r.URL.Query(), func(service sandbox.Service) (err error) {
		// Links come first, so that they can be revoked while the sandbox does not answer.
		if page.Links, err = service.Links(ctx); err == nil {
			page.Ports, err = service.Ports(ctx, page.Task)
		}
		page.suggestTasks(ctx, service)
		return err
	}))
	render(s, w, r, http.StatusOK, "ports.html", page)
}

// expose leaves the link out of its message, which goes to the dashboard's log.
func (s *server) expose(ctx context.Context, form url.Values) (outcome, error) {
	port, err := strconv.Atoi(form.Get("port"))
	if err != nil {
		return outcome{}, fmt.Errorf("%.80q is not a port", form.Get("port"))
	}
	life, err := parse.Duration(form.Get("for"))
	if err != nil {
		return outcome{}, fmt.Errorf("%.80q is not a duration such as 1h", form.Get("for"))
	}
	return outcome{Message: fmt.Sprintf("Made a link to port %d.", port)}, s.withSandboxes(form, func(service sandbox.Service) error {
		_, err := service.Expose(ctx, sandbox.Endpoint{Task: taskOf(form), Port: port}, life)
		return err
	})
}

func (s *server) revoke(ctx context.Context, form url.Values) (outcome, error) {
	return outcome{Message: "The link no longer works."}, s.withSandboxes(form, func(service sandbox.Service) error {
		_, err := service.Unexpose(ctx, sandbox.LinkFilter{Token: form.Get("token"), Task: taskOf(form)})
		return err
	})
}
