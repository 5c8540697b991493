package docker

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/settings"
)

// Engine implements driver.Driver. Two certificates may get different answers from one address.
func (b *Backend) Engine(settings.Settings) string {
	return b.engine.host() + " " + b.variable("DOCKER_CERT_PATH")
}

// survey is what an engine has said that holds for every profile on it.
type survey struct {
	location *location
	engine   spec.Engine
	all      []container.Summary
}

// surveyed returns the survey, asking the engine the first time.
func (b *Backend) surveyed(ctx context.Context) (*survey, error) {
	if known := b.survey.Load(); known != nil {
		return known, nil
	}
	var err error
	v := new(survey)
	if v.location, err = b.locate(ctx); err != nil {
		return nil, err
	}
	if v.engine, err = b.platform(ctx); err != nil {
		return nil, err
	}
	if v.all, err = b.list(ctx, map[string]string{spec.LabelAgent: "1"}); err != nil {
		return nil, err
	}
	b.survey.Store(v)
	return v, nil
}

// Diagnose implements driver.Driver.
func (b *Backend) Diagnose(ctx context.Context, s settings.Settings) (driver.Diagnosis, error) {
	b.survey.Store(nil)
	v, err := b.surveyed(ctx)
	if err != nil {
		return driver.Diagnosis{}, err
	}
	d, err := b.diagnoseFrom(ctx, v, s)
	for _, box := range describeAll(v.all, v.location) {
		if box.Foreign {
			d.Foreign = append(d.Foreign, box)
		} else {
			d.Own = append(d.Own, box)
		}
	}
	return d, err
}

// DiagnoseOther implements driver.SharedEngine.
func (b *Backend) DiagnoseOther(ctx context.Context, profile driver.Profile, s settings.Settings) (driver.Diagnosis, error) {
	v, err := b.surveyed(ctx)
	if err != nil {
		return driver.Diagnosis{}, err
	}
	p := *v.location
	if p.home, _, err = hostpath.Resolve(profile.Home); err != nil {
		return driver.Diagnosis{}, err
	}
	// It makes nothing and borrows the client, so it is not closed.
	other := New(Options{Volume: profile.Volume, Profile: profile.Name, Home: profile.Home, Sandboxd: b.opts.Sandboxd})
	other.engine, other.location = b.engine, &p
	return other.diagnoseFrom(ctx, v, s)
}

func (b *Backend) diagnoseFrom(ctx context.Context, v *survey, s settings.Settings) (driver.Diagnosis, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return driver.Diagnosis{}, err
	}
	d := driver.Diagnosis{Host: strings.TrimPrefix(p.host, "unix://"), Platform: v.engine.String(), Advice: adviceOn(v.engine, p.setup), Strays: strays(v.all, p, s)}
	if sp, err := b.plan(ctx, s, sandbox.DefaultTask); err != nil {
		d.SettingsErr = err
	} else {
		sp.On(v.engine)
		d.Advice = append(d.Advice, sp.Advice()...)
		for _, key := range sp.Lacking(v.engine.Abilities) {
			d.Unsupported = append(d.Unsupported, unsupported(v.engine, key))
		}
	}
	labels := b.profileLabels(p)
	own := slices.DeleteFunc(slices.Clone(v.all), func(c container.Summary) bool { return !carries(c.Labels, labels) })
	d.Abandoned, err = b.reapAmong(ctx, own, p, s, sandbox.ReapOptions{DryRun: true})
	return d, err
}

// strays finds the agent's own containers whose workspace has the path that it has in this
// container, where that is another folder on the host.
func strays(all []container.Summary, p *location, s settings.Settings) (found []driver.Stray) {
	for _, c := range all {
		for _, m := range c.Mounts {
			there, _ := p.paths.OnEngine(m.Source)
			taskFolder := filepath.Dir(m.Source)
			if c.Labels[spec.LabelInstall] != "" || m.Destination != settings.Workspace || filepath.Dir(taskFolder) != spec.TasksFolder(s) || there == m.Source {
				continue
			}
			box := describe(c, p)
			if box.Task = filepath.Base(taskFolder); box.Task == s.AgentTaskName() {
				box.Task = sandbox.DefaultTask
			}
			found = append(found, driver.Stray{Sandbox: box, Workspace: m.Source})
		}
	}
	return found
}

func unsupported(engine spec.Engine, key string) driver.Limit {
	limit := driver.Limit{Key: key, Needs: "the cgroup controller for it", Common: key == "container_disk"}
	switch {
	case limit.Common && engine.ContainerdStore:
		limit.Needs = "a classic storage driver with quotas (overlay2 on XFS with pquota, btrfs or ZFS), because the containerd image store ignores the size"
	case limit.Common:
		limit.Needs = "its storage on btrfs, on ZFS, or on XFS with pquota"
	case engine.Rootless && engine.CgroupV2:
		limit.Needs = "systemd to delegate the controller to its user (Delegate=cpu memory pids, in a drop-in for user@.service)"
	case engine.Rootless:
		limit.Needs = "cgroup v2 and systemd, because it is rootless"
	}
	return limit
}
