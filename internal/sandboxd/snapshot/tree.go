// Package snapshot reads and rewrites the folders that a checkpoint holds. It follows no link, enters
// no mount, and works through descriptors, so a path may be of any depth that filetree allows.
package snapshot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/filetree"
)

// Places are absolute paths in the sandbox.
type Places struct {
	Workspace, Home, UserHome string
	// UserMounts are the user's mounts, which may be at or above one of those folders.
	UserMounts []string
	// Private is sandboxd's own folder.
	Private string
}

// Tree is the folders that a checkpoint holds.
type Tree struct {
	// Roots maps the names at the top of the tree to their folders.
	Roots map[string]string
	// skipped has the reason for leaving out each absolute path that is met inside a root.
	skipped map[string]string
	// lent holds the names of the roots that are the user's.
	lent map[string]bool
}

// Locate finds the tree and what is mounted in it.
func Locate(places Places) (*Tree, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("cannot tell what is mounted: %w", err)
	}
	t := &Tree{Roots: map[string]string{}, skipped: map[string]string{}, lent: map[string]bool{}}
	for _, mount := range mounts {
		t.skipped[mount.Mountpoint] = filetree.IsMount
	}
	t.skipped[realPath(places.Private)] = ""
	for _, root := range [][2]string{{filetree.Workspace, places.Workspace}, {filetree.Home, places.Home}, {filetree.UserHome, places.UserHome}} {
		name, dir := root[0], inRealFolder(root[1])
		if dir == "/" || t.holds(dir) {
			continue
		}
		t.Roots[name], t.skipped[dir] = dir, ""
		t.lent[name] = slices.ContainsFunc(places.UserMounts, func(mount string) bool { return filetree.Within(realPath(mount), dir) })
	}
	return t, nil
}

func (t *Tree) holds(path string) bool {
	for _, root := range t.Roots {
		if filetree.Within(root, path) {
			return true
		}
	}
	return false
}

// absolute returns where a path of the tree is.
func (t *Tree) absolute(path string) string {
	name, _, _ := strings.Cut(path, "/")
	return t.Roots[name] + path[len(name):]
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}

// inRealFolder leaves the last element as it is: a link in place of a root must not lead a restore elsewhere.
func inRealFolder(path string) string {
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

const (
	folderFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fileFlags   = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
)

// retry repeats a system call that a signal interrupts, as happens on FUSE and network file systems.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}

func openAt(dir int, name string, flags int) (int, error) {
	return retry(func() (int, error) { return unix.Openat(dir, name, flags, 0o600) })
}

func statAt(dir int, name string) (unix.Stat_t, error) {
	return retry(func() (stat unix.Stat_t, err error) {
		err = unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		return stat, err
	})
}

// openUp gives the owner of a file the rights in need, if that is this user, and says whether it changed the
// mode. Root needs none.
func openUp(dir int, name string, stat *unix.Stat_t, need uint32) bool {
	return stat.Mode&need != need && stat.Uid != 0 && int(stat.Uid) == os.Geteuid() && unix.Fchmodat(dir, name, stat.Mode&0o7777|need, 0) == nil
}

func metaOf(stat *unix.Stat_t) filetree.Meta {
	return filetree.Meta{Mode: uint16(stat.Mode & 0o7777), UID: stat.Uid, GID: stat.Gid, Seconds: stat.Mtim.Sec, Nanos: uint32(stat.Mtim.Nsec)}
}

func kindOf(stat *unix.Stat_t) filetree.Kind {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return filetree.File
	case unix.S_IFDIR:
		return filetree.Folder
	case unix.S_IFLNK:
		return filetree.Symlink
	case unix.S_IFIFO:
		return filetree.Pipe
	}
	return filetree.Other
}
