package docker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
)

// reapRule says which of this install's and this profile's containers are abandoned.
type reapRule struct {
	now    time.Time
	age    time.Duration
	all    bool
	isDead func(process string) bool
}

// takes also says whether the container may be running, and so needs force.
func (r reapRule) takes(c container.InspectResponse) (take, force bool) {
	owner := c.Config.Labels[spec.LabelProcess]
	if owner != "" && r.isDead(owner) {
		return true, true
	}
	if owner == "" && c.Config.Labels[spec.LabelTask] == sandbox.DefaultTask && !r.all {
		return false, false
	}
	var stamp string
	switch c.State.Status {
	case container.StateExited, container.StateDead:
		stamp = c.State.FinishedAt
	case container.StateCreated:
		stamp = c.Created
	}
	since, err := time.Parse(time.RFC3339Nano, stamp)
	return err == nil && since.Unix() > 0 && r.now.Sub(since) > r.age, false
}

// Reap removes the profile's abandoned containers. One that cannot be removed stops no other.
func (b *Backend) Reap(ctx context.Context, s settings.Settings, opts sandbox.ReapOptions) ([]sandbox.Sandbox, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return nil, err
	}
	found, err := b.list(ctx, b.profileLabels(p))
	if err != nil {
		return nil, err
	}
	rule := reapRule{now: time.Now(), age: s.ReapAge(), all: opts.All, isDead: b.isDead}
	if opts.OlderThan != nil {
		rule.age = *opts.OlderThan
	}
	var reaped []sandbox.Sandbox
	var problems []error
	for _, c := range found {
		if c.State == container.StateRunning && c.Labels[spec.LabelProcess] == "" {
			continue
		}
		taken, err := b.reapOne(ctx, c, rule, opts.DryRun)
		if unanswered(err) {
			return reaped, err
		}
		if problems = append(problems, err); taken {
			reaped = append(reaped, describe(c, p))
		}
	}
	return reaped, errors.Join(problems...)
}

func (b *Backend) reapOne(ctx context.Context, listed container.Summary, rule reapRule, dryRun bool) (bool, error) {
	unlock, err := b.lockTask(ctx, listed.Labels[spec.LabelTask])
	if err != nil {
		return false, err
	}
	defer unlock()
	c, err := b.inspect(ctx, listed.ID)
	take, force := false, false
	if err == nil {
		take, force = rule.takes(c)
	}
	if take && !dryRun {
		err = b.remove(ctx, c.ID, c.Name, force)
	}
	if errdefs.IsNotFound(err) || errdefs.IsConflict(err) { // It went, or came back to life, in the meantime.
		return false, nil
	}
	return take && err == nil, err
}

// Reset removes a task's container and, with purge, its folders or volumes. It needs no valid
// mounts or flags, so it works whatever is wrong with them.
func (b *Backend) Reset(ctx context.Context, s settings.Settings, task string, purge bool) error {
	p, err := b.locate(ctx)
	if err != nil {
		return err
	}
	unlock, err := b.lockTask(ctx, task)
	if err != nil {
		return err
	}
	defer unlock()
	id := b.identity(p, s, task).Shared()
	found, err := b.candidates(ctx, id)
	if purge { // Other processes' containers have the same folders mounted.
		found, err = b.list(ctx, id.Labels())
	}
	if err == nil {
		err = b.removeAll(ctx, found)
	}
	if err != nil {
		return err
	}
	b.mu.Lock()
	delete(b.tasks, task)
	b.pullFailed = time.Time{}
	b.mu.Unlock()
	folder, _, folderErr := p.site(s).Resolve(spec.TaskFolder(s, task))
	if folderErr == nil {
		_ = os.Remove(recordFile(s, task)) // Only a notice depends on it.
	}
	if err := b.removeVolumes(ctx, p, id.Labels(), purge); err != nil || !purge {
		return err
	}
	if folderErr != nil {
		return failed("remove the sandbox's folders", folderErr)
	}
	erased := spec.TaskFolder(s, task)
	if err := b.erase(ctx, folder); err != nil {
		return err
	}
	if next := spec.TaskFolder(s, task); next != erased && exists(next) {
		// The task starts empty, and does not take over the folder of Hermes Agent's that lies beside its own.
		return failed("make the sandbox's folders", os.MkdirAll(filepath.Join(erased, "workspace"), 0o755))
	}
	return nil
}

// Close ends the pulls under way, and removes the containers that were to end with this process.
func (b *Backend) Close(ctx context.Context) error {
	b.endPulls()
	b.mu.Lock()
	alive, p := b.alive, b.place
	b.alive = nil
	b.mu.Unlock()
	defer b.engine.close()
	if alive == nil {
		return nil
	}
	defer alive.Close()
	labels := b.profileLabels(p)
	labels[spec.LabelProcess] = b.process
	found, err := b.list(ctx, labels)
	if err != nil {
		return err
	}
	return b.removeAll(ctx, found)
}

// removeAll removes a few at a time: most of a removal is waiting.
func (b *Backend) removeAll(ctx context.Context, found []container.Summary) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, c := range found {
		group.Go(func() error { return b.remove(ctx, c.ID, nameOf(c), true) })
	}
	return group.Wait()
}
