package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/sandbox"
)

const (
	maxSandboxes, maxJobs = 20, 20
	engineTimeout         = 15 * time.Second
)

// sandboxList is the part of a profile's page that needs a query to the sandbox backend.
type sandboxList struct {
	Service, Problem string
	Sandboxes        []sandboxRow
	More             int
	Terminal         bool
}

type sandboxRow struct {
	sandbox.Sandbox
	Problem string
	// Jobs is newest first.
	Jobs []sandbox.Job
}

// withSandboxes calls use with the sandboxes of the profile that the form names.
func (s *server) withSandboxes(form url.Values, use func(sandbox.Service) error) error {
	p, err := s.profile(form)
	if err != nil {
		return err
	}
	service := s.Sandboxes(p)
	defer func() {
		if err := service.Close(); err != nil {
			s.Log.Warn().Str("profile", p.Name).Err(err).Msg("cannot close the connection to the sandboxes")
		}
	}()
	return use(service)
}

func (s *server) showSandboxes(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), engineTimeout)
	defer cancel()
	list := sandboxList{Service: r.URL.Query().Get("service"), Terminal: s.Terminal}
	err := s.withSandboxes(r.URL.Query(), func(service sandbox.Service) error {
		all, err := service.Usage(ctx, false)
		secrets := s.vault.Secrets(list.Service)
		list.More = max(0, len(all)-maxSandboxes)
		for _, one := range all[:len(all)-list.More] {
			list.Sandboxes = append(list.Sandboxes, describeSandbox(ctx, service, one, secrets))
		}
		return err
	})
	if err != nil {
		_, refused := s.errorOutcome(err, list.Service)
		list.Problem = capitalize(refused.Message)
	}
	render(s, w, r, http.StatusOK, "sandboxes.html", list)
}

func describeSandbox(ctx context.Context, service sandbox.Service, one sandbox.Sandbox, secrets redact.Secrets) sandboxRow {
	row := sandboxRow{Sandbox: one}
	if one.State != sandbox.StateRunning {
		return row
	}
	jobs, err := service.Jobs(ctx, one.Task)
	if err != nil {
		row.Problem = secrets.Text(err.Error())
	}
	for _, job := range slices.Backward(jobs) {
		if job.State == sandbox.JobRunning || len(row.Jobs) < maxJobs {
			job.Command = secrets.Text(job.Command)
			row.Jobs = append(row.Jobs, job)
		}
	}
	return row
}

func (s *server) resetSandbox(ctx context.Context, form url.Values) (outcome, error) {
	return outcome{Message: "The sandbox was removed. The next command gets a new one."}, s.withSandboxes(form, func(service sandbox.Service) error {
		return service.Reset(ctx, form.Get("task"), false)
	})
}
