package peercred

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/testutil/check"
)

func TestOnlyASocketHasAPeer(t *testing.T) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	check.Must(t, err)
	defer syscall.Close(fds[1])
	socket := os.NewFile(uintptr(fds[0]), "socket")
	defer socket.Close()
	peer, err := Of(socket)
	check.Must(t, err)
	check.Equal(t, *peer, unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())})

	_, err = Of(io.NopCloser(socket))
	check.Equal(t, errors.Is(err, syscall.ENOTSOCK), true)
}
