package docker

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
)

// Status describes a task's sandbox, and how it differs from the settings. It changes nothing.
func (b *Backend) Status(ctx context.Context, s settings.Settings, task string) (sandbox.Status, error) {
	sp, err := b.plan(ctx, s, task)
	if err != nil {
		return sandbox.Status{}, err
	}
	engine, err := b.platform(ctx)
	if err != nil {
		return sandbox.Status{}, err
	}
	sp.On(engine)
	abilities := engine.Abilities
	found, err := b.find(ctx, sp.Identity)
	if err != nil {
		return sandbox.Status{}, err
	}
	status := sandbox.Status{
		Sandbox: sandbox.Sandbox{State: sandbox.StateAbsent, Image: s.Image, Task: task, Profile: b.opts.Profile},
		Backend: name, Workspace: sp.Workspace, MissingEnv: s.MissingSkillEnv(),
	}
	if found != nil {
		status.ContainerID, status.Name = found.ID, strings.TrimPrefix(found.Name, "/")
		status.State, status.Image = found.State.Status, found.Config.Image
		status.Transport = transportOf(sp.SocketMountOf(found), found.State.Status)
		status.Sleeping = b.sleeps(found.ID, found.State.Status)
		status.CreatedAt, _ = time.Parse(time.RFC3339Nano, found.Created) // left out if unknown
		if disk := found.Config.Labels[spec.LabelDisk]; disk != "0" && found.HostConfig.StorageOpt["size"] == "" {
			abilities.Disk = false
		}
		status.ReplacePending = !sp.Matches(found.Config.Labels, found.HostConfig)
		status.Notices = b.differences(ctx, sp, found, abilities)
	}
	status.Notices = slices.Concat(status.Notices, sp.Warnings, sp.EngineWarnings(), spec.LackingNotice(sp.Lacking(abilities)))
	return status, nil
}

func (b *Backend) differences(ctx context.Context, sp *spec.Spec, found *container.InspectResponse, abilities spec.Abilities) []string {
	labels := found.Config.Labels
	if !sp.Matches(labels, found.HostConfig) {
		return []string{"the settings have changed; the next command replaces the sandbox"}
	}
	pending := sp.Pending(labels, found.HostConfig, abilities)
	sameName := labels[spec.LabelImage] == naming.Hash(sp.Image)
	if now, err := b.inspectImage(ctx, sp.Image); sameName && err == nil && !isCheckpointImage(found.Config.Image) && now.ID != found.Image {
		pending = append(pending, "the image tagged "+sp.Image)
	}
	return append(b.standInNotice(sp.Identity, sameName && labels[spec.LabelStandIn] != ""), pendingNotice(sp.Identity, pending)...)
}

func hermesFor(profile string) string {
	if profile == "default" {
		return "hermes"
	}
	return "hermes -p " + profile
}

// resetCommand is what to type to reset this very sandbox.
func resetCommand(id spec.Identity) string {
	command := hermesFor(id.Profile) + " sandbox reset"
	if id.Task != sandbox.DefaultTask {
		command += " --task " + naming.Clean(id.Task)
	}
	return "`" + command + "`"
}

func pendingNotice(id spec.Identity, what []string) []string {
	if len(what) == 0 {
		return nil
	}
	return []string{"changed, but not yet applied to the sandbox: " + strings.Join(what, ", ") + "; " + resetCommand(id) + " would apply it"}
}

// List returns the profile's sandboxes or, with all, every sandbox on the engine.
func (b *Backend) List(ctx context.Context, _ settings.Settings, all bool) ([]sandbox.Sandbox, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return nil, err
	}
	labels := b.profileLabels(p)
	if all {
		labels = map[string]string{spec.LabelAgent: "1"}
	}
	found, err := b.list(ctx, labels)
	if err != nil {
		return nil, err
	}
	list := describeAll(found, p)
	for i, box := range list {
		list[i].Sleeping = b.sleeps(box.ContainerID, box.State)
	}
	return list, nil
}

func describeAll(found []container.Summary, p *location) []sandbox.Sandbox {
	list := make([]sandbox.Sandbox, len(found))
	for i, c := range found {
		list[i] = describe(c, p)
	}
	slices.SortFunc(list, func(x, y sandbox.Sandbox) int {
		return cmp.Or(cmp.Compare(x.Profile, y.Profile), cmp.Compare(x.Task, y.Task), cmp.Compare(x.Name, y.Name))
	})
	return list
}
