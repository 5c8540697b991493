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

	"hermes-supervisor/internal/sys/paths"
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

// RunFile reports whether an entry at the top of a profile is run-time state, which a copy of the profile
// must not include: state, intent, a pid or a lock, or a temporary or saved copy of one.
func RunFile(name string) bool {
	for _, file := range []string{stateFile, intentFile, plannedStopFile, processesFile} {
		if strings.HasPrefix(strings.TrimLeft(name, "."), strings.TrimLeft(file, ".")) {
			return true
		}
	}
	switch name {
	case paths.ServerFolder:
		return true
	case "uv.lock", "poetry.lock", "yarn.lock", "Cargo.lock", "flake.lock", "Gemfile.lock", "Pipfile.lock", "bun.lock", "composer.lock":
		return false // These files pin dependency versions; they are not locks.
	}
	return strings.HasSuffix(name, ".pid") || strings.HasSuffix(name, ".lock")
}

var errMalformed = errors.New("malformed")

// corrupt reports whether err is a fault of the file, as opposed to a transient one such as running out of
// descriptors.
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
	// keepOld first renames the existing entry, to keep it. A rename needs no disk space, and works for a
	// folder too.
	keepOld bool
}

// commit writes and syncs all temporary files before it renames any, in order, so that a full disk changes
// nothing. Each writer reuses its own temporary names, so crashes do not leave more and more files.
func (p Profile) commit(writer string, updates ...update) (err error) {
	if len(updates) == 0 {
		return nil
	}
	tempPath := func(u update) string {
		return filepath.Join(p.Home, "."+strings.TrimPrefix(u.name, ".")+"."+writer+".tmp")
	}
	defer func() {
		if err != nil {
			for _, u := range updates {
				_ = safefile.Remove(tempPath(u))
			}
		}
	}()
	for _, u := range updates {
		if err := writeTemp(tempPath(u), u.data); err != nil {
			return p.writeError(u, err)
		}
	}
	for _, u := range updates {
		path := filepath.Join(p.Home, u.name)
		if u.keepOld {
			aside := path + ".corrupt-" + time.Now().UTC().Format("20060102T150405.000000Z")
			if err := safefile.Rename(path, aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return p.writeError(u, err)
			}
		}
		if err := safefile.Rename(tempPath(u), path); err != nil {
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

func writeTemp(path string, data []byte) error {
	if err := safefile.RemoveAll(path); err != nil {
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
