package sandboxd

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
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
		go s.serveChannel(channel, stream)
	}
}
