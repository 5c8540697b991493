package docker

import (
	"context"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
)

// keepingStep is what takes the place of next for a purpose that keeps the container.
func (c *connection) keepingStep(found *container.InspectResponse, next step) step {
	switch {
	case found == nil, found.State.Status == container.StateDead, found.State.Status == container.StateRemoving:
		return next
	case found.State.Status == container.StateRunning:
		return stepAttach
	case found.State.Status == container.StatePaused:
		return stepResume
	case c.Purpose.Makes():
		return stepStart
	}
	return next
}

// checkPurpose refuses a step that goes further than the request's purpose allows.
func (c *connection) checkPurpose(ctx context.Context, found *container.InspectResponse, next step) error {
	switch {
	case c.Purpose == sandbox.ForWatch && next == stepResume:
		return sandbox.Errorf(sandbox.CodeFailed, "the sandbox of the task %q is paused", c.Task)
	case c.Purpose == sandbox.ForWatch && next != stepAttach, !c.Purpose.Makes() && next >= stepReplace:
		return sandbox.Errorf(sandbox.CodeNoSandbox, "the task %q has no sandbox", c.Task)
	case found != nil || !c.NeedsKnownTask() || exists(spec.TaskFolder(c.settings, c.Task)):
		return nil
	}
	if kept, err := c.hasVolumes(ctx); err != nil || kept {
		return err
	}
	return sandbox.ErrUnknownTask(c.Task)
}

// hasVolumes says whether a remote engine holds folders of the task.
func (c *connection) hasVolumes(ctx context.Context) (bool, error) {
	if len(c.spec.VolumeTargets) == 0 {
		return false, nil
	}
	labels := c.spec.Identity.Shared().Labels()
	found, err := call(ctx, c.engine, queryTimeout, func(ctx context.Context, api *client.Client) (volume.ListResponse, error) {
		return api.VolumeList(ctx, volume.ListOptions{Filters: labelFilter(labels)})
	})
	return slices.ContainsFunc(found.Volumes, func(v *volume.Volume) bool { return carries(v.Labels, labels) }), failed("list volumes", err)
}

// fitsAsItIs says whether a command would change nothing about the container.
func (c *connection) fitsAsItIs(found *container.InspectResponse) bool {
	return c.spec.Matches(found.Config.Labels, found.HostConfig) && !c.foldersMoved(found.ID) && !c.mayBePending(found)
}
