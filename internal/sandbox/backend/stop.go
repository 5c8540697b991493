package backend

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
)

// StopProfile stops a profile's sandboxes on every backend, and keeps their files. A backend that
// the profile has left may be gone for good, so it is no error if that cannot be asked.
func StopProfile(ctx context.Context, profile Profile, s settings.Settings) (err error) {
	for _, kind := range Kinds() {
		d := New(kind, profile)
		if !sandbox.IsUnused(d) {
			boxes, listErr := d.List(ctx, s, false)
			if kind.Name == s.Backend {
				err = errors.Join(err, listErr)
			}
			err = errors.Join(err, stopAll(ctx, d, s, boxes))
		}
		_ = d.Close(ctx) // It made nothing.
	}
	return err
}

func stopAll(ctx context.Context, d driver.Driver, s settings.Settings, boxes []sandbox.Sandbox) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, box := range boxes {
		if !box.Sleeping {
			group.Go(func() error { return d.Stop(ctx, s, box) })
		}
	}
	return group.Wait()
}
