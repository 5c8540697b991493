// Package local is the backend without a sandbox: each task has a sandboxd that runs in this
// container, as this user, with folders of its own.
package local

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/parse"
)

// Name is this backend's value of terminal.backend.
const Name = "local"

// Kind is this backend's entry in the registry.
func Kind() driver.Kind {
	return driver.Kind{
		Name: Name, CheckUse: checkAllowed,
		New: func(p driver.Profile, sandboxd string) driver.Driver {
			return New(Options{Profile: p.Name, RunDir: runDirOf(p), Sandboxd: sandboxd})
		},
	}
}

func checkAllowed(s settings.Settings) error {
	if parse.EnvOn("HERMES_ALLOW_LOCAL_BACKEND") {
		return nil
	}
	return s.Errorf("backend", "local would run commands in this container, with no sandbox; %s, "+
		"or allow it by starting the container with -e HERMES_ALLOW_LOCAL_BACKEND=1", s.HowToSet("backend", settings.DefaultBackend))
}

// runDirOf is in the run folder, because sockets do not work on every kind of volume. Where no
// supervisor has made one, it is beside the tasks' files.
func runDirOf(p driver.Profile) string {
	dir := paths.FindRunDir().Local()
	if _, err := os.Stat(dir); err != nil {
		dir = filepath.Join(p.Home, "sandboxes")
	}
	home := sha256.Sum256([]byte(p.Home))
	return filepath.Join(dir, fmt.Sprintf(".local-%x", home[:6]))
}

// Options say where a profile's local tasks live.
type Options struct {
	Profile string
	// RunDir is a private folder for this profile's sockets, shell state and jobs.
	RunDir string
	// Sandboxd is the path of the program.
	Sandboxd string
}

// Backend implements driver.Driver.
type Backend struct {
	options Options

	mu sync.Mutex
	// temporary holds the tasks that are not persisted, and so end with this process.
	temporary map[string]bool
}

// New returns a profile's backend. It touches nothing.
func New(options Options) *Backend {
	return &Backend{options: options, temporary: map[string]bool{}}
}

func (b *Backend) runDir(task string) string {
	return filepath.Join(b.options.RunDir, naming.Clean(task))
}

func filesDir(s settings.Settings, task string) string {
	return filepath.Join(s.SandboxDir, Name, naming.Clean(task))
}

// nameFile holds a task's name as it was typed, and exists for as long as its sandbox does.
const nameFile = "task"

// Connect implements sandbox.Backend.
func (b *Backend) Connect(_ context.Context, s settings.Settings, req sandbox.ConnectRequest) (sandbox.Conn, error) {
	run, files := b.runDir(req.Task), filesDir(s, req.Task)
	_, err := os.Stat(filepath.Join(run, nameFile))
	isNew := err != nil
	if isNew && !req.Purpose.Makes() {
		return nil, sandbox.Errorf(sandbox.CodeNoSandbox, "task %q has no sandbox", req.Task)
	}
	if _, err := os.Stat(files); isNew && req.NeedsKnownTask() && errors.Is(err, fs.ErrNotExist) {
		return nil, sandbox.ErrUnknownTask(req.Task)
	}
	for _, dir := range []string{run, files + "/workspace", files + "/home"} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("cannot make the task's folders: %w", err)
		}
	}
	if isNew {
		if err := os.WriteFile(filepath.Join(run, nameFile), []byte(req.Task), 0o600); err != nil {
			return nil, err
		}
		req.Report(sandbox.Event{Kind: sandbox.EventCreated, Message: "started a local shell, which has no sandbox around it"})
	}
	b.mu.Lock()
	b.temporary[req.Task] = !s.PersistAcrossProcesses
	b.mu.Unlock()
	cmd := exec.Command(b.options.Sandboxd, "attach", run+"/state") // The stream outlives the call.
	// The gateway's own variables hold secrets, so a command gets only these.
	cmd.Env = []string{"HOME=" + files + "/home"}
	for _, name := range []string{"PATH", "LANG", "TZ"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return start(cmd, req.Task, s)
}

