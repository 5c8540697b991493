package backend

import (
	"context"
	"errors"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/checkpoint"
)

// MovePackages gives the images of a profile's checkpoints to another name. With no name it removes them.
// profile has the name that they are under, and the folder that the checkpoints are in now.
func MovePackages(ctx context.Context, profile Profile, name string) (err error) {
	if !checkpoint.Used(profile.Home) {
		return nil
	}
	for _, kind := range Kinds() {
		d := New(kind, profile)
		if images, ok := d.(driver.CheckpointImages); ok && !sandbox.IsUnused(d) {
			err = errors.Join(err, images.MovePackages(ctx, name))
		}
		_ = d.Close(ctx) // It made nothing.
	}
	return err
}
