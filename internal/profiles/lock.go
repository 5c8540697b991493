package profiles

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// These bound how long the supervisor and the gateway wait for the lock on the state file.
const (
	supervisorTimeout = time.Second
	gatewayTimeout    = 10 * time.Second
)

// lockState keeps PID 1 and the built-in gateway from undoing each other's edit of the state file. If the
// lock cannot be taken in time, the caller continues without it: .gateway-intent, which only PID 1 writes,
// still protects the intent.
func (p Profile) lockState(timeout time.Duration) (unlock func()) {
	f, err := safefile.Open(filepath.Join(p.Home, stateLockFile), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o644)
	if err != nil {
		return func() {}
	}
	for deadline := time.Now().Add(timeout); busy(f, syscall.LOCK_EX) && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	return func() { release(f) }
}

// busy tries to take a lock, and reports whether someone else holds it. On a file system without locks it is
// always false.
func busy(f *os.File, how int) bool {
	return errors.Is(syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// release unlocks before it closes, because a child between fork and exec shares the descriptor.
func release(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	_ = f.Close()
}
