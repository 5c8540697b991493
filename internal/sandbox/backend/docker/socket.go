package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/confine/agentgid"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/peercred"
	"hermes-supervisor/internal/sys/safefile"
)

// The values of Status.Transport.
const (
	bySocket = "socket"
	byExec   = "exec"
)

const (
	// dialTimeout is how long sandboxd gets to dial, before an exec is used in its place.
	dialTimeout = 3 * time.Second
	// lateDial is how often the engine is asked meanwhile whether the container still runs.
	lateDial = 250 * time.Millisecond
)

// listener is the socket in a container's folder. It exists only until sandboxd has dialled, and the
// task's lock is held for that long, so any number of processes can each have a connection.
type listener struct {
	*net.UnixListener
	folder *os.File
}

func openSocketFolder(dir string) (*os.File, error) {
	return safefile.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// listenIn takes the place of a socket that a killed process has left.
func listenIn(dir string) (*listener, error) {
	folder, err := openSocketFolder(dir)
	if err != nil {
		return nil, err
	}
	// This name fits a socket's 108 bytes, however long the volume's path is.
	name := fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), wire.SocketName)
	_ = os.Remove(name) // If it stays, listening fails.
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	l := &listener{socket, folder}
	// The sandbox's user may be anyone, and the folder above keeps the host's users out. The change is also what wakes sandboxd.
	if err := os.Chmod(name, 0o666); err != nil { //nolint:gosec // See above.
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Close removes the socket.
func (l *listener) Close() error { return errors.Join(l.UnixListener.Close(), l.folder.Close()) }

// isWatched reports whether a sandboxd has locked the folder. None has if the container has another
// kernel, or if the folder is not the one that it mounted any more.
func isWatched(dir string) bool {
	folder, err := openSocketFolder(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(folder.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// canListen is false for a process that sandboxd would take for an agent.
func canListen(m spec.SocketMount) bool { return m.Folder != "" && !agentgid.Is(os.Getegid()) }

// transportOf says how the next connection to a container would be made.
func transportOf(m spec.SocketMount, state string) string {
	isUp := state == container.StateRunning || state == container.StatePaused
	if canListen(m) && (!isUp || isWatched(m.Folder)) {
		return bySocket
	}
	return byExec
}

// acceptSandboxd returns a connection that the container's sandboxd has dialled, or nil if it takes an exec to get one.
func (c *connection) acceptSandboxd(ctx context.Context, id, user string, justStarted bool) net.Conn {
	failedLast := c.updateTask(c.Task, func(m *taskState) { m.socketFailed = false }).socketFailed
	if !canListen(c.socketMount) || !justStarted && (failedLast || !isWatched(c.socketMount.Folder)) {
		return nil
	}
	l, err := listenIn(c.socketMount.Folder)
	if err != nil {
		return nil
	}
	defer l.Close()
	for until := time.Now().Add(dialTimeout); time.Now().Before(until) && ctx.Err() == nil; {
		_ = l.SetDeadline(time.Now().Add(lateDial)) // It fails only on a closed listener.
		conn, err := l.AcceptUnix()
		if err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) || !c.isRunning(ctx, id) {
				return nil
			}
			continue
		}
		if peer, err := peercred.Of(conn); err == nil && c.maySpeakFor(ctx, user, peer) {
			if _, err := io.WriteString(conn, wire.Accepted); err == nil {
				_ = conn.SetWriteBuffer(wire.SocketBuffer) // Only the speed depends on it.
				return conn
			}
		}
		conn.Close()
	}
	return nil
}

func (b *Backend) isRunning(ctx context.Context, id string) bool {
	found, err := b.inspectWithin(ctx, queryTimeout, id)
	return err == nil && found.State.Status == container.StateRunning
}

// maySpeakFor says whether a caller may be the sandboxd of a container with this user. Whoever is accepted gets
// the commands and their secrets. Landlock does not keep an agent from connecting, and root's sandbox may have other users.
func (c *connection) maySpeakFor(ctx context.Context, user string, peer *unix.Ucred) bool {
	if _, isAgent := confine.ProfileOf(paths.FindRunDir(), int(peer.Gid)); isAgent {
		return false
	}
	if !spec.IsRoot(user) || peer.Uid == 0 {
		return true
	}
	engine, err := c.fit(ctx)
	return err == nil && c.spec.IsSandboxsRoot(engine, int(peer.Uid))
}
