package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// archiveLayout is how lumberjack names an archive of Current. The names sort by time.
const archiveLayout = Current + "-2006-01-02T15-04-05.000"

// IsArchive reports whether name is that of a rotated Current.
func IsArchive(name string) bool {
	_, err := time.Parse(archiveLayout, name)
	return err == nil
}

// archives returns the names of the archives beside the file, oldest first.
func (a *appender) archives() []string {
	dir, err := os.OpenFile(filepath.Dir(a.path), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	names = slices.DeleteFunc(names, func(name string) bool { return !IsArchive(name) })
	slices.Sort(names)
	return names
}

func (a *appender) sibling(name string) string { return filepath.Join(filepath.Dir(a.path), name) }

// nextArchive returns a name that sorts after all others, and whether it is the current time. It is not when
// two rotations fall in one millisecond, or after the clock was set back.
func nextArchive(archives []string) (name string, byClock bool) {
	name = time.Now().UTC().Format(archiveLayout)
	if len(archives) == 0 || name > archives[len(archives)-1] {
		return name, true
	}
	newest, _ := time.Parse(archiveLayout, archives[len(archives)-1])
	return newest.Add(time.Millisecond).Format(archiveLayout), false
}

// rotate archives the file and opens a new one.
//
// A lumberjack.Logger starts a goroutine that never exits, and prunes from it. One Logger per file would cost
// a stack per service and, on a hung disk, a thread. So each writer has one Logger, with pruning off, and
// points it at the file that it is writing.
func (a *appender) rotate(t writeJob) error {
	if !a.owner.proceed() {
		return os.ErrClosed
	}
	a.close()
	archives := a.archives()
	var err error
	if name, byClock := nextArchive(archives); byClock {
		t.rotator.Filename = a.path
		err = errors.Join(t.rotator.Rotate(), t.rotator.Close())
	} else {
		err = os.Rename(a.path, a.sibling(name))
	}
	// An error after the rename, such as a failed chown or no room for the new file, still means that the
	// file was rotated.
	if err != nil {
		if info, statErr := os.Lstat(a.path); statErr == nil && info.Size() > 0 {
			return err
		}
	}
	a.remove(archives, t.limits.keep-1)
	return a.open()
}

func (a *appender) prune(keep int) { a.remove(a.archives(), keep) }

// remove deletes all but the newest keep archives. A failed deletion is retried at the next rotation.
func (a *appender) remove(archives []string, keep int) {
	for _, name := range archives[:max(0, len(archives)-keep)] {
		if a.owner.proceed() {
			_ = unix.Unlink(a.sibling(name))
		}
	}
}

// moveAside renames an unwritable entry at the log's path, and reports whether it did. Another user's log
// becomes an archive; a link, FIFO or folder gets a name that no reader looks for.
func (a *appender) moveAside(openErr error) bool {
	info, err := os.Lstat(a.path)
	if err != nil {
		return false
	}
	name, _ := nextArchive(a.archives())
	if !info.Mode().IsRegular() {
		name, openErr = name+".not-a-log", errNotRegular
	} else if !errors.Is(openErr, fs.ErrPermission) {
		return false
	}
	if os.Rename(a.path, a.sibling(name)) != nil {
		return false
	}
	a.owner.disk.notice(fmt.Sprintf("cannot write %s: %v; renamed it to %s and began a new file", a.path, openErr, name))
	return true
}
