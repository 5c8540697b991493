package docker

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

var (
	_ sandbox.Stopper = (*Backend)(nil)
	_ sandbox.Sleeper = (*Backend)(nil)
)

// sleepFile exists while a container is stopped on purpose, and so is not abandoned. A label cannot be added later.
func (b *Backend) sleepFile(id string) string {
	return filepath.Join(b.opts.Home, paths.ServerFolder, "sleeping", short(id))
}

func (b *Backend) sleeps(id, state string) bool {
	return state == container.StateExited && exists(b.sleepFile(id))
}

func (b *Backend) markSleeping(id string) error {
	dir := filepath.Dir(b.sleepFile(id))
	if err := safefile.MakeDirs(filepath.Dir(dir), dir); err != nil {
		return err
	}
	return safefile.Write(b.sleepFile(id), nil, 0o600)
}

// clearSleeping reports whether there was a mark.
func (b *Backend) clearSleeping(id string) bool { return safefile.Remove(b.sleepFile(id)) == nil }

// Stop implements sandbox.Stopper. A halt must not depend on the disk, so it stops a container that it cannot mark.
func (b *Backend) Stop(ctx context.Context, _ settings.Settings, box sandbox.Sandbox) error {
	return b.withContainer(ctx, box, func(found *container.InspectResponse) error {
		unmarked := failed("keep the stopped sandbox from being reaped later", b.markSleeping(found.ID))
		return errors.Join(b.stop(ctx, found), unmarked)
	})
}

// Sleep implements sandbox.Sleeper.
func (b *Backend) Sleep(ctx context.Context, _ settings.Settings, box sandbox.Sandbox) (slept bool, err error) {
	err = b.withContainer(ctx, box, func(found *container.InspectResponse) error {
		_, workspaceInMemory := found.HostConfig.Tmpfs[settings.Workspace]
		_, homeInMemory := found.HostConfig.Tmpfs["/root"]
		if workspaceInMemory || homeInMemory || found.State.Status != container.StateRunning {
			return nil
		}
		if err := b.markSleeping(found.ID); err != nil {
			return failed("put the sandbox to sleep", err)
		}
		err := b.stop(ctx, found)
		slept = err == nil
		return err
	})
	return slept, err
}

// withContainer calls change with the task's lock held, unless the container has gone.
func (b *Backend) withContainer(ctx context.Context, box sandbox.Sandbox, change func(*container.InspectResponse) error) error {
	unlock, err := b.lockTask(ctx, box.Task)
	if err != nil {
		return err
	}
	defer unlock()
	found, err := b.inspect(ctx, box.ContainerID)
	if err == nil {
		err = change(&found)
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

func (b *Backend) stop(ctx context.Context, found *container.InspectResponse) error {
	if found.State.Paused {
		if err := b.resume(ctx, found.ID); err != nil {
			return err
		}
	}
	return failed("stop the sandbox", b.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
		return api.ContainerStop(ctx, found.ID, container.StopOptions{Timeout: new(2)})
	}))
}
