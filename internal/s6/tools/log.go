package tools

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/s6/envdir"
	"hermes-supervisor/internal/s6/execline"
	"hermes-supervisor/internal/s6/logscript"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
)

// logutilService logs its input to a folder, as nobody.
func logutilService(args []string) error {
	options, rest, err := parseOptions(args, "f:")
	if err != nil || len(rest) == 0 {
		return errUsage
	}
	for _, o := range options {
		// Open for writing too, a named pipe does not end when its last writer goes.
		fd, err := unix.Open(o.value, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err == nil {
			err = unix.Dup3(fd, 0, 0)
		}
		if err != nil {
			return fmt.Errorf("unable to open %s: %w", o.value, err)
		}
	}
	script, _, _ := envdir.Container().Value("S6_LOGGING_SCRIPT") // Mostly there is none.
	script = cmp.Or(script, os.Getenv("S6_LOGGING_SCRIPT"), "n20 s1000000 T")
	if os.Geteuid() == 0 {
		nobody, err := identity.Lookup("nobody")
		if err != nil {
			return exitcode.With(exitcode.Failed, err)
		}
		if err := changeUser(nobody); err != nil {
			return err
		}
	}
	if !strings.HasPrefix(rest[0], "/") {
		rest[0] = "./" + rest[0]
	}
	return s6log(append(strings.Fields("-- "+script), rest[0]))
}

// s6log leaves the work to s6's own s6-log where the image has one, since that knows more directives.
func s6log(args []string) error {
	if original := execline.Original("s6-log", os.Getenv("PATH")); original != "" {
		return become(append([]string{original}, args...))
	}
	options, directives, err := parseOptions(args, "bpqvd:l:t:")
	if err != nil || len(directives) == 0 {
		return errUsage
	}
	notice, longest, stops := -1, 8192, []os.Signal{syscall.SIGHUP, syscall.SIGTERM}
	for _, o := range options {
		switch o.letter {
		case 'd':
			notice, err = o.number()
		case 'l':
			longest, err = o.number()
		case 'p':
			stops = stops[:1]
			signal.Ignore(syscall.SIGTERM)
		}
		if err != nil {
			return err
		}
	}
	script, err := logscript.Parse(directives, func(err error) { warn("s6-log", "%v", err) })
	if err != nil {
		return exitcode.With(codeUsage, err)
	}
	if err := script.Open(); err != nil {
		return err
	}
	defer script.Close()
	stop, err := onSignal(stops, script.Rotate)
	if err != nil {
		return err
	}
	if notice >= 0 {
		_, _ = unix.Write(notice, []byte("\n")) // Nobody need be listening.
		unix.Close(notice)
	}
	return copyLines(script, cmp.Or(longest, 1<<30), stop)
}

// onSignal returns a descriptor that can be read once one of stops has come. ALRM calls rotate.
func onSignal(stops []os.Signal, rotate func()) (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, append(stops, syscall.SIGALRM)...)
	go func() {
		for <-signals == syscall.SIGALRM {
			rotate()
		}
		unix.Close(ends[1])
	}()
	return ends[0], nil
}

// copyLines feeds the input to a script until it ends, or until stop can be read. It never reads
// what it will not write: the rest stays in the pipe for the next logger. Once nobody can write to
// the pipe there is no next logger, and it reads to the end.
func copyLines(script *logscript.Script, longest, stop int) error {
	var pending []byte
	defer func() { script.Write(pending, longest) }()
	for chunk := make([]byte, 64<<10); ; {
		watched := []unix.PollFd{{Fd: 0, Events: unix.POLLIN}, {Fd: int32(stop), Events: unix.POLLIN}}
		n, err := unix.Poll(watched, -1)
		if finalOutput := watched[0].Revents&unix.POLLHUP != 0; err == nil && watched[1].Revents != 0 && !finalOutput {
			return nil
		} else if err == nil {
			n, err = unix.Read(0, chunk)
		}
		switch {
		case errors.Is(err, syscall.EINTR), errors.Is(err, syscall.EAGAIN):
			continue
		case err != nil:
			return fmt.Errorf("unable to read the input: %w", err)
		case n == 0:
			return nil
		}
		pending = append(pending, chunk[:n]...)
		whole := bytes.LastIndexByte(pending, '\n') + 1
		whole += max(len(pending)-whole-1, 0) / longest * longest
		script.Write(pending[:whole], longest)
		pending = append(pending[:0], pending[whole:]...)
	}
}
