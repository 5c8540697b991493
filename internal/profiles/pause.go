package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"hermes-supervisor/internal/sys/safefile"
)

// PauseFolder is at the top of the volume, where a named profile's isolated agent cannot write. It has an
// empty file for each profile that is paused.
const PauseFolder = ".paused"

// PausedError refuses what a paused profile may not do.
type PausedError struct{ Name string }

func (e *PausedError) Error() string {
	return fmt.Sprintf("the profile %s is paused; an operator can resume it with: hermesctl profile resume %[1]s", e.Name)
}

func (v Volume) pauseFile(name string) string { return filepath.Join(string(v), PauseFolder, name) }

// Paused reports whether a profile is on record as paused. It is if the record may not be looked at.
func (v Volume) Paused(name string) bool {
	_, err := os.Lstat(v.pauseFile(name))
	return err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) || err == nil
}

// RecordPause durably saves whether a profile is paused. It writes nothing if the record says so already.
func (v Volume) RecordPause(name string, paused bool) error {
	path := v.pauseFile(name)
	if _, err := os.Lstat(path); paused && err == nil || !paused && !v.Paused(name) {
		return nil
	}
	if !paused {
		if err := safefile.RemoveAll(path); err != nil {
			return err
		}
		return safefile.SyncDir(filepath.Dir(path))
	}
	if err := safefile.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := safefile.Write(path, nil, 0o644); err != nil {
		return err
	}
	return safefile.SyncDir(string(v))
}
