package docker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
)

// maxQuoted bounds how much of a container's own words goes into an error.
const maxQuoted = 2048

// readAhead takes several of the engine's 32 kB frames in one system call, where each would need two.
const readAhead = 256 << 10

// stream is the stdin and stdout of a process in a container, or a socket that its sandboxd has dialled.
type stream struct {
	backend  *Backend
	id, task string
	workdir  string
	// What the container was made to fit.
	fits    string
	folders []string
	inodes  []uint64
	policy  string

	execID string
	// greeted is set once a socket has carried a byte.
	greeted bool
	// passes is set on a socket by which descriptors may go.
	passes bool

	conn   net.Conn
	frames io.Reader // nil for a socket
	header [8]byte
	left   int64 // bytes of stdout that the current frame still holds
	stderr bytes.Buffer
}

func (c *connection) attach(ctx context.Context, id, user string, justStarted bool) (s *stream, err error) {
	if justStarted {
		c.noteStart(ctx, id)
	}
	if socket := c.acceptSandboxd(ctx, id, user, justStarted); socket != nil {
		s = &stream{backend: c.Backend, id: id, conn: socket, passes: c.entry.MayPass}
	} else if s, err = c.exec(ctx, id, container.ExecOptions{AttachStdin: true, Cmd: c.entry.Attach}); err != nil {
		return nil, err
	}
	s.task, s.workdir, s.fits = c.Task, c.spec.Workdir, c.containerSettings(c.settings)
	s.folders, s.inodes, s.policy = c.spec.Folders, inodes(c.spec.Folders), c.settings.Policy.Version()
	return s, nil
}

func (b *Backend) exec(ctx context.Context, id string, options container.ExecOptions) (*stream, error) {
	options.AttachStdout, options.AttachStderr, options.WorkingDir = true, true, "/"
	var execID string
	hijacked, err := call(ctx, b.engine, changeTimeout, func(ctx context.Context, c *client.Client) (types.HijackedResponse, error) {
		made, err := c.ContainerExecCreate(ctx, id, options)
		if err != nil {
			return types.HijackedResponse{}, err
		}
		execID = made.ID
		return hijack(ctx, c, made.ID)
	})
	if err != nil {
		return nil, failed("enter the sandbox", err)
	}
	return &stream{backend: b, id: id, execID: execID, conn: hijacked.Conn, frames: bufio.NewReaderSize(hijacked.Reader, readAhead)}, nil
}

// hijack is ContainerExecAttach, but for ending with ctx, which that does not.
func hijack(ctx context.Context, c *client.Client, exec string) (types.HijackedResponse, error) {
	type result struct {
		types.HijackedResponse
		err error
	}
	done := make(chan result)
	go func() {
		hijacked, err := c.ContainerExecAttach(ctx, exec, container.ExecAttachOptions{})
		select {
		case done <- result{hijacked, err}:
		case <-ctx.Done():
			if err == nil {
				hijacked.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.HijackedResponse, r.err
	case <-ctx.Done():
		return types.HijackedResponse{}, ctx.Err()
	}
}

func (s *stream) Transport() string {
	if s.frames == nil {
		return bySocket
	}
	return byExec
}

func (s *stream) Read(p []byte) (int, error) {
	if s.frames != nil {
		return s.readStdout(p)
	}
	n, err := s.conn.Read(p)
	if s.greeted = s.greeted || n > 0; !s.greeted && !errors.Is(err, net.ErrClosed) {
		s.backend.updateTask(s.task, func(m *taskState) { m.socketFailed = true })
	}
	return n, err
}

// readStdout takes stdout straight from the engine's frames. With stdcopy it would cost a goroutine and
// a copy for every reply.
func (s *stream) readStdout(p []byte) (int, error) {
	for s.left == 0 {
		if _, err := io.ReadFull(s.frames, s.header[:]); err != nil {
			return 0, s.ended(err)
		}
		size := int64(binary.BigEndian.Uint32(s.header[4:]))
		if stdcopy.StdType(s.header[0]) == stdcopy.Stdout {
			s.left = size
			continue
		}
		kept, err := io.CopyN(&s.stderr, s.frames, min(size, int64(maxQuoted-s.stderr.Len())))
		if err == nil {
			_, err = io.CopyN(io.Discard, s.frames, size-kept)
		}
		if err != nil {
			return 0, s.ended(err)
		}
	}
	n, err := s.frames.Read(p[:min(int64(len(p)), s.left)])
	s.left -= int64(n)
	return n, s.ended(err)
}

func (s *stream) ended(err error) error {
	if err != nil && s.stderr.Len() > 0 {
		return fmt.Errorf("%w, after %q", err, bytes.TrimSpace(s.stderr.Bytes()))
	}
	return err
}

func (s *stream) Write(p []byte) (int, error) { return s.conn.Write(p) }

func (s *stream) Socket() syscall.Conn {
	if socket, ok := s.conn.(*net.UnixConn); ok && s.passes {
		return socket
	}
	return nil
}

func (s *stream) Close() error { return s.conn.Close() }

func (s *stream) ContainerID() string { return s.id }

func (s *stream) Workdir(now settings.Settings) string { return cmp.Or(s.workdir, now.Workdir()) }

func (s *stream) Fits(now settings.Settings) bool {
	return s.fits == s.backend.containerSettings(now) && slices.Equal(s.inodes, inodes(s.folders))
}

// containerSettings stands for the settings that bear on the container, rather than on one command.
func (b *Backend) containerSettings(s settings.Settings) string {
	var present []string
	for _, file := range s.CredentialFiles {
		if _, err := os.Stat(filepath.Join(b.opts.Home, file)); err == nil {
			present = append(present, file)
		}
	}
	return fmt.Sprintf("%s %q", s.Fingerprint(), present)
}

func (s *stream) Revive(ctx context.Context, report func(sandbox.Event)) error {
	c, err := s.backend.inspectWithin(ctx, queryTimeout, s.id)
	switch {
	case errdefs.IsNotFound(err):
		return sandbox.Errorf(sandbox.CodeNoSandbox, "the sandbox's container was removed")
	case err != nil || c.State.Status == container.StateRunning:
		return err
	case c.State.Status != container.StatePaused:
		return sandbox.Errorf(sandbox.CodeNoSandbox, "the sandbox's container is %s", c.State.Status)
	case s.policyChanged(): // It may have been paused for that.
		return sandbox.Errorf(sandbox.CodeNoSandbox, "the sandbox is paused, and the isolation policy has changed")
	}
	if err := s.backend.resume(ctx, s.id); err != nil {
		// Several commands may be reviving it at once.
		if now, lookErr := s.backend.inspect(ctx, s.id); lookErr == nil && now.State.Status == container.StateRunning {
			return nil
		}
		return err
	}
	report(sandbox.Event{Kind: sandbox.EventRecovered, Task: s.task, ContainerID: s.id, Message: resumed})
	return nil
}
