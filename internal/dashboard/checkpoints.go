package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sandbox"
)

// maxChanges bounds each of the three lists of paths on a checkpoint's page.
const maxChanges = 200

type checkpointsPage struct {
	profilePage
	// Checkpoints is newest first.
	Checkpoints []sandbox.Checkpoint
}

// checkpointPage shows what has changed since one checkpoint.
type checkpointPage struct {
	profilePage
	ID      string
	Changes []changedPath
	// More says that not all changes are listed.
	More bool
}

type changedPath struct {
	Path, How string
	Tone      tone
	// Secret says that the path holds one, and so cannot be put in the form.
	Secret bool
}

func checkpointRequest(form url.Values) sandbox.CheckpointRequest {
	return sandbox.CheckpointRequest{Task: taskOf(form), ID: form.Get("id")}
}

func checkpointsLink(form url.Values) string {
	return "./checkpoints?" + url.Values{"service": form["service"], "task": {taskOf(form)}}.Encode()
}

func (s *server) showCheckpoints(w http.ResponseWriter, r *http.Request) {
	common, ok := s.openProfilePage(w, r, "Checkpoints", "checkpoints")
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), engineTimeout)
	defer cancel()
	page := checkpointsPage{profilePage: common}
	page.report(s.withSandboxes(r.URL.Query(), func(service sandbox.Service) (err error) {
		page.Checkpoints, err = service.Checkpoints(ctx, page.Task)
		page.suggestTasks(ctx, service)
		return err
	}))
	slices.Reverse(page.Checkpoints)
	render(s, w, r, http.StatusOK, "checkpoints.html", page)
}

func (s *server) showCheckpoint(w http.ResponseWriter, r *http.Request) {
	common, ok := s.openProfilePage(w, r, "A checkpoint", "checkpoints")
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), changeTimeout)
	defer cancel()
	page := checkpointPage{profilePage: common, ID: r.URL.Query().Get("id")}
	page.report(s.withSandboxes(r.URL.Query(), func(service sandbox.Service) error {
		diff, err := service.DiffCheckpoint(ctx, checkpointRequest(r.URL.Query()))
		page.More = diff.Truncated
		page.list(diff.Removed, "removed", toneBad)
		page.list(diff.Changed, "changed", toneWarn)
		page.list(diff.Added, "added", toneGood)
		return err
	}))
	render(s, w, r, http.StatusOK, "checkpoint.html", page)
}

func (p *checkpointPage) list(paths []string, how string, t tone) {
	p.More = p.More || len(paths) > maxChanges
	for _, path := range paths[:min(len(paths), maxChanges)] {
		p.Changes = append(p.Changes, changedPath{Path: path, How: how, Tone: t, Secret: p.secrets.Hide(path) != path})
	}
}

func (s *server) createCheckpoint(ctx context.Context, form url.Values) (o outcome, err error) {
	request := sandbox.CheckpointRequest{Task: taskOf(form), Name: strings.TrimSpace(form.Get("name")), FilesOnly: form.Get("files-only") != ""}
	err = s.withSandboxes(form, func(service sandbox.Service) error {
		made, err := service.CreateCheckpoint(ctx, request)
		o = outcome{Message: fmt.Sprintf("Took the checkpoint %s.", cmp.Or(made.Name, made.ID)), Log: s.masked(form, made.Notices)}
		return err
	})
	return o, err
}

func (s *server) restoreCheckpoint(ctx context.Context, form url.Values) (outcome, error) {
	return s.restore(ctx, form, nil)
}

// restorePaths has a route of its own, so that choosing no path cannot restore them all.
func (s *server) restorePaths(ctx context.Context, form url.Values) (outcome, error) {
	var paths []string
	for _, path := range form["path"] {
		if exact, err := strconv.Unquote(path); err == nil { // A diff quotes a path that is not printable.
			path = exact
		}
		paths = append(paths, path)
	}
	if len(paths) == 0 {
		return outcome{}, errors.New("nothing was restored: tick the paths to bring back")
	}
	return s.restore(ctx, form, paths)
}

func (s *server) restore(ctx context.Context, form url.Values, paths []string) (o outcome, err error) {
	request := checkpointRequest(form)
	request.Paths = paths
	err = s.withSandboxes(form, func(service sandbox.Service) error {
		restored, err := service.RestoreCheckpoint(ctx, request)
		notices := restored.Notices
		for _, job := range restored.EndedJobs {
			notices = append(notices, fmt.Sprintf("ended the job %s: %s", job.ID, job.Command))
		}
		o = outcome{Message: fmt.Sprintf("Restored. To undo that, restore %s.", restored.Undo), Log: s.masked(form, notices), Next: checkpointsLink(form)}
		return err
	})
	return o, err
}

func (s *server) deleteCheckpoint(ctx context.Context, form url.Values) (outcome, error) {
	return outcome{Message: "The checkpoint was deleted."}, s.withSandboxes(form, func(service sandbox.Service) error {
		return service.DeleteCheckpoint(ctx, checkpointRequest(form))
	})
}

func (s *server) fork(ctx context.Context, form url.Values) (o outcome, err error) {
	request := checkpointRequest(form)
	request.NewTask = strings.TrimSpace(form.Get("new-task"))
	err = s.withSandboxes(form, func(service sandbox.Service) error {
		forked, err := service.Fork(ctx, request)
		o = outcome{Message: fmt.Sprintf("Made the task %s.", forked.Task), Log: s.masked(form, forked.Notices)}
		return err
	})
	return o, err
}
