package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// The files in a profile's home that describe one run of its gateway.
const (
	stateFile       = "gateway_state.json"
	intentFile      = ".gateway-intent"
	stateLockFile   = ".gateway-state.lock"
	plannedStopFile = ".gateway-planned-stop.json"
	pidFile         = "gateway.pid"
	processesFile   = "processes.json"
)

// RunFile reports whether an entry at the top of a profile is state, intent, a pid or a lock
// (or a draft or a kept copy of one), which a copy of the profile must not carry.
func RunFile(name string) bool {
	for _, file := range []string{stateFile, intentFile, plannedStopFile, processesFile} {
		if strings.HasPrefix(strings.TrimLeft(name, "."), strings.TrimLeft(file, ".")) {
			return true
		}
	}
	switch name {
	case "uv.lock", "poetry.lock", "yarn.lock", "Cargo.lock", "flake.lock", "Gemfile.lock", "Pipfile.lock", "bun.lock", "composer.lock":
		return false // These pin versions; they lock nothing.
	}
	return strings.HasSuffix(name, ".pid") || strings.HasSuffix(name, ".lock")
}

var errMalformed = errors.New("malformed")

// corrupt tells a fault of the file from one of the moment, such as running out of descriptors.
func corrupt(err error) bool {
	for _, kind := range []error{errMalformed, safefile.ErrNotRegular, safefile.ErrTooLarge, fs.ErrPermission, syscall.ELOOP, syscall.ENXIO, syscall.ENOTDIR} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// update is the next content of one file in a profile's home.
type update struct {
	name string
	data []byte
	// keepOld moves what is there aside first. A move needs no room, and works for a folder too.
	keepOld bool
}

// commit writes and syncs all drafts before it renames any, in order, so that a full disk changes
// nothing. Each writer has its own draft names, which it reuses: kills do not pile drafts up.
func (p Profile) commit(writer string, updates ...update) (err error) {
	if len(updates) == 0 {
		return nil
	}
	draft := func(u update) string {
		return filepath.Join(p.Home, "."+strings.TrimPrefix(u.name, ".")+"."+writer+".tmp")
	}
	defer func() {
		if err != nil {
			for _, u := range updates {
				_ = os.Remove(draft(u))
			}
		}
	}()
	for _, u := range updates {
		if err := writeDraft(draft(u), u.data); err != nil {
			return p.writeError(u, err)
		}
	}
	for _, u := range updates {
		path := filepath.Join(p.Home, u.name)
		if u.keepOld {
			aside := path + ".corrupt-" + time.Now().UTC().Format("20060102T150405.000000Z")
			if err := os.Rename(path, aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return p.writeError(u, err)
			}
		}
		if err := os.Rename(draft(u), path); err != nil {
			return p.writeError(u, err)
		}
	}
	return safefile.SyncDir(p.Home)
}

func (p Profile) writeError(u update, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("write %s: %w", filepath.Join(p.Home, u.name), err)
}

func writeDraft(path string, data []byte) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	f, err := safefile.Open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// How long each side waits for the other to finish with the state file.
const (
	supervisorTimeout = time.Second
	gatewayTimeout    = 10 * time.Second
)

// lockState keeps PID 1 and the built-in gateway from undoing each other's edit of the state
// file. When the lock cannot be had, the caller goes on without it: .gateway-intent, which only
// PID 1 writes, still protects the intent.
func (p Profile) lockState(patience time.Duration) (unlock func()) {
	f, err := safefile.Open(filepath.Join(p.Home, stateLockFile), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o644)
	if err != nil {
		return func() {}
	}
	for deadline := time.Now().Add(patience); busy(f, syscall.LOCK_EX) && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	return func() { release(f) }
}

// busy tries to take a lock, and reports whether someone else has it. A file system without
// locks is never busy.
func busy(f *os.File, how int) bool {
	return errors.Is(syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// release unlocks before it closes, because a child between fork and exec shares the descriptor.
func release(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	_ = f.Close()
}
