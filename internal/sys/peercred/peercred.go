// Package peercred asks the kernel which process is at the other end of a Unix socket.
package peercred

import (
	"errors"
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// Of returns the peer's ids as they were when it connected or listened. Pid is zero for a peer in a
// PID namespace that this process cannot see. conn is a *net.UnixConn or an *os.File.
func Of(conn io.Closer) (*unix.Ucred, error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return nil, syscall.ENOTSOCK
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(controlErr, err)
}
