package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/settings"
)

// lockTask waits until no other process is changing the task's pod. Its holder's own timeouts bound
// that, and the lock dies with it.
func (b *Backend) lockTask(ctx context.Context, task string) (unlock func(), err error) {
	try, unlock := b.idFile.TaskLock(b.profile.Name, task)
	for !try() {
		// A cluster that does not answer is reported at once, however many are in line.
		_, err := b.ask(ctx, link.Request{Op: link.OpPing})
		if err != nil {
			unlock()
			return nil, err
		}
		select {
		case <-ctx.Done(): // The next ping fails.
		case <-time.After(250 * time.Millisecond):
		}
	}
	return unlock, nil
}

// Connect implements sandbox.Backend.
func (b *Backend) Connect(ctx context.Context, s settings.Settings, asked sandbox.ConnectRequest) (sandbox.Conn, error) {
	req, err := b.request(link.OpConnect, s, asked.Task)
	if err != nil {
		return nil, err
	}
	req.Purpose, req.Previous, req.Reinstall, req.Sandboxd = asked.Purpose, asked.Previous, asked.Reinstall, b.sandboxd
	if asked.Purpose.Makes() {
		if err := checkUse(s); err != nil { // A task may have flags and an image of its own.
			return nil, err
		}
		if err := b.record(req.Namespace); err != nil {
			return nil, fmt.Errorf("cannot record where the sandbox will be: %w", err)
		}
		unlock, err := b.lockTask(ctx, asked.Task)
		if err != nil {
			return nil, err
		}
		defer unlock()
		release, err := b.reserve(ctx, s, asked.Task)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	if req.Owner.Process != "" {
		b.markAlive()
	}
	c, reply, err := b.open(ctx, req, func(event sandbox.Event) {
		if asked.Report(event); event.Kind == sandbox.EventCreated {
			for _, notice := range unapplied(s, false) {
				asked.Report(sandbox.Event{Kind: sandbox.EventWarning, ContainerID: event.ContainerID, Message: notice})
			}
		}
	})
	if sandbox.CodeOf(err) == sandbox.CodePermission { // To the caller that code would be about a file.
		return nil, sandbox.Errorf(sandbox.CodeFailed, "%w", err)
	} else if err != nil {
		return nil, err
	}
	stream := &conn{backend: b, call: c, pod: reply.Pods[0], owner: req.Owner}
	if stream.pod.Fits {
		stream.fits = s.Fingerprint()
	}
	stream.reason = sync.OnceValue(func() error {
		_, err := c.next()
		return cmp.Or(err, io.EOF)
	})
	return stream, nil
}

// markAlive must precede the making of a pod with this process's label, or a reaper would take it.
func (b *Backend) markAlive() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive == nil {
		b.alive = b.idFile.MarkAlive(b.process)
	}
}

// conn is the stdin and stdout of `sandboxd attach` in a pod.
type conn struct {
	backend *Backend
	call    *call
	pod     link.Pod
	owner   link.Owner
	// fits is the fingerprint of the settings that the pod fits, if it fitted any.
	fits string
	// reason says why the stream has ended.
	reason func() error
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.call.stream.Read(p)
	if errors.Is(err, io.EOF) {
		err = c.reason()
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) { return c.call.stream.Write(p) }

func (c *conn) Close() error {
	c.call.close()
	return nil
}

func (c *conn) ContainerID() string { return c.pod.Sandbox.ContainerID }

// Limits implements sandbox.Limited.
func (c *conn) Limits() sandbox.Usage { return c.pod.Limits }

// Workdir does not follow a terminal.cwd that names a folder to mount, since none is.
func (*conn) Workdir(s settings.Settings) string {
	if s.MountCwd {
		return settings.Workspace
	}
	return s.Workdir()
}

func (c *conn) Fits(s settings.Settings) bool { return c.fits == s.Fingerprint() }

// Revive only looks: a pod is never paused.
func (c *conn) Revive(ctx context.Context, _ func(sandbox.Event)) error {
	reply, err := c.backend.ask(ctx, link.Request{Op: link.OpList, Namespace: c.pod.Namespace, Owner: c.owner, UID: c.ContainerID()})
	if err == nil && (len(reply.Pods) == 0 || reply.Pods[0].Sandbox.State != sandbox.StateRunning) {
		return sandbox.Errorf(sandbox.CodeNoSandbox, "the sandbox's pod has ended")
	}
	return err
}
