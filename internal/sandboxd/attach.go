package sandboxd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/sys/peercred"
)

// greetingTimeout is how long a server may take to greet before it counts as hung.
const greetingTimeout = 3 * time.Second

// attach hands its stdin and stdout to the server and waits until that is done with them. The
// server then reads and writes the engine's pipes itself, which saves copying every byte.
func attach(at place) error {
	keepDescriptorsFromChildren()
	server, err := connect(at)
	if err != nil {
		return err
	}
	defer server.Close()
	if err := sendStream(server, syscall.Stdin, syscall.Stdout); err != nil {
		return fmt.Errorf("cannot reach the server: %w", err)
	}
	_, err = io.Copy(io.Discard, server)
	return err
}

// sendStream gives the server the descriptors on which to serve a client.
func sendStream(server *os.File, in, out int) error {
	return control(server, func(fd int) error {
		return syscall.Sendmsg(fd, []byte{0}, syscall.UnixRights(in, out), nil, 0)
	})
}

// connect connects to the server. One that is another build of sandboxd is first replaced, if it
// is idle. The folder's lock keeps it idle meanwhile, since only a client can give it work.
func connect(at place) (*os.File, error) {
	lock := at.lock()
	defer closeAll(lock)
	server, pid, err := findServer(at, nil)
	if err != nil || lock == nil || runsCurrentProgram(at, pid) || !becomesIdle(pid) {
		return server, err
	}
	left := retire(at, server, pid)
	defer closeAll(left...)
	server, _, err = findServer(at, left)
	return server, err
}

// findServer connects to a server, and says which process that is. If there is none it starts one,
// which inherits the files of a handover. It kills one that is hung or speaks another protocol.
func findServer(at place, handover []*os.File) (*os.File, int, error) {
	var err error
	for attempt := range 20 {
		time.Sleep(time.Duration(attempt/2) * 10 * time.Millisecond)
		var server *os.File
		var pid int
		if server, pid, err = dial(at); err != nil {
			if err := startServer(at, handover); err != nil {
				return nil, 0, err
			}
			continue
		}
		_ = syscall.Kill(pid, syscall.SIGCONT) // A command may have stopped it; otherwise this does nothing.
		if err = awaitGreeting(server); err == nil {
			return server, pid, nil
		}
		server.Close()
		if errors.Is(err, wire.ErrProtocol) || errors.Is(err, os.ErrDeadlineExceeded) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // If it is gone, so much the better.
		}
	}
	return nil, 0, fmt.Errorf("no server answers in %s: %w", at.dir, err)
}

// awaitGreeting waits in steps, so that time spent in a paused container counts as only one.
func awaitGreeting(server *os.File) (err error) {
	const steps = 6
	for range steps {
		if err = server.SetReadDeadline(time.Now().Add(greetingTimeout / steps)); err != nil {
			return err
		}
		if err = wire.ReadGreeting(server); !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return errors.Join(err, server.SetReadDeadline(time.Time{}))
}

// dial connects to the server's socket and says which process listens there.
func dial(at place) (*os.File, int, error) {
	fd, err := newSocket()
	if err != nil {
		return nil, 0, err
	}
	if err := at.atSocket(func(address *syscall.SockaddrUnix) error { return syscall.Connect(fd, address) }); err != nil {
		_ = syscall.Close(fd)
		return nil, 0, err
	}
	server := os.NewFile(uintptr(fd), socketName)
	peer, err := peercred.Of(server)
	if err == nil && peer.Pid <= 0 {
		err = errors.New("the socket belongs to another container")
	}
	if err != nil {
		server.Close()
		return nil, 0, err
	}
	return server, int(peer.Pid), nil
}

func newSocket() (int, error) {
	return syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
}

// startServer starts a server in a session of its own and waits until it listens or has given
// way to another. Either way it closes its stderr, having said nothing.
func startServer(at place, handover []*os.File) error {
	self, err := at.program()
	if err != nil {
		return err
	}
	argv := []string{self, "serve"}
	if !at.contained {
		argv = append(argv, at.dir)
	} else {
		takeContainersFileLimit()
	}
	if len(at.shared) > 0 {
		argv = confineCommand(at)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	errorOutput, stderr, err := pipeFromChild()
	if err != nil {
		return err
	}
	defer errorOutput.Close()
	env, files := os.Environ(), []uintptr{null.Fd(), null.Fd(), stderr.Fd()}
	for _, file := range handover {
		files = append(files, file.Fd())
	}
	if len(handover) > 0 {
		env = append(env, handoverVariable+"="+strconv.Itoa(len(handover)))
	}
	pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{
		Dir: "/", Env: env, Files: files,
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	stderr.Close()
	if err != nil {
		return fmt.Errorf("cannot start the server: %w", err)
	}
	if said, _ := io.ReadAll(io.LimitReader(errorOutput, 500)); len(said) > 0 {
		firstLine, _, _ := strings.Cut(string(said), "\n")
		return errors.New(firstLine)
	}
	_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // Collects one that gave way.
	return nil
}

// takeContainersFileLimit gives this process, and so the server's commands, the soft limit on open
// files that the container's init has. Now and then runc 1.1 gives an exec the hard limit in its place.
func takeContainersFileLimit() {
	var inits, ours unix.Rlimit
	if unix.Prlimit(1, unix.RLIMIT_NOFILE, nil, &inits) != nil || unix.Getrlimit(unix.RLIMIT_NOFILE, &ours) != nil {
		return
	}
	// An init written in Go has raised its own to one below the hard limit.
	if inits.Max == ours.Max && inits.Cur < inits.Max-1 {
		_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &inits) // Commands work with the higher one too.
	}
}

// stop ends the server, if there is one, its commands, and what those have left running.
func stop(at place) error {
	server, pid, err := dial(at)
	if err != nil {
		return nil // Nothing listens, so there is nothing to stop.
	}
	defer server.Close()
	defer proc.TreeOf(pid).Remember()()
	if awaitGreeting(server) != nil {
		return syscall.Kill(pid, syscall.SIGKILL)
	}
	if err := errors.Join(syscall.Kill(pid, syscall.SIGTERM), server.SetReadDeadline(time.Now().Add(10*time.Second))); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, server)
	return err
}
