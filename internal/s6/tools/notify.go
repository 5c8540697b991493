package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

const (
	// pollerName is the name of the half of s6-notifyoncheck that stays beside the service.
	pollerName = "s6-notifyoncheck-poller"
	// noticeFD is where the poller has the service's readiness pipe.
	noticeFD = 3
)

// polling is what the options of s6-notifyoncheck ask for.
type polling struct {
	check                        []string
	fd, tries                    int
	detach                       bool
	first, pause, perTry, allTry time.Duration
}

func parsePolling(args []string) (p polling, rest []string, err error) {
	p = polling{check: []string{"./data/check"}, fd: -1, tries: 7, first: 10 * time.Millisecond, pause: time.Second}
	options, rest, err := parseOptions(args, "d3:s:T:t:w:n:c:")
	for _, o := range options {
		switch o.letter {
		case 'd':
			p.detach = true
		case '3':
			p.fd, err = o.number()
		case 's':
			p.first, err = o.millis()
		case 'T':
			p.allTry, err = o.millis()
		case 't':
			p.perTry, err = o.millis()
		case 'w':
			p.pause, err = o.millis()
		case 'n':
			p.tries, err = o.number()
		case 'c':
			p.check = []string{paths.S6Commands + "/execlineb", "-Pc", o.value}
		}
		if err != nil {
			break
		}
	}
	return p, rest, err
}

// notifyOnCheck starts the poller with the readiness pipe, and becomes the service without it.
func notifyOnCheck(args []string) error {
	p, program, err := parsePolling(args)
	if err != nil || len(program) == 0 {
		return errUsage
	}
	if p.fd < 0 {
		text, _ := safefile.ReadText("notification-fd") // A missing file holds no number either.
		if p.fd, err = strconv.Atoi(strings.TrimSpace(string(text))); err != nil {
			return exitcode.Errorf(codeUsage, "./notification-fd does not hold a number; write 3 into that file of the service's folder, and call this before any cd")
		}
	}
	if _, err := unix.FcntlInt(uintptr(p.fd), unix.F_SETFD, unix.FD_CLOEXEC); err != nil {
		return fmt.Errorf("descriptor %d is not open: %w; call this from the run script of a service with a notification-fd", p.fd, err)
	}
	pid, err := startPoller(args[:len(args)-len(program)], p.fd)
	if err != nil {
		return fmt.Errorf("unable to start the check: %w", err)
	}
	if p.detach {
		_, _ = syscall.Wait4(pid, nil, 0, nil) // The service is then left no child that it does not know.
	}
	return become(program)
}

func startPoller(options []string, notice int) (pid int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	return syscall.ForkExec(self, append([]string{pollerName}, options...), &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2, uintptr(notice)}})
}

// poll runs the check until it passes. With -d it first starts a copy of itself, and ends.
func poll(args []string) error {
	const detached = "detached"
	p, rest, err := parsePolling(args)
	if err != nil {
		return err
	}
	if p.detach && !slices.Contains(rest, detached) {
		_, err := startPoller(append(args, detached), noticeFD)
		return err
	}
	syscall.CloseOnExec(noticeFD)
	ctx, cancel := withLimit(context.Background(), p.allTry)
	defer cancel()
	go func() {
		// The supervisor closes its end when the service ends.
		for err := error(syscall.EINTR); err == syscall.EINTR; { //nolint:errorlint // It is a bare error number.
			_, err = unix.Poll([]unix.PollFd{{Fd: noticeFD}}, -1)
		}
		cancel()
	}()
	for try, pause := 1, p.first; p.tries == 0 || try <= p.tries; try, pause = try+1, p.pause {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return exitcode.Silently(exitcode.Failed)
		}
		if p.passes(ctx) {
			_, err := syscall.Write(noticeFD, []byte("\n"))
			return err
		}
	}
	warn("s6-notifyoncheck", "the check failed %d times, so the service will not become ready; -n sets the tries", p.tries)
	return exitcode.Silently(exitcode.Failed)
}

func (p polling) passes(ctx context.Context) bool {
	ctx, cancel := withLimit(ctx, p.perTry)
	defer cancel()
	check := exec.CommandContext(ctx, p.check[0], p.check[1:]...)
	check.Stdout, check.Stderr = os.Stdout, os.Stderr
	if err := check.Start(); err != nil {
		warn("s6-notifyoncheck", "unable to run the check: %v", err)
		return false
	}
	return check.Wait() == nil
}

// withLimit is context.WithTimeout, where 0 is no limit.
func withLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, limit)
}
