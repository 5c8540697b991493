package gateway

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

const (
	lockFile = "gateway.lock"
	lockPoll = 20 * time.Millisecond
	// replaceGrace lets the gateway that is being replaced drain and remove its sandboxes.
	replaceGrace = defaultStopTimeout + 2*time.Second
)

// profileLock makes its process the profile's only gateway. It is a POSIX record lock: the kernel
// names its holder, frees it when the holder dies, and does not pass it to children.
type profileLock struct {
	profile profiles.Profile
	file    *os.File
}

// lockProfile takes the lock. With replace, it first ends the process that holds it.
func lockProfile(ctx context.Context, p profiles.Profile, replace bool) (*profileLock, error) {
	file, err := safefile.Open(filepath.Join(p.Home, lockFile), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o644)
	if advice := privilege.ChownAdvice(p.Home); err != nil && advice != "" {
		return nil, exitcode.Errorf(exitcode.BadConfig, "cannot lock profile %s: %w; %s", p.Name, err, advice)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock profile %s: %w; remove that file, and check that uid %d may write to its folder", p.Name, err, os.Getuid())
	}
	l := &profileLock{profile: p, file: file}
	if err := l.acquire(ctx, replace); err != nil {
		l.release()
		return nil, err
	}
	return l, nil
}

func (l *profileLock) release() { _ = l.file.Close() }

func (l *profileLock) acquire(ctx context.Context, replace bool) error {
	for {
		err := unix.FcntlFlock(l.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return fmt.Errorf("cannot lock %s: %w; the data volume must support file locks", l.file.Name(), err)
		}
		switch pid, held := l.holder(); {
		case !held:
		case pid <= 0:
			return fmt.Errorf("profile %s already has a gateway in another container; stop that one first", l.profile.Name)
		case !replace:
			return fmt.Errorf("profile %s already has a gateway (pid %d); add --replace to take its place", l.profile.Name, pid)
		default:
			if err := l.evict(ctx, pid); err != nil {
				return err
			}
		}
	}
}

// holder asks the kernel who has the lock. The pid is not positive for a process out of our sight.
func (l *profileLock) holder() (pid int, held bool) {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(l.file.Fd(), unix.F_GETLK, &lock); err != nil {
		return 0, true
	}
	return int(lock.Pid), lock.Type != unix.F_UNLCK
}

// evict returns once pid no longer holds the lock.
func (l *profileLock) evict(ctx context.Context, pid int) error {
	// The handle is taken before the holder is checked again, so a reused pid is never signalled.
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	holds := func() bool { now, held := l.holder(); return held && now == pid }
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if !holds() {
			return nil
		}
		if err := process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("cannot end the gateway of profile %s (pid %d): %w; stop it as its own user", l.profile.Name, pid, err)
		}
		for deadline := time.Now().Add(replaceGrace); holds() && time.Now().Before(deadline); {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(lockPoll):
			}
		}
	}
	if holds() {
		return fmt.Errorf("the gateway of profile %s (pid %d) did not end when killed; check the data volume for a hung mount", l.profile.Name, pid)
	}
	return nil
}
