package sandbox

import (
	"context"
	"fmt"
	"time"

	"hermes-supervisor/internal/sandbox/checkpoint"
	"hermes-supervisor/internal/sandbox/settings"
)

// PackageKeeper is implemented by a Backend whose sandboxes have a file system of their own, which it can save
// as an image. An image's key comes from the store, and so may be anything: it must lead only to the profile's own.
type PackageKeeper interface {
	// Folders says where the task's files are in one of its containers.
	Folders(ctx context.Context, s settings.Settings, task, container string) (Folders, error)
	// SavePackages makes an image of a container, which goes on running, and returns its key.
	SavePackages(ctx context.Context, task, container string) (string, error)
	HasPackages(ctx context.Context, key string) (bool, error)
	// RestorePackages replaces the task's sandbox with one that is made from an image.
	RestorePackages(ctx context.Context, s settings.Settings, task, key string) error
	// SweepPackages lists the images, then calls needed, and removes those that the result rejects and nothing uses.
	SweepPackages(ctx context.Context, needed func() (func(key, task string) bool, error)) error
}

// Folders are the places in a sandbox that a checkpoint holds.
type Folders struct {
	Workspace, Home string
	// UserMounts are where the user has mounted something, which may be at or above those.
	UserMounts []string
}

const sweepTimeout = time.Minute

// packagesNow returns the state of the sandbox's own file system, with the image that holds it, if there is one.
func (c *checkpointer) packagesNow(ctx context.Context) (checkpoint.Packages, error) {
	if err := c.survey(ctx, true); err != nil {
		return checkpoint.Packages{}, err
	}
	fingerprint := fmt.Sprintf("%.12s-%.32s", c.container, c.place.Fingerprint)
	return checkpoint.Packages{Fingerprint: fingerprint, Image: c.store.ImageFor(fingerprint, c.records)}, nil
}

// savePackages makes an image only if no earlier one is still true.
func (c *checkpointer) savePackages(ctx context.Context) (checkpoint.Packages, error) {
	keeper, ok := c.backend.(PackageKeeper)
	if !ok {
		c.notice("the %s backend cannot keep installed packages, so this holds only the files and the shell's state", c.settings.Backend)
		return checkpoint.Packages{}, nil
	}
	now, err := c.packagesNow(ctx)
	kept := false
	if err == nil && now.Image != "" {
		kept, err = keeper.HasPackages(ctx, now.Image)
	}
	if err == nil && !kept {
		c.sweep = true // The checkpoint may yet fail.
		now.Image, err = keeper.SavePackages(ctx, c.task, c.container)
	}
	return now, err
}

// hasPackages says whether the packages of a checkpoint can be brought back, and gives notice if they cannot.
func (c *checkpointer) hasPackages(ctx context.Context, r checkpoint.Record) (bool, error) {
	keeper, ok := c.backend.(PackageKeeper)
	switch {
	case r.Packages.Image == "":
		return false, nil
	case !ok:
		c.notice("the %s backend cannot keep installed packages, so only the files and the shell's state are restored", c.settings.Backend)
		return false, nil
	}
	kept, err := keeper.HasPackages(ctx, r.Packages.Image)
	if err == nil && !kept {
		c.notice("the checkpoint's image is gone (it was pruned, or is on another engine), so its installed packages are not restored; its files are")
	}
	return kept, err
}

// restorePackages replaces the container, unless compare is set and finds it as it was at the checkpoint.
func (c *checkpointer) restorePackages(ctx context.Context, want checkpoint.Packages, compare bool) error {
	if compare {
		if now, err := c.packagesNow(ctx); err != nil || now.Image == want.Image || now.Fingerprint == want.Fingerprint {
			return err
		}
		c.notice("the container was replaced to bring back the installed packages, so its processes and /tmp are gone")
	}
	if err := c.replaceSandbox(ctx, want.Image); err != nil {
		return err
	}
	c.sweep = true // The old container may have been the last to use its image.
	now, err := c.packagesNow(ctx)
	if now.Image = want.Image; err == nil {
		_ = c.store.SetRestoredPackages(now) // Without it, the next checkpoint makes an image of its own.
	}
	return err
}

func (c *checkpointer) replaceSandbox(ctx context.Context, image string) error {
	t, err := c.pool.enter(c.task)
	if err != nil {
		return err
	}
	defer c.pool.leave(t, c.settings)
	if err := t.lock(ctx); err != nil {
		return err
	}
	defer t.unlock()
	const message = "the sandbox was replaced by one with a checkpoint's packages"
	t.disconnect(Errorf(CodeFailed, message))
	if err := c.backend.(PackageKeeper).RestorePackages(ctx, c.settings, c.task, image); err != nil {
		return coded(err)
	}
	c.pool.emit(Event{Kind: EventReplaced, Task: t.name, ContainerID: t.container, Message: message})
	t.container = ""
	t.takeNotices()
	return nil
}

// sweepPackages removes the profile's images that no checkpoint needs. What it leaves, a later sweep takes.
func (p *Pool) sweepPackages(ctx context.Context, s settings.Settings, backend Backend) {
	keeper, ok := backend.(PackageKeeper)
	if !ok || !checkpoint.Used(s.Home()) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	err := keeper.SweepPackages(ctx, func() (func(key, task string) bool, error) {
		needed, busy, err := checkpoint.Images(s.Home())
		return func(key, task string) bool { return needed[key] || busy[task] }, err
	})
	if err != nil && ctx.Err() == nil && CodeOf(err) != CodeNoEngine {
		p.emit(Event{Kind: EventWarning, Message: "cannot remove the images of deleted checkpoints: " + err.Error()})
	}
}
