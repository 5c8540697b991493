package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
)

// removeWhere removes the chosen ones of the profile's sandboxes on a host. One that fails stops no other.
func removeWhere(ctx context.Context, host Host, chosen func(Box) bool) error {
	boxes, err := host.List(ctx, false)
	for _, box := range boxes {
		if chosen(box) && sandbox.CodeOf(err) != sandbox.CodeNoEngine {
			err = errors.Join(host.Remove(ctx, box), err)
		}
	}
	return err
}

// Reset implements sandbox.Backend. A purge also ends the sandboxes of other processes that use the files,
// and leaves the files on a host that the profile has left.
func (b *Backend) Reset(ctx context.Context, s settings.Settings, task string, purge bool) error {
	return b.onEachHost(s, nil, func(host Host) error {
		unlock, err := b.lockTask(ctx, host, task)
		if err != nil {
			return err
		}
		defer unlock()
		err = removeWhere(ctx, host, func(box Box) bool { return isOf(box, task) && (purge || box.Process == "" || box.Process == b.process) })
		if err != nil || !purge || !b.hosts.Fits(host, s) {
			return err
		}
		return host.Purge(ctx, s, task)
	})
}

// RemoveProfile implements driver.Driver. A sandbox left behind would serve the next profile of this name, so
// only a host that the profile has left, or has never had one on, may be out of reach.
func (b *Backend) RemoveProfile(ctx context.Context, s settings.Settings, removal driver.Removal) error {
	if !b.idFile.Exists() {
		return nil
	}
	var left error
	err := b.onEachHost(s, func(err error) { left = errors.Join(left, err) }, func(host Host) error {
		if err := removeWhere(ctx, host, func(Box) bool { return true }); err != nil || !removal.Purge {
			return err
		}
		return host.Purge(ctx, s, "")
	})
	switch {
	case removal.Warn == nil || s.Partial() && !b.Unused():
		return errors.Join(err, left)
	case b.Unused():
		return nil
	case left != nil:
		removal.Warn(fmt.Sprintf("sandboxes of %s may stay on the %s backend: %v", b.profile.Name, b.name, left))
	}
	return err
}

func (b *Backend) isAbandoned(box Box, s settings.Settings, opts sandbox.ReapOptions) bool {
	age := s.ReapAge()
	if opts.OlderThan != nil {
		age = *opts.OlderThan
	}
	switch {
	case box.Process != "" && box.Process != b.process && b.idFile.IsDead(box.Process):
		return true
	case box.State == sandbox.StateRunning, box.Sleeping, box.Process == "" && box.Task == sandbox.DefaultTask && !opts.All:
		return false
	}
	return time.Since(box.Stopped) >= age
}

// Reap implements sandbox.Backend.
func (b *Backend) Reap(ctx context.Context, s settings.Settings, opts sandbox.ReapOptions) (reaped []sandbox.Sandbox, err error) {
	err = b.onEachHost(s, nil, func(host Host) error {
		boxes, err := host.List(ctx, false)
		for _, box := range boxes {
			if !b.isAbandoned(box, s, opts) || sandbox.CodeOf(err) == sandbox.CodeNoEngine {
				continue
			}
			taken, failure := b.reapOne(ctx, host, box, s, opts)
			if err = errors.Join(failure, err); taken {
				reaped = append(reaped, box.Sandbox)
			}
		}
		return err
	})
	return reaped, err
}

// reapOne looks again under the task's lock, since a command may be starting the sandbox.
func (b *Backend) reapOne(ctx context.Context, host Host, box Box, s settings.Settings, opts sandbox.ReapOptions) (bool, error) {
	try, unlock := b.idFile.TaskLock(b.profile.Name, box.Task)
	defer unlock()
	if !try() {
		return false, nil
	}
	boxes, err := host.List(ctx, false)
	if !slices.ContainsFunc(boxes, func(now Box) bool { return now.ContainerID == box.ContainerID && b.isAbandoned(now, s, opts) }) {
		return false, err
	}
	if !opts.DryRun {
		err = host.Remove(ctx, box)
	}
	return err == nil, err
}

// Close implements sandbox.Backend.
func (b *Backend) Close(ctx context.Context) (err error) {
	b.mu.Lock()
	alive, hosts := b.alive, b.unsharedOn
	b.alive, b.unsharedOn = nil, nil
	b.mu.Unlock()
	defer alive.Close()
	for _, host := range hosts {
		err = errors.Join(err, removeWhere(ctx, host, func(box Box) bool { return box.Process == b.process }))
	}
	return err
}
