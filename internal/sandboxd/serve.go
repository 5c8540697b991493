package sandboxd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/sys/pipesize"
)

const (
	// diskTurns is how many goroutines may wait on the disk at once, each holding a thread.
	diskTurns    = 3
	spareThreads = diskTurns + 4
	// repairInterval is how often an idle server checks that its folder is still there.
	repairInterval = 5 * time.Second
)

// server owns a sandbox's commands, jobs and shell state.
type server struct {
	at     place
	reaper *proc.Reaper
	limits proc.Limits
	ledger proc.Ledger
	disk   turns
	shell  *shellSession
	jobs   *jobTable
	spare  spare
	// recovered is closed when what an earlier server left has been dealt with.
	recovered chan struct{}
	// ended gets a signal when the server is to stop.
	ended chan os.Signal

	mu             sync.Mutex
	lock, listener *os.File
	welcome        wire.Welcome
}

var errTaken = errors.New("another server has the folder")

func serve(at place) error {
	syscall.Umask(0o022)
	debug.SetMemoryLimit(48 << 20)
	s := &server{at: at, reaper: proc.NewReaper(), disk: make(turns, diskTurns), recovered: make(chan struct{}), ended: make(chan os.Signal, 1)}
	signal.Notify(s.ended, syscall.SIGTERM)
	// A signal that is caught here is not ignored in commands, whatever started this process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	proc.ReserveThreads(spareThreads)
	if at.contained {
		s.limits = proc.OpenLimits("/sys/fs/cgroup")
	}
	if err := s.claim(); err != nil {
		if errors.Is(err, errTaken) {
			return nil
		}
		return err
	}
	// This tells the process that started the server that it listens.
	if err := syscall.Dup3(syscall.Stdout, syscall.Stderr, 0); err != nil {
		return err
	}
	s.shell = newShellSession(at.path("shell.json"), s.loginEnv)
	go s.shell.login()
	s.welcome.Restarted = s.ledger.Open(s.lock)
	s.jobs, s.welcome.LostJobs = loadJobs(at.path("jobs"), s.disk)
	close(s.recovered)

	for tick := time.Tick(repairInterval); ; {
		select {
		case <-tick:
			s.repair()
		case <-s.ended:
			s.jobs.abandon()
			s.ledger.Close()
			return nil
		}
	}
}

// claim makes this the folder's one server, and listens there.
func (s *server) claim() error {
	if err := s.at.make(); err != nil {
		return err
	}
	if !isAt(s.lock, s.at.path("lock")) {
		lock, err := os.OpenFile(s.at.path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
			lock.Close()
			return errTaken
		}
		if s.lock != nil {
			defer s.lock.Close()
			s.ledger.Open(lock)
		}
		s.lock = lock
	}
	listener, err := listen(s.at)
	if err != nil {
		return fmt.Errorf("cannot listen in %s: %w", s.at.dir, err)
	}
	closeAll(s.listener)
	s.listener = listener
	go s.accept(listener)
	return nil
}

func isAt(file *os.File, path string) bool {
	open, err := file.Stat()
	named, otherErr := os.Stat(path)
	return err == nil && otherErr == nil && os.SameFile(open, named)
}

// repair puts the folder back after a command has deleted it. A server that cannot is out of
// every new client's reach, so it ends.
func (s *server) repair() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if syscall.Access(s.at.path(socketName), unix.F_OK) == nil {
		return
	}
	if s.claim() != nil {
		select {
		case s.ended <- syscall.SIGTERM:
		default:
		}
		return
	}
	s.shell.saveAgain()
	s.jobs.saveAgain()
}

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
	welcome.Capabilities = wire.Capabilities()
	session, err := wire.Serve(stream, welcome)
	if err != nil {
		return
	}
	defer session.Close()
	go func() {
		_, _ = io.Copy(io.Discard, attached)
		session.Close()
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

// turns bounds how many goroutines do something at once.
type turns chan struct{}

func (t turns) take() { t <- struct{}{} }
func (t turns) give() { <-t }
