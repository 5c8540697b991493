package backend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
)

// StopProfile stops a profile's sandboxes on every backend, and keeps their files and packages. A backend that
// the profile has left may be gone for good, so it is no error if that cannot be asked.
func StopProfile(ctx context.Context, profile Profile, s settings.Settings) (err error) {
	for _, kind := range Kinds() {
		d := New(kind, profile)
		if !sandbox.IsUnused(d) {
			boxes, listErr := d.List(ctx, s, false)
			if kind.Name == s.Backend {
				err = errors.Join(err, listErr)
			}
			err = errors.Join(err, stopAll(ctx, kind, d, s, boxes))
		}
		_ = d.Close(ctx) // It made nothing.
	}
	return err
}

func stopAll(ctx context.Context, kind driver.Kind, d driver.Driver, s settings.Settings, boxes []sandbox.Sandbox) error {
	boxes = slices.DeleteFunc(boxes, func(box sandbox.Sandbox) bool { return box.Sleeping })
	stopper, ok := d.(sandbox.Stopper)
	if !ok {
		var failures []error
		for _, box := range boxes {
			if box.State == sandbox.StateRunning {
				failures = append(failures, fmt.Errorf("the %s backend cannot stop a sandbox and keep it, so the processes of task %q run on; "+
					"end them with: hermesctl -p %s sandbox reset --task %[2]q", kind.Name, box.Task, box.Profile))
			}
		}
		return errors.Join(failures...)
	}
	var group errgroup.Group
	group.SetLimit(16)
	for _, box := range boxes {
		group.Go(func() error { return stopper.Stop(ctx, s, box) })
	}
	return group.Wait()
}
