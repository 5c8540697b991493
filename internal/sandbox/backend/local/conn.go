package local

import (
	"context"
	"os/exec"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/stdio"
	"hermes-supervisor/internal/sandbox/settings"
)

// conn is the stdin and stdout of `sandboxd attach`.
type conn struct {
	*stdio.Stream
	task       string
	sandboxDir string
	persisted  bool
}

func start(cmd *exec.Cmd, task string, s settings.Settings) (sandbox.Conn, error) {
	stream, err := stdio.Start(cmd)
	if err != nil {
		return nil, err
	}
	return &conn{Stream: stream, task: task, sandboxDir: s.SandboxDir, persisted: s.PersistAcrossProcesses}, nil
}

func (*conn) ContainerID() string { return Name }

func (c *conn) Socket() syscall.Conn { return c.File }

// Workdir puts the task's own folder in the place of /workspace.
func (c *conn) Workdir(s settings.Settings) string {
	dir := s.Workdir()
	if rest, ok := strings.CutPrefix(dir, settings.Workspace); ok && (rest == "" || rest[0] == '/') {
		return filesDir(s, c.task) + "/workspace" + rest
	}
	return dir
}

func (c *conn) Fits(s settings.Settings) bool {
	return s.SandboxDir == c.sandboxDir && s.PersistAcrossProcesses == c.persisted
}

// Revive has nothing to do: attaching again is what wakes a stopped sandboxd.
func (*conn) Revive(context.Context, func(sandbox.Event)) error { return nil }
