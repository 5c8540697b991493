package sandboxd

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/pipesize"
)

// stdio is a client's connection: the stdin and stdout of an `attach`, or a socket that keep has dialled.
type stdio struct {
	in       *os.File
	out      *pipesize.File
	isSocket bool
	// rights is Read's room for descriptors, kept so that each read does not allocate it.
	rights []byte

	mu sync.Mutex
	// passed is the last descriptor that the client has sent, until a channel claims it.
	passed *os.File
}

func receiveStream(attached *os.File) (*stdio, error) {
	rights := make([]byte, syscall.CmsgSpace(2*4))
	_, fds, err := readRights(attached, make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	if len(fds) != 2 {
		return nil, wire.ErrProtocol
	}
	in, inErr := pollable(fds[0], "stdin")
	out, outErr := pollable(fds[1], "stdout")
	if err := errors.Join(inErr, outErr); err != nil {
		closeAll(in, out)
		return nil, err
	}
	domain, _ := syscall.GetsockoptInt(fds[0], syscall.SOL_SOCKET, syscall.SO_DOMAIN) // A pipe has none.
	return &stdio{in: in, out: pipesize.Of(out), isSocket: domain == syscall.AF_UNIX, rights: rights}, nil
}

// readRights reads from a unix socket, and returns the descriptors that came with the bytes and fit in rights.
func readRights(socket *os.File, p, rights []byte) (n int, fds []int, err error) {
	var size int
	if err := whenReadable(socket, true, func(fd int) (err error) {
		n, size, _, _, err = syscall.Recvmsg(fd, p, rights, syscall.MSG_CMSG_CLOEXEC)
		return err
	}); err != nil {
		return 0, nil, err
	}
	if n == 0 {
		return 0, nil, io.EOF
	}
	if messages, _ := syscall.ParseSocketControlMessage(rights[:size]); len(messages) == 1 { // The kernel wrote them.
		fds, _ = syscall.ParseUnixRights(&messages[0])
	}
	return n, fds, nil
}

func (s *stdio) Read(p []byte) (int, error) {
	if !s.isSocket {
		return s.in.Read(p)
	}
	n, fds, err := readRights(s.in, p, s.rights)
	for _, fd := range fds {
		s.hold(os.NewFile(uintptr(fd), "bypass"))
	}
	return n, err
}

func (s *stdio) Write(p []byte) (int, error) { return s.out.Write(p) }

func (s *stdio) Close() error {
	defer s.hold(nil)
	return errors.Join(s.in.Close(), s.out.Close())
}

// hold closes the socket that was held before, whose client then goes on with frames.
func (s *stdio) hold(socket *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	closeAll(s.passed)
	s.passed = socket
}

// claim accepts the socket that a Bypass frame names. It returns nil if that has not arrived or cannot be used.
func (s *stdio) claim(name wire.Bypass) net.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held, err := wire.BypassOf(s.passed); err != nil || held != name {
		return nil
	}
	socket, err := net.FileConn(s.passed)
	s.passed.Close()
	if s.passed = nil; err != nil {
		return nil
	}
	if _, err := io.WriteString(socket, wire.Accepted); err != nil {
		socket.Close()
		return nil
	}
	return socket
}
