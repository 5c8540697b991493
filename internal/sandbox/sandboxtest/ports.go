package sandboxtest

import (
	"net"
	"sync"
	"syscall"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

// The local backend shares the test's network, so a port that a test listens on is one of the sandbox's.

// ServeTCP listens on an address of this machine until the test ends, and returns the port. Each connection
// is closed when serve returns.
func ServeTCP(t testing.TB, host string, serve func(*net.TCPConn)) int {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(host)})
	check.Must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return int(listener.Addr().(*net.TCPAddr).AddrPort().Port())
}

// ClosedPort returns a port that the test holds, so that nothing listens on it.
func ClosedPort(t testing.TB) int {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	check.Must(t, err)
	t.Cleanup(func() { syscall.Close(fd) })
	check.Must(t, syscall.Bind(fd, &syscall.SockaddrInet4{}))
	address, err := syscall.Getsockname(fd)
	check.Must(t, err)
	return address.(*syscall.SockaddrInet4).Port
}
