// Package docker keeps a profile's sandboxes as containers on a Docker engine, or on one that
// speaks its API. It finds, makes, recovers and reaps them; package spec says what they look like.
package docker

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/dotenv"
)

const name = "docker"

// Kind is this backend's entry in the registry.
func Kind() driver.Kind {
	return driver.Kind{
		Name: name, CheckValues: spec.Check, FiltersEgress: true, RunState: name + "/*/" + recordName, RemoveCommand: "docker rm -f",
		New: func(p driver.Profile, sandboxd string) driver.Driver {
			return New(Options{Volume: p.Volume, Profile: p.Name, Home: p.Home, Sandboxd: sandboxd})
		},
	}
}

// Options say whose sandboxes a Backend keeps.
type Options struct {
	Volume  string // the data volume's top folder
	Profile string
	Home    string
	// Sandboxd is the program to copy into each container. By default it lies beside this one.
	Sandboxd string
}

// Backend is the driver.Driver of one profile.
type Backend struct {
	opts   Options
	engine *engine
	// process tells this Backend's unshared containers from those of any other.
	process string
	survey  atomic.Pointer[survey]

	hiddenCache               hiddenCache
	cpuSamples                readings[cpuSample]
	folderCounts, layerCounts diskCounts
	// counting is held from counting the sandboxes until a new one is made.
	counting sync.Mutex

	mu        sync.Mutex
	location  *location
	detected  *spec.Engine
	alive     *os.File // holds the lock that shows this process to be alive
	tasks     map[string]taskState
	downloads map[pullKey]*download
	// pullFailed is when the default image last could not be pulled, and pullFailure why.
	pullFailed  time.Time
	pullFailure error
}

// taskState is what this process has seen of a task's container. Nothing is lost without it.
type taskState struct {
	// made is the container that this process created, until it is started a second time.
	made string
	// startedAt is when the container last started, as far as this process knows.
	startedAt string
	// warned is the standing notice that was given last.
	warned string
	// socketFailed has the next connection made by exec, which also tells why sandboxd does not start.
	socketFailed bool
}

// updateTask changes the state of a task, and returns it as it was.
func (b *Backend) updateTask(task string, change func(*taskState)) taskState {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.tasks[task]
	after := before
	change(&after)
	b.tasks[task] = after
	return before
}

var _ driver.RootFiles = (*Backend)(nil)

// New returns a Backend. It reaches for the engine only when it is used.
func New(opts Options) *Backend {
	b := &Backend{opts: opts, process: naming.Hash(rand.Text()), tasks: map[string]taskState{}, downloads: map[pullKey]*download{}}
	b.engine = &engine{variable: b.variable, check: b.checkVariables, tunnelTo: b.tunnelTo}
	return b
}

// Ping says whether the engine answers, and if not, why not and what to do.
func (b *Backend) Ping(ctx context.Context) error {
	if err := b.engine.recall(); err != nil {
		return err
	}
	return b.engine.ping(ctx)
}

// plan works out a task's sandbox under these settings.
func (b *Backend) plan(ctx context.Context, s settings.Settings, task string) (*spec.Spec, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return nil, err
	}
	sp, err := spec.Plan(s, p.site(s), b.identity(p, s, task))
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeBadSettings, "%w", err)
	}
	if len(sp.VolumeTargets) > 0 && strings.HasPrefix(p.host, "unix://") {
		// With a socket, people expect to find the files in the profile.
		sp.Warnings = append(sp.Warnings, "the Docker engine does not run this container and cannot see its files, so the workspace is "+sp.Workspace)
	}
	return sp, nil
}

func (b *Backend) identity(p *location, s settings.Settings, task string) spec.Identity {
	id := spec.Identity{Install: p.install, Profile: b.opts.Profile, Task: task}
	if !s.PersistAcrossProcesses {
		id.Process = b.process
	}
	return id
}

func (b *Backend) sandboxd() (string, error) {
	if b.opts.Sandboxd != "" {
		return b.opts.Sandboxd, nil
	}
	self, err := os.Executable()
	return filepath.Join(filepath.Dir(self), "sandboxd"), err
}

// variable reads the Docker client's variables as all others are read: the environment, then .env.
func (b *Backend) variable(name string) string {
	if p, err := policy.InForce(); err != nil {
		return "" // checkVariables reports it.
	} else if p != nil {
		return b.rootsVariable(p, name)
	}
	if value := os.Getenv(name); value != "" {
		return value
	}
	values, _ := dotenv.Load(filepath.Join(b.opts.Home, ".env")) // reading the settings reports a broken file
	return values[name]
}

// checkVariables keeps a broken .env from leading to the default engine in place of the one that it names.
func (b *Backend) checkVariables() error {
	if p, err := policy.InForce(); err != nil {
		return sandbox.Errorf(sandbox.CodeNoEngine, "%w", err)
	} else if p != nil {
		return b.checkAuthenticates()
	}
	path := filepath.Join(b.opts.Home, ".env")
	if text, _ := safefile.ReadText(path); os.Getenv("DOCKER_HOST") == "" && bytes.Contains(text, []byte("DOCKER_HOST")) {
		if _, err := dotenv.Load(path); err != nil {
			return sandbox.Errorf(sandbox.CodeNoEngine, "cannot tell which engine DOCKER_HOST names: %w", err)
		}
	}
	for _, name := range []string{"DOCKER_HOST", "DOCKER_CERT_PATH", "DOCKER_CONFIG"} {
		if dotenv.Glued(b.variable(name)) {
			return sandbox.Errorf(sandbox.CodeNoEngine, "cannot use %s: %s", name, dotenv.GluedProblem)
		}
	}
	return nil
}

// Unused implements sandbox.Optional: an install without an id has never reached an engine.
func (b *Backend) Unused() bool { return !b.idFile().Exists() }
