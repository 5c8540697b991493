package lifecycle

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
)

// step is what a connection has to do first.
type step int

const (
	attach step = iota
	create
	restart
	replace
	refuse
)

func nextStep(state string, fits bool, purpose sandbox.Purpose) step {
	switch {
	case state == sandbox.StateRunning && (fits || purpose.Keeps()):
		return attach
	case state == StateExited && fits && purpose != sandbox.ForWatch:
		return restart
	case !purpose.Makes():
		return refuse
	case state == sandbox.StateAbsent:
		return create
	}
	return replace
}

// Connect implements sandbox.Backend.
func (b *Backend) Connect(ctx context.Context, s settings.Settings, req sandbox.ConnectRequest) (sandbox.Conn, error) {
	host, err := b.hosts.Chosen(s)
	if err == nil && req.Purpose.Makes() {
		err = b.hosts.CheckUse(s) // A task may ask for more protection than its profile.
	}
	if err != nil {
		return nil, err
	}
	unlock, err := b.lockTask(ctx, host, req.Task)
	if err != nil {
		return nil, err
	}
	defer unlock()
	box, err := b.find(ctx, host, s, req.Task)
	if err == nil {
		box, err = b.bringUp(ctx, host, s, box, req)
	}
	if err != nil {
		return nil, err
	}
	stream, workspace, err := host.Attach(ctx, s, box, req.Reinstall)
	if err != nil {
		return nil, err
	}
	return &conn{ReadWriteCloser: stream, backend: b, host: host, box: box, workspace: workspace}, nil
}

// bringUp returns the task's sandbox, running.
func (b *Backend) bringUp(ctx context.Context, host Host, s settings.Settings, box Box, req sandbox.ConnectRequest) (Box, error) {
	files := "/workspace and the home are kept"
	if !s.Persistent {
		files = "its files went with it, as terminal.container_persistent is false"
	}
	event := sandbox.Event{Kind: sandbox.EventCreated, Message: "made a sandbox on the " + b.name + " backend"}
	next := nextStep(box.State, box.Shape == host.Shape(s), req.Purpose)
	switch next {
	case attach:
		return box, nil
	case refuse:
		return box, sandbox.Errorf(sandbox.CodeNoSandbox, "task %q has no running sandbox", req.Task)
	case restart:
		event = sandbox.Event{Kind: sandbox.EventRecovered, Message: "the sandbox had stopped, and was started again; its processes ended, and files and the shell's state are intact"}
		if box.Sleeping {
			event = sandbox.Event{Kind: sandbox.EventWoken, Message: "the sandbox was stopped while it was idle or its profile was paused, and was started again; " +
				"its processes ended, and files and the shell's state are intact"}
		}
		box.Sleeping = false
	case replace:
		event = sandbox.Event{Kind: sandbox.EventReplaced, Message: "the sandbox was replaced because its settings have changed; jobs and the shell's state are gone, and " + files}
		if err := host.Remove(ctx, box); err != nil {
			return box, err
		}
	case create:
		if req.NeedsKnownTask() && req.Previous == "" {
			if known, err := host.HasFiles(ctx, s, req.Task); err != nil {
				return box, err
			} else if !known {
				return box, sandbox.ErrUnknownTask(req.Task)
			}
		}
		if req.Previous != "" {
			event = sandbox.Event{Kind: sandbox.EventRecovered, Message: fmt.Sprintf(
				"the sandbox %.12s was not found, so a new one was made; jobs and the shell's state are gone, and %s", req.Previous, files)}
		}
	}
	if next != restart {
		box = Box{Process: box.Process, Shape: host.Shape(s), Persistent: s.Persistent}
		box.ContainerID, box.Task, box.Profile, box.CreatedAt = naming.Hash(rand.Text()), req.Task, b.profile.Name, time.Now().UTC()
	}
	if box.Process != "" {
		b.noteUnshared(host)
	}
	box, err := host.Start(ctx, s, box, req.Report)
	if err != nil {
		return box, err
	}
	event.ContainerID, box.State = box.ContainerID, sandbox.StateRunning
	if req.Report(event); next != restart {
		for _, notice := range b.hosts.Notices(s, box, false) {
			req.Report(sandbox.Event{Kind: sandbox.EventWarning, ContainerID: box.ContainerID, Message: notice})
		}
	}
	return box, nil
}

// noteUnshared must precede the making of a sandbox in this process's name, or a reaper would take it.
func (b *Backend) noteUnshared(host Host) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive == nil {
		b.alive = b.idFile.MarkAlive(b.process)
	}
	if !slices.Contains(b.unsharedOn, host) {
		b.unsharedOn = append(b.unsharedOn, host)
	}
}

// conn is the stdin and stdout of `sandboxd attach`.
type conn struct {
	io.ReadWriteCloser
	backend   *Backend
	host      Host
	box       Box
	workspace string
}

func (c *conn) ContainerID() string { return c.box.ContainerID }

// Workdir does not follow a terminal.cwd that names a folder to mount.
func (c *conn) Workdir(s settings.Settings) string {
	if s.MountCwd {
		return c.workspace
	}
	return c.Relocate(s.Workdir())
}

// Relocate implements sandbox.Relocator. The task's own folder may itself lie in a machine's /workspace.
func (c *conn) Relocate(path string) string {
	if hostpath.Within(settings.Workspace, path) && !hostpath.Within(filepath.Dir(c.workspace), path) {
		return c.workspace + strings.TrimPrefix(path, settings.Workspace)
	}
	return path
}

func (c *conn) Fits(s settings.Settings) bool {
	return c.backend.hosts.Fits(c.host, s) && c.box.Shape == c.host.Shape(s) && c.box.Process == c.backend.processFor(s) &&
		c.backend.hosts.CheckUse(s) == nil
}

// Limits implements sandbox.Limited.
func (c *conn) Limits() sandbox.Usage {
	if c.box.Unlimited != "" {
		return sandbox.Usage{}
	}
	return sandbox.Usage{CPULimit: c.box.Limits.CPU, MemoryLimit: c.box.Limits.MemoryMB << 20, ProcessLimit: c.box.Limits.Pids}
}

// Revive only asks whether the host is there: such a sandbox is never paused.
func (c *conn) Revive(ctx context.Context, _ func(sandbox.Event)) error { return c.host.Reach(ctx) }
