package docker

import (
	"context"
	"strings"

	"hermes-supervisor/internal/sandbox"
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
	all, err := b.List(ctx, s, true)
	if err != nil {
		return d, err
	}
	for _, box := range all {
		if box.Foreign {
			d.Foreign = append(d.Foreign, box)
		} else {
			d.Own = append(d.Own, box)
		}
	}
	d.Abandoned, err = b.Reap(ctx, s, sandbox.ReapOptions{DryRun: true})
	return d, err
}

func unsupported(key string) driver.Limit {
	if key == "container_disk" {
		return driver.Limit{Key: key, Needs: "its storage on btrfs, on ZFS, or on XFS with pquota", Common: true}
	}
	return driver.Limit{Key: key, Needs: "the cgroup controller for it (on rootless Docker, cgroup v2 with delegation)"}
}
