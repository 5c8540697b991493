// Package sandboxtest gives tests a real sandbox.Pool that needs no Docker: the local backend,
// with a sandboxd that is built for the run.
package sandboxtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/local"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
)

var sandboxd string

// Main builds sandboxd and runs the tests. Call it from TestMain. Under -race sandboxd is built
// with the detector too, and a race in it fails the run.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "sandboxd")
	if err == nil {
		defer os.RemoveAll(dir)
		sandboxd, err = build(dir)
	}
	if err == nil {
		err = os.Setenv("HERMES_ALLOW_LOCAL_BACKEND", "1")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build sandboxd:", err)
		return 1
	}
	code := m.Run()
	if races := raceReports(dir); races != "" {
		fmt.Fprint(os.Stderr, "sandboxd has a data race:\n", races)
		return 1
	}
	return code
}

// Sandboxd is the path of the program that Main built.
func Sandboxd() string { return sandboxd }

// Profile is a profile's folder whose tasks are ended with the test.
type Profile struct {
	Home string
	// RunDir has a folder for each task, with sandboxd's state in it.
	RunDir string
}

// NewProfile makes a profile that uses the local backend.
func NewProfile(t testing.TB) Profile {
	t.Helper()
	p := Profile{Home: t.TempDir(), RunDir: t.TempDir()}
	p.Configure(t, "")
	t.Cleanup(func() {
		if err := p.Backend().StopAll(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return p
}

// Configure sets the profile's sandbox settings, given as the inside of a YAML flow mapping.
func (p Profile) Configure(t testing.TB, terminal string) {
	t.Helper()
	p.Write(t, "config.yaml", "terminal: {backend: local, "+terminal+"}\n")
}

// Write replaces a file of the profile.
func (p Profile) Write(t testing.TB, name, text string) {
	t.Helper()
	path := filepath.Join(p.Home, name)
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
}

// Workspace is the default task's workspace.
func (p Profile) Workspace() string {
	return filepath.Join(p.Home, "sandboxes", local.Name, sandbox.DefaultTask, "workspace")
}

// Backend returns a new backend for the profile.
func (p Profile) Backend() *local.Backend { return p.BackendWith(sandboxd) }

// BackendWith returns a new backend that runs another build of sandboxd.
func (p Profile) BackendWith(program string) *local.Backend {
	return local.New(local.Options{Profile: "test", RunDir: p.RunDir, Sandboxd: program})
}

// Open returns a pool over backend, as a new gateway would have. It is closed with the test.
func (p Profile) Open(t testing.TB, backend sandbox.Backend, hooks sandbox.Hooks) *sandbox.Pool {
	t.Helper()
	pool := sandbox.NewPool(sandbox.Config{
		Settings: func() (settings.Settings, error) { return settings.Load(p.Home) },
		Backends: map[string]sandbox.Backend{local.Name: backend},
		Hooks:    hooks,
		LinkDir:  sandbox.LinkDir(paths.Links(p.Home)),
	})
	t.Cleanup(func() {
		if err := pool.Close(); err != nil {
			t.Error(err)
		}
	})
	return pool
}
