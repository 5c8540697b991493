package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/filetree"
	"hermes-supervisor/internal/sandbox/wire"
)

const (
	maxProblems   = 10
	maxShellState = 16 << 20
	// page is the unit in which zeros are left unwritten, which makes a sparse file sparse again.
	page = 4 << 10
)

type applier struct {
	tree      *Tree
	in        *filetree.Reader
	temporary string
	// open holds the folders from a root down to the last path.
	open    []*openFolder
	changed bool
	result  wire.Applied
	// fatal is a failure that every later path would meet too.
	fatal  error
	buffer [block]byte
}

// Apply makes the changes that it reads, and returns the shell's state if they include that. A path that cannot
// be changed is noted in the result, and stops no other. A file is replaced whole, by way of the name temporary.
func (t *Tree) Apply(changes io.Reader, temporary string) (result wire.Applied, shellState []byte, err error) {
	a := &applier{tree: t, in: filetree.NewReader(changes), temporary: temporary}
	for a.fatal == nil {
		action, e, err := a.in.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		switch {
		case err != nil:
			a.fatal = err
		case e.Path == filetree.Shell:
			shellState, a.fatal = io.ReadAll(io.LimitReader(a.in, maxShellState))
		default:
			a.note(e.Path, a.apply(action, e))
		}
	}
	for len(a.open) > 0 {
		a.leave()
	}
	return a.result, shellState, a.fatal
}

func (a *applier) note(path string, err error) {
	if err == nil || a.fatal != nil {
		return
	}
	err = fmt.Errorf("%.300q: %w", a.tree.absolute(path), err)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EIO) || a.in.Err() != nil {
		a.fatal = fmt.Errorf("cannot write %w", err)
	} else if a.result.Failed++; a.result.Failed <= maxProblems {
		a.result.Problems = append(a.result.Problems, err.Error())
	}
}

