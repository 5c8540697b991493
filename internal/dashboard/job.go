package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"hermes-supervisor/internal/sandbox"
)

const jobOutputBytes, jobRefreshSeconds = 64 << 10, 1

type jobPage struct {
	profilePage
	Job sandbox.Job
	// Output is the screen of a job with a terminal, and the latest output of any other.
	Output string
	// TakesInput says that it can be typed at now.
	TakesInput bool
}

func (s *server) showJob(w http.ResponseWriter, r *http.Request) {
	common, ok := s.openProfilePage(w, r, "A job", "")
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), engineTimeout)
	defer cancel()
	page := jobPage{profilePage: common}
	err := s.withSandboxes(r.URL.Query(), func(service sandbox.Service) (err error) {
		page.Job, page.Output, err = lookAtJob(ctx, service, r.URL.Query().Get("id"))
		return err
	})
	page.report(err)
	page.Output = page.secrets.Text(page.Output)
	running := page.Job.State == sandbox.JobRunning
	page.TakesInput = running && (page.Job.TTY || page.Job.StdinOpen)
	if code := sandbox.CodeOf(err); running || err != nil && code != sandbox.CodeNotFound && code != sandbox.CodeNoSandbox {
		page.Refresh = jobRefreshSeconds
	}
	render(s, w, r, http.StatusOK, "job.html", page)
}

func lookAtJob(ctx context.Context, service sandbox.Service, id string) (sandbox.Job, string, error) {
	var printed strings.Builder
	output, err := service.JobOutput(ctx, id, sandbox.OutputOptions{Offset: -jobOutputBytes, Limit: jobOutputBytes}, &printed)
	if err == nil && output.Job.TTY {
		screen, err := service.JobScreen(ctx, id)
		return screen.Job, screen.Text, err
	}
	text := printed.String()
	if output.Next > int64(len(text)) {
		_, text, _ = strings.Cut(text, "\n") // Drop the partial first line: half of a secret would not be masked.
	}
	return output.Job, text, err
}

func (s *server) killJob(ctx context.Context, form url.Values) (outcome, error) {
	return outcome{Message: "The job has ended."}, s.withSandboxes(form, func(service sandbox.Service) error {
		_, err := service.KillJob(ctx, form.Get("id"))
		return err
	})
}

// typeAtJob sends a line, a key or the end of the input. It has no message, since the page shows what follows.
func (s *server) typeAtJob(ctx context.Context, form url.Values) (outcome, error) {
	input := sandbox.Input{Keys: form["key"], EOF: form.Has("end")}
	if form.Has("line") {
		input.Text = form.Get("line") + "\n"
	}
	return outcome{}, s.withSandboxes(form, func(service sandbox.Service) error {
		_, err := service.WriteJob(ctx, form.Get("id"), input)
		return err
	})
}