// Status implements sandbox.Backend.
func (b *Backend) Status(_ context.Context, s settings.Settings, task string) (sandbox.Status, error) {
	return sandbox.Status{
		Sandbox: b.describe(task), Backend: Name, Workspace: filesDir(s, task) + "/workspace",
		Notices: []string{"commands run in this container with no sandbox: the image, limits, mounts and network settings do not apply"},
	}, nil
}

func (b *Backend) describe(task string) sandbox.Sandbox {
	box := sandbox.Sandbox{Task: task, Profile: b.options.Profile, State: sandbox.StateAbsent}
	if info, err := os.Stat(filepath.Join(b.runDir(task), nameFile)); err == nil {
		box.ContainerID, box.State, box.CreatedAt = Name, sandbox.StateRunning, info.ModTime()
	}
	return box
}

// List implements sandbox.Backend.
func (b *Backend) List(context.Context, settings.Settings, bool) ([]sandbox.Sandbox, error) {
	entries, err := os.ReadDir(b.options.RunDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var list []sandbox.Sandbox
	for _, entry := range entries {
		if task, err := os.ReadFile(filepath.Join(b.options.RunDir, entry.Name(), nameFile)); err == nil && len(task) > 0 {
			list = append(list, b.describe(string(task)))
		}
	}
	return list, nil
}

// Reset implements sandbox.Backend.
func (b *Backend) Reset(ctx context.Context, s settings.Settings, task string, purge bool) error {
	if err := b.stop(ctx, task); err != nil || !purge {
		return err
	}
	return os.RemoveAll(filesDir(s, task))
}

// Stop implements sandbox.Stopper. A local task is only its processes, so it loses its shell's state too.
func (b *Backend) Stop(ctx context.Context, _ settings.Settings, box sandbox.Sandbox) error {
	return b.stop(ctx, box.Task)
}

func (b *Backend) stop(ctx context.Context, task string) error {
	run := b.runDir(task)
	if output, err := exec.CommandContext(ctx, b.options.Sandboxd, "stop", run+"/state").CombinedOutput(); err != nil {
		return fmt.Errorf("cannot stop the task's sandboxd: %w %s", err, bytes.TrimSpace(output))
	}
	return os.RemoveAll(run)
}

// Engine implements driver.Driver.
func (*Backend) Engine(settings.Settings) string { return Name }

// Diagnose implements driver.Driver. There is no engine, so only sandboxd can be missing.
func (b *Backend) Diagnose(ctx context.Context, _ settings.Settings) (driver.Diagnosis, error) {
	return driver.Diagnosis{}, b.Ping(ctx)
}

// RemoteWorkspaces implements driver.Driver.
func (*Backend) RemoteWorkspaces(settings.Settings) string { return "" }

// RemoveProfile implements driver.Driver.
func (b *Backend) RemoveProfile(ctx context.Context, _ settings.Settings, _ driver.Removal) error {
	return b.StopAll(ctx)
}

// StopAll ends all of the profile's tasks, and leaves their files.
func (b *Backend) StopAll(ctx context.Context) error {
	list, err := b.List(ctx, settings.Settings{}, false)
	for _, box := range list {
		err = errors.Join(err, b.stop(ctx, box.Task))
	}
	return err
}

// Reap implements sandbox.Backend. A local task leaves nothing to reap.
func (*Backend) Reap(context.Context, settings.Settings, sandbox.ReapOptions) ([]sandbox.Sandbox, error) {
	return nil, nil
}

// Ping implements sandbox.Backend.
func (b *Backend) Ping(context.Context) error {
	_, err := exec.LookPath(b.options.Sandboxd)
	return err
}

// Close implements sandbox.Backend.
func (b *Backend) Close(ctx context.Context) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for task, temporary := range b.temporary {
		if temporary {
			err = errors.Join(err, b.stop(ctx, task))
		}
	}
	return err
}
