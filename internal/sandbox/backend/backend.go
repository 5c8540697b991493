// Package backend joins a profile to its sandboxes: its settings, and the backends that they
// can choose.
package backend

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker"
	"hermes-supervisor/internal/sandbox/backend/local"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
)

// Options are what differs between a gateway and a single command.
type Options struct {
	Hooks sandbox.Hooks
	// Resident is for a gateway: it reaps at once, and from then on every ten minutes.
	Resident bool
}

// Open returns a profile's sandboxes, which must be closed. What is wrong with the settings or
// the engine shows in each call, and in Health.
func Open(volume profiles.Volume, profile profiles.Profile, options Options) *sandbox.Pool {
	return sandbox.NewPool(sandbox.Config{
		Settings: func() (settings.Settings, error) { return settings.Load(profile.Home) },
		Backends: map[string]sandbox.Backend{
			settings.Docker: docker.New(docker.Options{Volume: string(volume), Profile: profile.Name, Home: profile.Home, Sandboxd: sandboxd()}),
			settings.Local:  Local(profile),
		},
		Hooks: options.Hooks, Resident: options.Resident,
	})
}

// CheckPath refuses a path on this side that leads through a link which a sandbox may have made.
func CheckPath(volume profiles.Volume, profile profiles.Profile, path string) error {
	s, err := settings.Load(profile.Home)
	if err != nil {
		return err
	}
	return docker.CheckLinks(string(volume), s, path)
}

// Local returns a profile's local backend.
func Local(profile profiles.Profile) *local.Backend {
	// Sockets do not work on every kind of volume, so they go in the run folder. Where no supervisor
	// has made one, they go beside the task's files.
	dir := paths.FindRunDir().Local()
	if _, err := os.Stat(dir); err != nil {
		dir = filepath.Join(profile.Home, "sandboxes")
	}
	home := sha256.Sum256([]byte(profile.Home))
	return local.New(local.Options{Profile: profile.Name, RunDir: filepath.Join(dir, fmt.Sprintf(".local-%x", home[:6])), Sandboxd: sandboxd()})
}

// sandboxd returns the path of that program, which is installed beside this one.
func sandboxd() string {
	self, _ := os.Executable() // Without it the path is relative, and the error names that.
	return filepath.Join(filepath.Dir(self), "sandboxd")
}
