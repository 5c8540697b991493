package docker

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
)

// Engine implements driver.Driver.
func (b *Backend) Engine(settings.Settings) string { return b.engine.host() }

// Diagnose implements driver.Driver.
func (b *Backend) Diagnose(ctx context.Context, s settings.Settings) (driver.Diagnosis, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return driver.Diagnosis{}, err
	}
	d := driver.Diagnosis{Host: strings.TrimPrefix(p.host, "unix://")}
	abilities, err := b.limits(ctx)
	if err != nil {
		return d, err
	}
	if sp, err := b.plan(ctx, s, sandbox.DefaultTask); err != nil {
		d.SettingsErr = err
	} else {
		for _, key := range sp.Lacking(abilities) {
			d.Unsupported = append(d.Unsupported, unsupported(key))
		}
	}
	all, err := b.list(ctx, map[string]string{spec.LabelAgent: "1"})
	if err != nil {
		return d, err
	}
	d.Strays = strays(all, p, s)
	for _, box := range describeAll(all, p) {
		if box.Foreign {
			d.Foreign = append(d.Foreign, box)
		} else {
			d.Own = append(d.Own, box)
		}
	}
	d.Abandoned, err = b.Reap(ctx, s, sandbox.ReapOptions{DryRun: true})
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

func unsupported(key string) driver.Limit {
	if key == "container_disk" {
		return driver.Limit{Key: key, Needs: "its storage on btrfs, on ZFS, or on XFS with pquota", Common: true}
	}
	return driver.Limit{Key: key, Needs: "the cgroup controller for it (on rootless Docker, cgroup v2 with delegation)"}
}
