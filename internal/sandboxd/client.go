package sandboxd

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/pipesize"
	"hermes-supervisor/internal/version"
)

func listen(at place) (*os.File, error) {
	fd, err := newSocket()
	if err != nil {
		return nil, err
	}
	_ = os.RemoveAll(at.path(socketName)) // If it stays, Bind says so.
	err = at.atSocket(func(address *syscall.SockaddrUnix) error { return syscall.Bind(fd, address) })
	if err == nil {
		err = syscall.Listen(fd, syscall.SOMAXCONN)
	}
	if err != nil {
		_ = syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), socketName), nil
}

func (s *server) accept(listener *os.File) {
	for {
		var fd int
		err := whenReadable(listener, true, func(listening int) (err error) {
			fd, _, err = syscall.Accept4(listening, syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK)
			return err
		})
		if err == nil {
			go s.serveClient(os.NewFile(uintptr(fd), socketName))
		} else if _, passing := errors.AsType[syscall.Errno](err); passing {
			time.Sleep(100 * time.Millisecond) // Out of descriptors or memory, for now.
		} else {
			return
		}
	}
}

// serveClient serves one `attach` until it, or the client behind it, goes away.
func (s *server) serveClient(attached *os.File) {
	defer attached.Close()
	if _, err := io.WriteString(attached, wire.Greeting); err != nil {
		return
	}
	stream, err := receiveStream(attached)
	if err != nil {
		return
	}
	defer stream.Close()
	<-s.recovered
	s.mu.Lock()
	welcome := s.welcome
	s.welcome = wire.Welcome{}
	s.mu.Unlock()
	welcome.Version, welcome.Capabilities = version.Version, capabilities()
	session, err := wire.Serve(stream, welcome)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, attached)
		stream.Close()
	}()
	for {
		channel, err := session.AcceptStream()
		if err != nil {
			return
		}
		go s.serveChannel(channel)
	}
}

// stdio is the stdin and stdout of an `attach`.
type stdio struct {
	in  *os.File
	out *pipesize.File
}

func (s *stdio) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s *stdio) Close() error                { return errors.Join(s.in.Close(), s.out.Close()) }
func (s *stdio) Write(p []byte) (int, error) { return s.out.Write(p) }

func receiveStream(attached *os.File) (*stdio, error) {
	rights := make([]byte, syscall.CmsgSpace(2*4))
	err := whenReadable(attached, true, func(fd int) error {
		_, n, _, _, err := syscall.Recvmsg(fd, make([]byte, 1), rights, syscall.MSG_CMSG_CLOEXEC)
		if err == nil {
			rights = rights[:n]
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return nil, wire.ErrProtocol
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 2 {
		return nil, wire.ErrProtocol
	}
	in, inErr := pollable(fds[0], "stdin")
	out, outErr := pollable(fds[1], "stdout")
	if err := errors.Join(inErr, outErr); err != nil {
		closeAll(in, out)
		return nil, err
	}
	return &stdio{in: in, out: pipesize.Of(out)}, nil
}
