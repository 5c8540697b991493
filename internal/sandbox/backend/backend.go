// Package backend is the registry of sandbox backends. The rest of the product reaches a backend
// only through it. Package driver says what a backend implements.
package backend

import (
	"os"
	"path/filepath"
	"slices"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/backend/apptainer"
	"hermes-supervisor/internal/sandbox/backend/docker"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/kubernetes"
	"hermes-supervisor/internal/sandbox/backend/local"
	"hermes-supervisor/internal/sandbox/backend/ssh"
	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/sandbox/secrets"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
)

// Kinds lists the backends. A new one is added here, and nowhere else.
func Kinds() []driver.Kind {
	return []driver.Kind{docker.Kind(), kubernetes.Kind(), ssh.Kind(), apptainer.Kind(), local.Kind()}
}

// Find returns the backend that has this name.
func Find(name string) (driver.Kind, bool) {
	kinds := Kinds()
	if at := slices.IndexFunc(kinds, func(kind driver.Kind) bool { return kind.Name == name }); at >= 0 {
		return kinds[at], true
	}
	return driver.Kind{}, false
}

// Profile says whose sandboxes are meant.
type Profile = driver.Profile

// New returns a profile's driver for one backend. It must be closed.
func New(kind driver.Kind, profile Profile) driver.Driver {
	self, _ := os.Executable() // Without it the path is relative, and the error names that.
	return kind.New(profile, filepath.Join(filepath.Dir(self), "sandboxd"))
}

// Options are what differs between a gateway and a single command.
type Options struct {
	Hooks sandbox.Hooks
	// Audit gets a record of all that is done, and is closed with the sandboxes. It is nil only where nothing is changed.
	Audit *audit.Log
	// Resident is for a gateway: it reaps at once, and from then on every ten minutes.
	Resident bool
	// Paused reports whether the profile is paused. It is nil only where no sandbox is started.
	Paused func() bool
}

// Open returns a profile's sandboxes, which must be closed. What is wrong with the settings or
// the engine shows in each call, and in Health.
func Open(profile Profile, options Options) sandbox.Service {
	backends := map[string]sandbox.Backend{}
	for _, kind := range Kinds() {
		backends[kind.Name] = New(kind, profile)
	}
	load := func() (settings.Settings, error) {
		s, err := settings.Load(profile.Home)
		if err != nil {
			return s, err
		}
		s.Remember()
		return s, CheckUse(s)
	}
	checkUnpaused := func() error {
		if options.Paused != nil && options.Paused() {
			return sandbox.ErrPaused(profile.Name)
		}
		return nil
	}
	pool := sandbox.NewPool(sandbox.Config{
		LinkDir:  sandbox.LinkDir(paths.Links(profile.Home)),
		Settings: load, Backends: backends, Hooks: options.Hooks, Resident: options.Resident,
		JobDir: filepath.Join(profile.Home, paths.ServerFolder, "jobs"), Audit: options.Audit,
		Intercept: secrets.Intercept, CheckUnpaused: checkUnpaused,
	})
	return ops.Audited(ops.Pausable(pool, checkUnpaused), options.Audit)
}
