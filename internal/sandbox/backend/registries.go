package backend

import (
	"context"

	"hermes-supervisor/internal/sandbox/backend/docker"
	"hermes-supervisor/internal/sandbox/backend/driver"
)

// WithRegistries passes a profile's logins to use. They are kept in Docker's format, and checked by
// the profile's Docker engine, whichever backend its settings name.
func WithRegistries(ctx context.Context, profile Profile, use func(driver.Registries) error) error {
	b := docker.New(docker.Options{Volume: profile.Volume, Profile: profile.Name, Home: profile.Home})
	defer b.Close(ctx)
	return use(b)
}
