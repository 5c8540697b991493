package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/safefile"
)

// maxSocketPath is the kernel's limit for a unix socket's path.
const maxSocketPath = 107

var errSocketTaken = errors.New("another gateway serves")

// lockedListener holds a lock beside its socket, so that two servers that start at once cannot
// take the path from one another.
type lockedListener struct {
	net.Listener
	lock *os.File
}

func (l lockedListener) Close() error {
	defer l.lock.Close()
	return l.Listener.Close()
}

// listenUnix makes the server's socket, in place of one that is left over.
func listenUnix(path string) (net.Listener, error) {
	if len(path) > maxSocketPath {
		return nil, exitcode.Errorf(exitcode.BadConfig, "the socket path %s is longer than %d bytes; set SUPERVISOR_RUN_DIR to a shorter folder", path, maxSocketPath)
	}
	listener, err := lockAndBind(path)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%w %s; stop it, or give this one its own SUPERVISOR_RUN_DIR", errSocketTaken, path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot make the gateway's socket: %w; set SUPERVISOR_RUN_DIR to a folder that uid %d may write", err, os.Getuid())
	}
	return listener, nil
}

func lockAndBind(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// Reading is enough to lock it, and is left to the service user after a gateway has run as root.
	lock, err := safefile.Open(strings.TrimSuffix(path, ".sock")+".lock", os.O_RDONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o644)
	if err != nil {
		return nil, err
	}
	var listener net.Listener
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		listener, err = bindUnix(path)
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lockedListener{Listener: listener, lock: lock}, nil
}

func bindUnix(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// Linux gives the file the mode of the socket, so no other user has a moment to connect.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		if controlErr := raw.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) }); controlErr != nil {
			return controlErr
		}
		return err
	}}
	return config.Listen(context.Background(), "unix", path)
}
