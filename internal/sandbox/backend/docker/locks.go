package docker

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/docker/docker/client"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sys/safefile"
)

// lockFor names one byte of idFile. Such a lock works across containers, and dies with its holder.
func lockFor(kind int16, name ...string) *unix.Flock_t {
	offset, _ := strconv.ParseInt(naming.Hash(name...)[:15], 16, 64) // 15 hex digits always fit
	return &unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: offset, Len: 1}
}

func (b *Backend) openLocks(flag int) (*os.File, error) {
	return safefile.Open(filepath.Join(b.opts.Volume, idFile), flag, 0)
}

// lockTask keeps other processes from changing a task's container. Where the volume has no locks,
// or the holder is stuck, it goes on without: the container's name still keeps it the only one.
func (b *Backend) lockTask(ctx context.Context, task string) (unlock func(), err error) {
	f, err := b.openLocks(os.O_RDWR)
	if err != nil {
		return func() {}, nil // The lock is optional.
	}
	unlock = func() { _ = f.Close() }
	held := func() bool {
		err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, lockFor(unix.F_WRLCK, "task", b.opts.Profile, naming.Clean(task)))
		return errors.Is(err, unix.EAGAIN)
	}
	// Waiting counts as a call, so that a hung engine is reported however many are in line.
	err = b.engine.do(ctx, noTimeout, func(ctx context.Context, _ *client.Client) error {
		for until := time.Now().Add(changeTimeout); held() && time.Now().Before(until); {
			if err := pause(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// pause waits between two looks at something that another process is changing.
func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(25 * time.Millisecond):
		return nil
	}
}

// markAlive must precede the making of a container with this process's label, or a reaper would take it.
func (b *Backend) markAlive() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive != nil {
		return
	}
	if f, err := b.openLocks(os.O_RDONLY); err == nil {
		// Where this fails so does isDead's question, which then spares the container.
		_ = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, lockFor(unix.F_RDLCK, "process", b.process))
		b.alive = f
	}
}

// isDead reports whether a process is known to have ended.
func (b *Backend) isDead(process string) bool {
	f, err := b.openLocks(os.O_RDONLY)
	if err != nil {
		return false
	}
	defer f.Close()
	lock := lockFor(unix.F_WRLCK, "process", process)
	return process != b.process && unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type == unix.F_UNLCK
}
