package setup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
)

// readMounts takes a missing file to ask for nothing.
func readMounts(dir string) (mounts wire.Mounts, err error) {
	data, err := os.ReadFile(filepath.Join(dir, wire.MountsName))
	if errors.Is(err, fs.ErrNotExist) {
		return mounts, nil
	} else if err == nil {
		err = json.Unmarshal(data, &mounts)
	}
	return mounts, err
}

// Confirm checks that each mount is the file or folder that the backend meant, and not one that a link led the engine to.
func Confirm(dir string) error {
	mounts, err := readMounts(dir)
	for i := 0; err == nil && i < len(mounts.Expected); i++ {
		err = confirm(mounts.Expected[i])
	}
	return err
}

func confirm(want wire.Mount) error {
	var got, below unix.Stat_t
	err := unix.Lstat(want.At, &got)
	if err == nil && want.Anchor != "" {
		err = statBelow(want.Anchor, want.Below, &below)
		want.Device, want.Inode = uint64(below.Dev), below.Ino //nolint:unconvert // It is narrower on some machines.
	}
	if err == nil && (uint64(got.Dev) != want.Device || got.Ino != want.Inode) { //nolint:unconvert // See above.
		err = errors.New("it is another file or folder")
	}
	if err != nil {
		return fmt.Errorf("the mount for %s is not what was checked: %w", want.Target, err)
	}
	return nil
}

// statBelow follows no link.
func statBelow(anchor, name string, stat *unix.Stat_t) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, filepath.Join(anchor, name), &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fstat(fd, stat)
}

// Link makes the links to the mounts that are not at their usual places.
func Link(dir string) error {
	mounts, err := readMounts(dir)
	if err != nil {
		return err
	}
	for _, l := range mounts.Links {
		if err := link(l); err != nil {
			return fmt.Errorf("cannot put the mount at %s: %w; choose an empty place, or a top-level folder such as /data", l.Path, err)
		}
	}
	return nil
}

func link(l wire.Link) error {
	if l.Merge {
		entries, err := os.ReadDir(l.To)
		for _, entry := range entries {
			_ = os.Symlink(filepath.Join(l.To, entry.Name()), filepath.Join(l.Path, entry.Name())) // An inner mount has the name.
		}
		return err
	}
	if to, _ := os.Readlink(l.Path); to == l.To {
		return nil
	}
	// Only an old link or mount point gives way. Remove refuses a folder that holds anything.
	if info, err := os.Lstat(l.Path); err == nil && (!info.Mode().IsRegular() || info.Size() == 0) {
		_ = os.Remove(l.Path)
	}
	if err := os.MkdirAll(filepath.Dir(l.Path), 0o755); err != nil {
		return err
	}
	return os.Symlink(l.To, l.Path)
}
