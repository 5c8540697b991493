package sandboxd

import (
	"bytes"
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/procstat"
)

// restTimeout bounds the wait for a program that never reads, or never rests.
const restTimeout = 2 * time.Second

// typeLocked writes a request's data. A program tells the Escape key from the start of a sequence by a timer, so the
// client pauses after one. The pause begins once that timer runs, and ends once the program has acted on it.
func (in *jobInput) typeLocked(ctx context.Context, data []byte) error {
	if in.afterEscape {
		in.awaitRest(ctx)
	}
	_, err := in.writeLocked(ctx, data, inputTimeout)
	if in.afterEscape = err == nil && in.terminal && bytes.HasSuffix(data, []byte("\x1b")); in.afterEscape {
		in.awaitRest(ctx)
	}
	return err
}

func (in *jobInput) awaitRest(ctx context.Context) {
	for start := time.Now(); ctx.Err() == nil && time.Since(start) < restTimeout && in.isBusy(); {
		time.Sleep(5 * time.Millisecond)
	}
}

// isBusy reports whether the terminal has input that a read would return, or a process in its foreground is at work.
func (in *jobInput) isBusy() (busy bool) {
	_ = control(in.file, func(fd int) error { // A closed terminal is not busy.
		peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDONLY|unix.O_NOCTTY|unix.O_CLOEXEC)
		if errno != 0 {
			return errno
		}
		defer unix.Close(int(peer))
		// Unlike TIOCINQ, poll also sees what the kernel has yet to pass on.
		unread := []unix.PollFd{{Fd: int32(peer), Events: unix.POLLIN}}
		_, interrupted := unix.Poll(unread, 0)
		foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		busy = foreground > 0 && (interrupted != nil || unread[0].Revents == unix.POLLIN ||
			slices.ContainsFunc(procstat.All(), func(p procstat.Stat) bool { return p.Group == foreground && p.Busy }))
		return err
	})
	return busy
}
