package settings

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

const (
	// settleTime is how long a read waits for a file that seems to be half written.
	settleTime   = time.Second
	pollInterval = 20 * time.Millisecond
)

var (
	// lastRead maps a path to the hash of its last whole content, unless that was nothing.
	lastRead sync.Map
	hashSeed = maphash.MakeSeed()
)

// ReadFile reads a file that people edit in place. It waits a moment for one that is being written,
// or has just been emptied or moved aside. Only for a missing one does the error match fs.ErrNotExist.
func ReadFile(path string) ([]byte, error) {
	for deadline := time.Now().Add(settleTime); ; time.Sleep(pollInterval) {
		data, err := safefile.Read(path)
		last, seen := lastRead.Load(path)
		hash, late := maphash.Bytes(hashSeed, data), time.Now().After(deadline)
		switch missing := errors.Is(err, fs.ErrNotExist); {
		case err != nil && !missing, err == nil && last == hash:
			return data, err
		case len(data) == 0 && seen && !late:
		case missing:
			if target, err := os.Readlink(path); err == nil {
				return nil, fmt.Errorf("%s is a link to %s, which does not exist; put that file back, or remove the link", path, target)
			}
			lastRead.Delete(path)
			return nil, err
		case isWhole(path, data):
			if lastRead.Delete(path); len(data) > 0 {
				lastRead.Store(path, hash)
			}
			return data, nil
		case late:
			return nil, fmt.Errorf("a program has %s open for writing, so %w; try again when it has finished", path, ErrIncomplete)
		}
	}
}

// isWhole reports whether the file has no writer, and still holds data.
func isWhole(path string, data []byte) bool {
	if safefile.HasWriter(path) {
		return false
	}
	again, err := safefile.Read(path)
	return err == nil && slices.Equal(data, again)
}

// isSettled reports whether neither of a profile's files has changed lately.
func isSettled(home string) bool {
	return time.Since(modifiedAt(filepath.Join(home, configName))) > settleTime && time.Since(modifiedAt(filepath.Join(home, envName))) > settleTime
}
