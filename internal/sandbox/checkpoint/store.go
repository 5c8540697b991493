// Package checkpoint is the store of a task's checkpoints: a folder of records, and of packs that hold each
// distinct piece of content once. docs/checkpoints.md describes the format.
//
// It trusts neither what a sandbox sends nor what it finds in the folder.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/naming"
)

// Version is that of the stored format.
const Version = 1

// Folder is where a profile's home has a store for each task.
const Folder = "sandboxes/checkpoints"

const (
	versionName = "version"
	lockName    = "lock"
	lockRetry   = 10 * time.Millisecond
)

// The failures that callers tell apart.
var (
	ErrDamaged = errors.New("damaged")
	ErrVersion = errors.New("made by a newer release")
	ErrTooBig  = errors.New("over the size limit")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// Store is one task's checkpoints. Only Records may be called without the lock, and by one goroutine at a time.
type Store struct {
	dir  folder
	lock *os.File
	// blobs is read when it is first needed.
	blobs *blobs
	// untidy says that there may be blobs which nothing uses: a checkpoint was deleted, or one was cut off.
	untidy bool
}

func pathOf(task string) []string { return append(strings.Split(Folder, "/"), naming.Clean(task)) }

// Open opens a task's store, which must be closed. A task that has none is fs.ErrNotExist.
func Open(home, task string) (*Store, error) {
	dir, err := openBelow(home, false, pathOf(task)...)
	if err != nil {
		return nil, err
	}
	return &Store{dir: dir}, nil
}

// Lock is Open, and waits until no other process or goroutine uses the store. With create, it makes a missing one.
func Lock(ctx context.Context, home, task string, create bool) (*Store, error) {
	s, err := lock(ctx, home, task, create)
	if err != nil {
		return nil, err
	}
	if err := s.prepare(create); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func lock(ctx context.Context, home, task string, create bool) (*Store, error) {
	for {
		dir, err := openBelow(home, create, pathOf(task)...)
		if err != nil {
			return nil, err
		}
		s := &Store{dir: dir}
		if held, err := s.tryLock(); held {
			return s, nil
		} else if s.Close(); err != nil {
			return nil, err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// tryLock also fails to get the lock of a store that has just been erased.
func (s *Store) tryLock() (held bool, err error) {
	if s.lock, _, err = s.dir.open(lockName, unix.O_RDWR|unix.O_CREAT); err == nil {
		err = s.dir.failed("lock", lockName, unix.Flock(int(s.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB))
	}
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	var stat unix.Stat_t
	if err == nil {
		err = unix.Fstat(int(s.lock.Fd()), &stat)
	}
	return err == nil && stat.Nlink > 0, err
}

// prepare checks the version, and removes what was cut off.
func (s *Store) prepare(create bool) error {
	current, err := s.checkVersion()
	if err != nil {
		return err
	}
	if s.untidy, err = s.removePartials(); s.untidy {
		_ = s.Collect(Quick, 0) // What it leaves goes with the next deletion.
	}
	if err != nil || current || !create {
		return err
	}
	return s.dir.write(versionName, fmt.Appendln(nil, Version))
}

// checkVersion lets a missing or garbled number pass, since each record has one too.
func (s *Store) checkVersion() (current bool, err error) {
	text, err := s.dir.read(versionName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrDamaged) {
		return false, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err == nil && version > Version {
		return false, newer(version)
	}
	return version == Version, nil
}

func newer(version int) error {
	return fmt.Errorf("%w: the format is version %d, and this release reads version %d", ErrVersion, version, Version)
}

func (s *Store) removePartials() (found bool, err error) {
	names, err := s.dir.names()
	for _, name := range names {
		if strings.HasSuffix(name, partial) {
			found, err = true, errors.Join(err, s.dir.remove(name))
		}
	}
	return found, err
}

// Close drops what has not been committed, and gives up the lock.
func (s *Store) Close() {
	s.unload()
	if s.lock != nil {
		s.lock.Close()
	}
	s.dir.Close()
}

// unload forgets the blobs, and removes those that were not committed.
func (s *Store) unload() {
	if s.blobs != nil {
		s.blobs.close()
		s.blobs = nil
	}
}

func (s *Store) load() (b *blobs, err error) {
	if s.blobs == nil {
		s.blobs, err = loadBlobs(s.dir)
	}
	return s.blobs, err
}

// Erase removes a task's store, of whatever version. The task is first passed to erase, with the store locked.
func Erase(ctx context.Context, home, task string, erase func() error) error {
	s, err := lock(ctx, home, task, false)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return erase()
	} else if err != nil {
		return err
	}
	defer s.Close()
	if err := erase(); err != nil {
		return err
	}
	names, err := s.dir.names()
	// The packs go last, so that a kill leaves no record without its content.
	for _, packs := range []bool{false, true} {
		for _, name := range names {
			if name != lockName && strings.HasSuffix(name, packSuffix) == packs {
				err = errors.Join(err, s.dir.remove(name))
			}
		}
	}
	if err = errors.Join(err, s.dir.remove(lockName)); err == nil {
		_ = unix.Unlinkat(s.dir.fd(), "../"+naming.Clean(task), unix.AT_REMOVEDIR) // Someone may have begun a new one.
	}
	return err
}

// Used reports whether the profile has ever had a checkpoint.
func Used(home string) bool {
	_, err := os.Lstat(filepath.Join(home, Folder))
	return err == nil
}

// Images returns the images that the profile's checkpoints need, and the tasks whose stores are in use, and so
// may be about to need more.
func Images(home string) (needed, busy map[string]bool, err error) {
	tasks, err := listTasks(home)
	needed, busy = map[string]bool{}, map[string]bool{}
	for _, task := range tasks {
		s, openErr := Open(home, task)
		if openErr != nil {
			busy[task] = !errors.Is(openErr, fs.ErrNotExist)
			continue
		}
		held, _ := s.tryLock()
		records, readErr := s.Records()
		busy[task] = !held || readErr != nil
		s.Close()
		for _, r := range records {
			needed[r.Packages.Image] = true
		}
	}
	return needed, busy, err
}

// Hold keeps all of a profile's stores from changing, so that they can be copied, until release is called.
func Hold(ctx context.Context, home string) (release func(), err error) {
	for {
		var held []*Store
		release = func() {
			for _, s := range held {
				s.Close()
			}
		}
		tasks, err := listTasks(home)
		free := true
		for i := 0; i < len(tasks) && free && err == nil; i++ {
			if s, openErr := Open(home, tasks[i]); openErr == nil {
				held = append(held, s)
				free, err = s.tryLock()
			}
		}
		if free && err == nil {
			return release, nil
		}
		// A fork takes two locks, so waiting for one while holding another could deadlock.
		if release(); err != nil {
			return nil, err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func listTasks(home string) ([]string, error) {
	top, err := openBelow(home, false, strings.Split(Folder, "/")...)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer top.Close()
	return top.names()
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(lockRetry):
		return nil
	}
}
