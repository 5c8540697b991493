package sandboxd

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/sys/confine/agentgid"
	"hermes-supervisor/internal/sys/peercred"
	"hermes-supervisor/internal/sys/threads"
)

// keep serves no request itself, so that no fault of the server ends the container. It only brings
// the server its clients, and waits until it is told to stop.
func keep(at place) error {
	stopped := make(chan os.Signal, 1)
	signal.Notify(stopped, syscall.SIGTERM, syscall.SIGINT)
	proc.NewReaper()
	changes, err := watchSocketDir()
	if err == nil {
		threads.Reserve(3)
	} else {
		threads.Reserve(1) // Clients come by exec.
	}
	// The server starts while the engine is still preparing the first attach. Under an image's own
	// init it is left to that attach, since this process may have another user or environment.
	// So it is for any user but root, whose login shell must not be read before the backend has run setup.
	if init, _ := os.ReadFile("/proc/1/comm"); at.contained && os.Getuid() == 0 && string(init) == "docker-init\n" {
		_ = startServer(at, nil) // The attach tries again, and says what is wrong.
	}
	go func() {
		for range changes {
			_ = dialClient(at) // The client then comes by exec, and hears what is wrong.
		}
	}()
	<-stopped
	return nil
}

// watchSocketDir returns a channel that gets a value now, and whenever a client may have begun to listen.
// It uses dnotify: an inotify instance for each sandbox would use up the 128 that root has on the whole host.
func watchSocketDir() (<-chan os.Signal, error) {
	const attributes, repeatedly = 0x20, 0x80000000 // DN_ATTRIB, DN_MULTISHOT
	fd, err := unix.Open(wire.SocketDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	changes := make(chan os.Signal, 1)
	changes <- syscall.SIGIO
	signal.Notify(changes, syscall.SIGIO)
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_NOTIFY, attributes|repeatedly); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return changes, unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
}

// acceptedTimeout is how long a listener may take to accept, while others wait their turn.
const acceptedTimeout = 5 * time.Second

// dialClient does for a client that listens what attach does for one behind an exec.
func dialClient(at place) error {
	fd, err := newSocket()
	if err != nil {
		return err
	}
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: wire.SocketDir + "/" + wire.SocketName}); err != nil {
		return errors.Join(err, syscall.Close(fd))
	}
	_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, wire.SocketBuffer) // Only the speed depends on it.
	client := os.NewFile(uintptr(fd), "client")
	defer client.Close()
	if err := awaitAccepted(client); err != nil {
		return err
	}
	server, err := connect(at)
	if err != nil {
		return err
	}
	if err := control(client, func(fd int) error { return sendStream(server, fd, fd) }); err != nil {
		return errors.Join(err, server.Close())
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(io.Discard, server) // The server drops a client whose attach has gone.
	}()
	return nil
}

func awaitAccepted(client *os.File) error {
	// The agent of the default profile can write to the volume, and so could listen in the folder.
	if peer, err := peercred.Of(client); err != nil || agentgid.Is(int(peer.Gid)) {
		return errors.Join(err, os.ErrPermission)
	}
	if err := client.SetReadDeadline(time.Now().Add(acceptedTimeout)); err != nil {
		return err
	}
	answer := make([]byte, len(wire.Accepted))
	if _, err := io.ReadFull(client, answer); err != nil || string(answer) != wire.Accepted {
		return errors.Join(err, wire.ErrProtocol)
	}
	return nil
}
