package snapshot

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/filetree"
)

var errMounted = errors.New("something is mounted there")

// openFolder is a folder that changes are being made in. What is due to the folder itself is done when it is left.
type openFolder struct {
	path string
	fd   int
	// formerMode is set if its mode was changed, to let its owner in.
	formerMode *uint32
	meta       *filetree.Meta
	remove     bool
}

// locate returns the open folder that a path is in, and its name there. It leaves the folders that are not on the way.
func (a *applier) locate(path string) (dir int, name string, err error) {
	parent, name := filetree.Split(path)
	for len(a.open) > 0 && !filetree.Within(a.top().path, parent) {
		a.leave()
	}
	if parent == "" {
		if a.tree.Roots[name] == "" || a.tree.lent[name] {
			return 0, "", errMounted
		}
		return unix.AT_FDCWD, a.tree.Roots[name], nil
	}
	if len(a.open) == 0 || a.top().path != parent {
		if _, err := a.enter(parent); err != nil {
			return 0, "", err
		}
	}
	if _, skip := a.tree.skipped[a.tree.absolute(path)]; skip {
		return 0, "", errMounted
	}
	return a.top().fd, name, nil
}

func (a *applier) top() *openFolder { return a.open[len(a.open)-1] }

func (a *applier) enter(path string) (*openFolder, error) {
	dir, name, err := a.locate(path)
	if err != nil {
		return nil, err
	}
	folder := &openFolder{path: path}
	if stat, err := statAt(dir, name); err == nil && kindOf(&stat) == filetree.Folder && openUp(dir, name, &stat, 0o700) {
		folder.formerMode = new(stat.Mode & 0o7777)
	}
	if folder.fd, err = openAt(dir, name, folderFlags); err != nil {
		return nil, err
	}
	a.open = append(a.open, folder)
	return folder, nil
}

func (a *applier) leave() {
	folder := a.top()
	defer unix.Close(folder.fd)
	a.open = a.open[:len(a.open)-1]
	if len(a.open) == 0 && a.changed {
		// The client forgets the restore once it is answered, so a power cut must not undo it.
		a.note(folder.path, unix.Syncfs(folder.fd))
		a.changed = false
	}
	dir, name, err := a.locate(folder.path)
	if folder.formerMode != nil {
		err = errors.Join(err, unix.Fchmod(folder.fd, *folder.formerMode))
	}
	switch {
	case err != nil:
	case folder.remove:
		// What is still in it was left alone on purpose, or has been reported.
		if err = unix.Unlinkat(dir, name, unix.AT_REMOVEDIR); errors.Is(err, unix.ENOTEMPTY) {
			err = nil
		}
	case folder.meta != nil:
		err = a.setMeta(dir, name, *folder.meta)
	}
	a.note(folder.path, err)
}

// hardLink makes name in dir another name of the file at an earlier path of the tree.
func (a *applier) hardLink(first string, dir int, name string) error {
	// The folders on the way that are still open may be closed to their owner otherwise.
	from, rest := unix.AT_FDCWD, strings.Split(first, "/")
	rest[0] = a.tree.Roots[rest[0]]
	for depth, folder := range slices.Backward(a.open) {
		if filetree.Within(folder.path, first) && folder.path != first {
			from, rest = folder.fd, rest[depth+1:]
			break
		}
	}
	for _, element := range rest[:len(rest)-1] {
		if stat, err := statAt(from, element); err == nil && kindOf(&stat) == filetree.Folder && openUp(from, element, &stat, 0o500) {
			defer unix.Fchmodat(from, element, stat.Mode&0o7777, 0) //nolint:errcheck // It has just been changed the other way.
		}
		next, err := openAt(from, element, folderFlags)
		if err != nil {
			return err
		}
		from = next
		defer unix.Close(next)
	}
	return unix.Linkat(from, rest[len(rest)-1], dir, name, 0)
}
