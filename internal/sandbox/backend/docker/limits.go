package docker

import (
	"context"
	"math"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
)

// mayBePending says whether the container would lack a setting on an engine that can apply them all.
func (c *connection) mayBePending(found *container.InspectResponse) bool {
	anything := spec.Abilities{CPUs: math.MaxInt16, CPU: true, Memory: true, Swap: true, Pids: true, Disk: true}
	return len(c.spec.Pending(found.Config.Labels, found.HostConfig, anything)) > 0
}

// lackingForCaller is what the engine cannot apply, less the default disk limit: most engines lack that,
// and the caller of a command can do nothing about it. Status names it.
func (c *connection) lackingForCaller(abilities spec.Abilities) []string {
	return slices.DeleteFunc(c.spec.Lacking(abilities), func(key string) bool {
		return key == "container_disk" && c.settings.Source(key) == settings.SourceDefault
	})
}

// update applies changed limits in place. What the engine refuses waits for a reset, and a memory
// limit that would kill a process waits for the first command after there is room.
func (c *connection) update(ctx context.Context, found *container.InspectResponse) error {
	host := found.HostConfig
	if !c.mayBePending(found) {
		return nil // The usual case, which spares a slow question to the engine.
	}
	engine, err := c.fit(ctx)
	if err != nil {
		return err
	}
	updates := c.spec.Updates(host.Resources, engine.Abilities)
	for _, u := range updates {
		if u.Resources == nil {
			continue
		}
		if engine.CgroupV2 && lowersMemory(host.Memory, u.Resources.Memory) {
			hasRoom, err := c.hasRoomUnder(ctx, found.ID, u.Resources.Memory)
			if err != nil {
				return err
			}
			if c.memoryWaits = !hasRoom; c.memoryWaits {
				continue
			}
		}
		err := c.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
			_, err := api.ContainerUpdate(ctx, found.ID, container.UpdateConfig{Resources: *u.Resources})
			return err
		})
		if unanswered(err) {
			return err
		}
	}
	if len(updates) > 0 {
		now, err := c.inspect(ctx, found.ID)
		if err != nil {
			return err
		}
		host = now.HostConfig
	}
	for _, notice := range pendingNotice(c.spec.Identity, c.spec.Pending(found.Config.Labels, host, engine.Abilities)) {
		if c.memoryWaits {
			notice = "the sandbox uses too much memory for the new terminal.container_memory, which waits until it uses less, so that nothing is killed; " + notice
		}
		// A standing condition is not worth repeating with every reconnection.
		if c.updateTask(c.Task, func(m *taskState) { m.warned = found.ID + notice }).warned != found.ID+notice {
			c.report(sandbox.EventWarning, found.ID, notice)
		}
	}
	return nil
}
