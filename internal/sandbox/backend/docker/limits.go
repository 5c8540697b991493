package docker

import (
	"context"
	"math"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
)

// limits asks the engine, once, which limits it can apply.
func (b *Backend) limits(ctx context.Context) (spec.Abilities, error) {
	b.mu.Lock()
	known := b.abilities
	b.mu.Unlock()
	if known != nil {
		return *known, nil
	}
	info, err := call(ctx, b.engine, changeTimeout, func(ctx context.Context, c *client.Client) (system.Info, error) { return c.Info(ctx) })
	if err != nil {
		return spec.Abilities{}, failed("ask the Docker engine what it supports", err)
	}
	return b.setAbilities(abilitiesOf(info)), nil
}

func (b *Backend) setAbilities(abilities spec.Abilities) spec.Abilities {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.abilities = &abilities
	return abilities
}

// abilitiesOf takes a disk quota to work wherever it might; only a create can tell for sure.
func abilitiesOf(info system.Info) spec.Abilities {
	onXFS := slices.Contains(info.DriverStatus, [2]string{"Backing Filesystem", "xfs"})
	return spec.Abilities{
		CPUs: info.NCPU, CPU: info.CPUCfsQuota, Memory: info.MemoryLimit, Swap: info.SwapLimit, Pids: info.PidsLimit,
		Disk: onXFS || slices.Contains([]string{"btrfs", "zfs", "devicemapper"}, info.Driver),
	}
}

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

// update applies changed limits in place. What the engine refuses waits for a reset.
func (c *connection) update(ctx context.Context, found *container.InspectResponse) error {
	host := found.HostConfig
	if !c.mayBePending(found) {
		return nil // The usual case, which spares a slow question to the engine.
	}
	abilities, err := c.limits(ctx)
	if err != nil {
		return err
	}
	updates := c.spec.Updates(host.Resources, abilities)
	for _, u := range updates {
		if u.Resources == nil {
			continue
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
	for _, notice := range pendingNotice(c.spec.Identity, c.spec.Pending(found.Config.Labels, host, abilities)) {
		// A standing condition is not worth repeating with every reconnection.
		if c.updateTask(c.Task, func(m *taskState) { m.warned = found.ID + notice }).warned != found.ID+notice {
			c.report(sandbox.EventWarning, found.ID, notice)
		}
	}
	return nil
}
