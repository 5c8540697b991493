package docker

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
)

func labelFilter(labels map[string]string) filters.Args {
	args := filters.NewArgs()
	for name, value := range labels {
		args.Add("label", name+"="+value)
	}
	return args
}

// carries checks the engine's filtering again, since what is listed may be removed.
func carries(have, want map[string]string) bool {
	for name, value := range want {
		if have[name] != value {
			return false
		}
	}
	return true
}

// listContainers settles the API version first: ContainerList reads it while another call may be setting it.
func listContainers(ctx context.Context, c *client.Client, options container.ListOptions) ([]container.Summary, error) {
	if err := c.NewVersionError(ctx, oldestAPI, "a sandbox"); err != nil {
		return nil, err
	}
	return c.ContainerList(ctx, options)
}

// list returns the containers, in any state, that have all of these labels.
func (b *Backend) list(ctx context.Context, labels map[string]string) ([]container.Summary, error) {
	found, err := call(ctx, b.engine, queryTimeout, func(ctx context.Context, c *client.Client) ([]container.Summary, error) {
		return listContainers(ctx, c, container.ListOptions{All: true, Filters: labelFilter(labels)})
	})
	return slices.DeleteFunc(found, func(c container.Summary) bool { return !carries(c.Labels, labels) }), failed("list containers", err)
}

func (b *Backend) profileLabels(p *location) map[string]string {
	labels := spec.Identity{Install: p.install, Profile: b.opts.Profile}.Labels()
	delete(labels, spec.LabelTask)
	return labels
}

// candidates lists the task's containers that are shared or this process's, the best first.
func (b *Backend) candidates(ctx context.Context, id spec.Identity) ([]container.Summary, error) {
	found, err := b.list(ctx, id.Shared().Labels())
	found = slices.DeleteFunc(found, func(c container.Summary) bool {
		owner := c.Labels[spec.LabelProcess]
		return owner != "" && owner != b.process
	})
	rank := func(c container.Summary) int {
		return slices.Index([]string{container.StateCreated, container.StateExited, container.StatePaused, container.StateRunning}, c.State)
	}
	slices.SortFunc(found, func(x, y container.Summary) int {
		return cmp.Or(rank(y)-rank(x), cmp.Compare(y.Created, x.Created), strings.Compare(x.ID, y.ID))
	})
	return found, err
}

// find returns the task's container, or nil if the engine says that there is none.
func (b *Backend) find(ctx context.Context, id spec.Identity) (*container.InspectResponse, error) {
	found, err := b.candidates(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, summary := range found {
		if c, err := b.inspect(ctx, summary.ID); err == nil {
			return &c, nil
		} else if !errdefs.IsNotFound(err) {
			return nil, err
		}
	}
	return nil, nil
}

// inspect allows for the engine's waiting on a start or a removal that is under way.
func (b *Backend) inspect(ctx context.Context, id string) (container.InspectResponse, error) {
	return b.inspectWithin(ctx, inspectTimeout, id)
}

func (b *Backend) inspectWithin(ctx context.Context, timeout time.Duration, id string) (container.InspectResponse, error) {
	c, err := call(ctx, b.engine, timeout, func(ctx context.Context, c *client.Client) (container.InspectResponse, error) {
		return c.ContainerInspect(ctx, id)
	})
	if err == nil && (c.ContainerJSONBase == nil || c.State == nil || c.Config == nil || c.HostConfig == nil) {
		err = errdefs.ErrDataLoss.WithMessage("the engine's answer is incomplete")
	}
	return c, failed("inspect a container", err)
}

// remove removes a container and waits until its name is free. Without force, the engine refuses
// one that is running.
func (b *Backend) remove(ctx context.Context, id, name string, force bool) error {
	err := b.engine.do(ctx, changeTimeout, func(ctx context.Context, c *client.Client) error {
		for {
			err := c.ContainerRemove(ctx, id, container.RemoveOptions{Force: force, RemoveVolumes: true})
			if err == nil || errdefs.IsNotFound(err) {
				b.clearSleeping(id)
				b.removeSocketFolder(strings.TrimPrefix(name, "/"))
				// Most sandboxes have no such volume, and one in use is refused.
				_ = c.VolumeRemove(ctx, spec.SandboxdVolume(strings.TrimPrefix(name, "/")), false)
				return nil
			}
			if !force || !errdefs.IsConflict(err) { // With force, a conflict is a removal under way.
				return err
			}
			if err := pause(ctx); err != nil {
				return err
			}
		}
	})
	return failed("remove the container "+short(id), err)
}

// discard removes what a failed or cancelled step has made. If that fails too, the reaper will.
func (b *Backend) discard(ctx context.Context, id, name string) {
	_ = b.remove(context.WithoutCancel(ctx), id, name, true)
}

// removeVolumes removes the labelled volumes that hold sandboxd and, with purge, those that hold
// work. Only the latter must succeed: a proxy in front of a local engine may forbid volumes.
func (b *Backend) removeVolumes(ctx context.Context, p *location, labels map[string]string, purge bool) error {
	err := b.engine.do(ctx, changeTimeout, func(ctx context.Context, c *client.Client) error {
		found, err := c.VolumeList(ctx, volume.ListOptions{Filters: labelFilter(labels)})
		for _, v := range found.Volumes {
			if carries(v.Labels, labels) && (purge || strings.HasSuffix(v.Name, spec.SandboxdVolume(""))) {
				if err := c.VolumeRemove(ctx, v.Name, false); err != nil && !errdefs.IsNotFound(err) {
					return err
				}
			}
		}
		return err
	})
	if !purge || !p.paths.Remote {
		return nil
	}
	return failed("remove a sandbox's volumes", err)
}

func short(id string) string { return id[:min(len(id), 12)] }

func nameOf(c container.Summary) string {
	for _, name := range c.Names {
		if strings.Count(name, "/") <= 1 { // The others are links to it.
			return strings.TrimPrefix(name, "/")
		}
	}
	return ""
}

func describe(c container.Summary, p *location) sandbox.Sandbox {
	return sandbox.Sandbox{
		ContainerID: c.ID, Name: nameOf(c), State: c.State, Image: c.Image, CreatedAt: time.Unix(c.Created, 0).UTC(),
		Task: c.Labels[spec.LabelTask], Profile: c.Labels[spec.LabelProfile], Foreign: c.Labels[spec.LabelInstall] != p.install,
	}
}
