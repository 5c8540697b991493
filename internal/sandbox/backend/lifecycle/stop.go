package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
)

// Stop implements sandbox.Stopper.
func (b *Backend) Stop(ctx context.Context, s settings.Settings, target sandbox.Sandbox) error {
	// A host that the profile has left counts too, once it has listed the sandbox.
	var stopErr error
	err := b.onEachHost(s, nil, func(host Host) error {
		unlock, err := b.lockTask(ctx, host, target.Task)
		if err != nil {
			return err
		}
		defer unlock()
		boxes, err := host.List(ctx, false)
		if at := slices.IndexFunc(boxes, func(box Box) bool { return box.ContainerID == target.ContainerID }); at >= 0 {
			boxes[at].Sleeping = true
			stopErr = host.Stop(ctx, boxes[at])
		}
		return err
	})
	return cmp.Or(stopErr, err)
}
