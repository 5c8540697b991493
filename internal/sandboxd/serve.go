package sandboxd

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/network"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/sys/threads"
)

const (
	// diskSlots is how many goroutines may wait on the disk at once, each holding a thread.
	diskSlots    = 3
	spareThreads = diskSlots + 4
	memoryLimit  = 48 << 20
	// repairInterval is how often an idle server checks that its folder is still there.
	repairInterval = 5 * time.Second
)

// server owns a sandbox's commands, jobs and shell state.
type server struct {
	at     place
	reaper *proc.Reaper
	limits proc.Limits
	ledger proc.Ledger
	disk   semaphore
	shell  *shellSession
	jobs   *jobTable
	spare  spare
	trust  trustStore
	// userShell is the $SHELL of the last login shell.
	userShell atomic.Pointer[string]
	// network is used only under egress rules.
	network network.Network
	// editing is held to patch a file, and to put a written one in place.
	editing   sync.Mutex
	searching semaphore
	sockets   socketTable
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
	inherited := readHandover()
	if at.contained {
		_ = setUp(at) // Commands can run without it.
	}
	debug.SetMemoryLimit(memoryLimit)
	s := &server{at: at, reaper: proc.NewReaper(), disk: make(semaphore, diskSlots), recovered: make(chan struct{}), ended: make(chan os.Signal, 1)}
	s.searching = make(semaphore, searchSlots)
	signal.Notify(s.ended, syscall.SIGTERM)
	// A signal that is caught here is not ignored in commands, whatever started this process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	threads.Reserve(spareThreads)
	if at.contained {
		s.limits = proc.OpenLimits("/sys/fs/cgroup")
	} else {
		// With no container, only its descent tells that a process is the sandbox's.
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Every kernel that runs Go has it.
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
	s.shell = newShellSession(at.path(shellName), &loginCache{read: s.readLogin})
	go s.shell.login.get(wire.Startup{})
	s.welcome.Restarted = s.ledger.Open(s.lock)
	s.jobs, s.welcome.LostJobs = loadJobs(at.path(jobsName), s.disk)
	s.takeOver(inherited)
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
