package docker

import (
	"context"
	"path/filepath"
	"time"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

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
		_ = safefile.Remove(recordFile(s, task)) // Only a notice depends on it.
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
		return failed("make the sandbox's folders", safefile.MkdirAll(filepath.Join(erased, "workspace"), 0o755))
	}
	return nil
}

// Close ends the pulls under way, and removes the containers that were to end with this process.
func (b *Backend) Close(ctx context.Context) error {
	b.endPulls()
	b.mu.Lock()
	alive, p := b.alive, b.location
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