func (a *applier) apply(action filetree.Action, e filetree.Entry) error {
	dir, name, err := a.locate(e.Path)
	if err == nil {
		switch {
		case action == filetree.Remove:
			err = a.remove(dir, name, e)
		case e.Kind == filetree.Folder:
			err = a.putFolder(dir, name, e, action == filetree.Enter)
		case action == filetree.Keep:
			err = a.setMeta(dir, name, e.Meta)
		default:
			err = a.replace(dir, name, e)
		}
	}
	if action == filetree.Remove && errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (a *applier) remove(dir int, name string, e filetree.Entry) error {
	a.changed = true
	if e.Kind != filetree.Folder {
		return unix.Unlinkat(dir, name, 0)
	}
	folder, err := a.enter(e.Path)
	if err == nil {
		folder.remove = true
	}
	return err
}

func (a *applier) putFolder(dir int, name string, e filetree.Entry, onlyIfMissing bool) error {
	err := unix.Mkdirat(dir, name, 0o700)
	made := err == nil
	if !made && !errors.Is(err, unix.EEXIST) {
		return err
	}
	folder, err := a.enter(e.Path)
	if err == nil && (made || !onlyIfMissing) {
		folder.meta, a.changed = &e.Meta, a.changed || made
	}
	return err
}

func (a *applier) replace(dir int, name string, e filetree.Entry) error {
	a.changed = true
	temporary := a.temporary
	if dir == unix.AT_FDCWD {
		temporary = name + temporary
	}
	err := a.make(dir, temporary, e)
	if errors.Is(err, unix.EEXIST) && unix.Unlinkat(dir, temporary, 0) == nil { // An earlier attempt was cut off.
		err = a.make(dir, temporary, e)
	}
	isHardLink := e.Kind == filetree.File && e.Target != ""
	if err == nil && !isHardLink {
		err = a.setMeta(dir, temporary, e.Meta)
	}
	if err == nil {
		err = unix.Renameat(dir, temporary, dir, name)
	}
	// Renaming one name of a file to another of its names does nothing.
	if err != nil || isHardLink {
		_ = unix.Unlinkat(dir, temporary, 0)
	}
	return err
}

func (a *applier) make(dir int, name string, e filetree.Entry) error {
	switch {
	case e.Kind == filetree.Symlink:
		return unix.Symlinkat(e.Target, dir, name)
	case e.Kind == filetree.Pipe:
		return unix.Mkfifoat(dir, name, 0o600)
	case e.Target != "":
		return a.hardLink(e.Target, dir, name)
	}
	file, err := openAt(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC)
	if err != nil {
		return err
	}
	return errors.Join(a.writeContent(file), unix.Close(file))
}

func (a *applier) writeContent(file int) error {
	var at, written int64
	for more := true; more; {
		// Ending at a page's end keeps the later reads in step with the pages.
		n, readErr := io.ReadFull(a.in, a.buffer[:block-at%page])
		for data := a.buffer[:n]; len(data) > 0; {
			skip, size := nextRun(data, at)
			if err := writeAt(file, data[skip:skip+size], at+int64(skip)); err != nil {
				return err
			}
			if data, at = data[skip+size:], at+int64(skip+size); size > 0 {
				written = at
			}
		}
		if readErr != nil {
			var hole int64
			hole, more = a.in.Hole()
			at += hole
		}
	}
	if err := a.in.Err(); err != nil || written == at {
		return err
	}
	return unix.Ftruncate(file, at)
}

// nextRun finds, in data that belongs at an offset, the pages of zeros at its start and the run of other pages after them.
func nextRun(data []byte, offset int64) (skip, size int) {
	for at := 0; at < len(data); {
		next := min(len(data), at+page-int((offset+int64(at))%page))
		switch isZero := bytes.Equal(data[at:next], zeros[:next-at]); {
		case !isZero:
			size += next - at
		case size > 0:
			return skip, size
		default:
			skip = next
		}
		at = next
	}
	return skip, size
}

func writeAt(file int, data []byte, at int64) error {
	for len(data) > 0 {
		n, err := retry(func() (int, error) { return unix.Pwrite(file, data, at) })
		if err != nil {
			return err
		}
		data, at = data[n:], at+int64(n)
	}
	return nil
}

// setMeta changes only what differs, since a folder that is as it should be may belong to another user.
func (a *applier) setMeta(dir int, name string, want filetree.Meta) error {
	stat, err := statAt(dir, name)
	have := metaOf(&stat)
	if err != nil || have == want {
		return err
	}
	a.changed = true
	newOwner := have.UID != want.UID || have.GID != want.GID
	if newOwner && unix.Fchownat(dir, name, int(want.UID), int(want.GID), unix.AT_SYMLINK_NOFOLLOW) != nil {
		a.result.Unowned++
	}
	// A change of owner drops the setuid and setgid bits.
	if kindOf(&stat) != filetree.Symlink && (have.Mode != want.Mode || newOwner && want.Mode&0o6000 != 0) {
		if err := chmod(dir, name, want); err != nil {
			return err
		}
	}
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Sec: want.Seconds, Nsec: int64(want.Nanos)}}
	err = unix.UtimesNanoAt(dir, name, times, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.EPERM) && kindOf(&stat) == filetree.Folder {
		return nil // Only its owner may, and a sandbox's folders can belong to the service user.
	}
	return err
}

// chmod acts as a member of the file's group: the kernel drops anyone else's setgid bit, and a sandbox's root
// lacks CAP_FSETID.
func chmod(dir int, name string, want filetree.Meta) error {
	if want.Mode&unix.S_ISGID != 0 && os.Geteuid() == 0 && int(want.GID) != os.Getegid() {
		// A change of ids closes this process's /proc files to commands, which report their state through those.
		defer unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0) //nolint:errcheck // It fails only for another value.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = unix.Setfsgid(int(want.GID))  // Without CAP_SETGID it does nothing.
		defer unix.Setfsgid(os.Getegid()) //nolint:errcheck // Going back is always allowed.
	}
	return unix.Fchmodat(dir, name, uint32(want.Mode), 0)
}
