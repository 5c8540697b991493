package sandboxd

import (
	"cmp"
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// acceptTimeout is how long a program whose backlog is full gets to make room.
	acceptTimeout = 10 * time.Second
	// socketsAge is how old a reading of the sockets may be for a first attempt to connect.
	socketsAge = time.Second
)

// connectPort joins the channel to a port that a program in the sandbox listens on.
func (s *server) connectPort(c *channel) (wire.Done, error) {
	to := c.request.Connection
	conn, err := s.dialPort(c.left, to.Port, time.Now().Add(-socketsAge))
	if err != nil && failure(err).Errno == syscall.ECONNREFUSED {
		conn, err = s.dialPort(c.left, to.Port, time.Now())
	}
	if err != nil {
		return wire.Done{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(c.left, func() { conn.Close() })()

	outputEnded, inputResult := make(chan struct{}), make(chan error, 1)
	go func() { inputResult <- passInput(c, conn, outputEnded) }()
	err = passOutput(conn, c.out)
	if close(outputEnded); err == nil && to.Linger > 0 {
		err = <-inputResult
	}
	if err != nil {
		return wire.Done{}, failuref(syscall.ECONNRESET, "the connection to port %d broke: %v", to.Port, cause(err))
	}
	return wire.Done{}, nil
}

// dialPort goes by the kernel's table, so that it finds a program on any address and never reaches sandboxd itself.
func (s *server) dialPort(ctx context.Context, port uint16, tableSince time.Time) (*net.TCPConn, error) {
	sockets, err := s.sockets.since(tableSince)
	if err != nil {
		return nil, failuref(0, "cannot look for port %d: %v", port, err)
	}
	dialer := net.Dialer{Timeout: acceptTimeout, KeepAlive: -1}
	var unexpected error
	for _, address := range addressesOf(port, sockets) {
		conn, err := dialer.DialContext(ctx, "tcp", address.String())
		if tcp, ok := conn.(*net.TCPConn); ok {
			return tcp, nil
		}
		if !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			unexpected = cmp.Or(unexpected, err)
		}
	}
	if unexpected != nil {
		return nil, failuref(syscall.ECONNRESET, "a program listens on port %d, but does not take the connection: %v", port, unexpected)
	}
	return nil, failuref(syscall.ECONNREFUSED, "nothing listens on port %d", port)
}

// passOutput copies conn to the client until it ends. It holds a buffer only while there are bytes to
// pass, since hundreds of connections may be idle.
func passOutput(conn *net.TCPConn, out *wire.Writer) error {
	raw, err := conn.SyscallConn()
	for err == nil {
		var chunk *wire.Chunk
		var n int
		var readErr error
		if err := raw.Read(func(fd uintptr) bool {
			chunk = wire.NewChunk()
			if n, readErr = syscall.Read(int(fd), chunk.Payload()); errors.Is(readErr, syscall.EAGAIN) {
				chunk.Release()
				return false
			}
			return true
		}); err != nil {
			return err
		}
		if n > 0 {
			err = out.SendChunk(wire.KindStdout, chunk, n)
		}
		if chunk.Release(); n <= 0 {
			return readErr
		}
	}
	return err
}

// passInput copies the client's input to conn until it ends, or has paused for too long after the output's end.
func passInput(c *channel, conn *net.TCPConn, outputEnded <-chan struct{}) error {
	for {
		var paused <-chan time.Time
		if outputEnded == nil {
			paused = time.After(c.request.Connection.Linger)
		}
		select {
		case data, open := <-c.input:
			if !open {
				_ = conn.CloseWrite() // The program has all of the input, even if it has closed since.
				return nil
			}
			if _, err := conn.Write(data); err != nil {
				return err
			}
			if err := c.out.Signal(wire.KindInputTaken); err != nil {
				return err
			}
		case <-outputEnded:
			outputEnded = nil
		case <-paused:
			return nil
		case <-c.left.Done():
			return c.left.Err()
		}
	}
}
