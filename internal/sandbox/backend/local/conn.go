package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
)

// conn is a socket whose other end is the stdin and stdout of `sandboxd attach`.
type conn struct {
	*os.File
	task       string
	sandboxDir string
	persisted  bool
	// stderr may be read once exited is closed.
	stderr bytes.Buffer
	exited chan struct{}
}

func start(cmd *exec.Cmd, task string, s settings.Settings) (sandbox.Conn, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(fds[1]), "sandboxd")
	defer theirs.Close()
	c := &conn{
		File: os.NewFile(uintptr(fds[0]), "sandboxd"), task: task,
		sandboxDir: s.SandboxDir, persisted: s.PersistAcrossProcesses, exited: make(chan struct{}),
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, &c.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C is for the caller to pass on.
	if err := cmd.Start(); err != nil {
		c.Close()
		return nil, fmt.Errorf("cannot start sandboxd: %w", err)
	}
	go func() {
		_ = cmd.Wait() // Its stderr says more than its exit code.
		close(c.exited)
	}()
	return c, nil
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.File.Read(p)
	if errors.Is(err, io.EOF) {
		if <-c.exited; c.stderr.Len() > 0 {
			err = errors.New(strings.TrimSpace(c.stderr.String()))
		}
	}
	return n, err
}

func (*conn) ContainerID() string { return Name }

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
