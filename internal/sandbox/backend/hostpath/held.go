package hostpath

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Held is a file or folder that is kept open, so that its device and inode can name nothing else.
type Held struct {
	Device, Inode uint64
	fd            int
}

// Hold opens a path that has no link anywhere on it.
func Hold(path string) (*Held, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ELOOP) {
		return nil, errSealed(path)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &Held{Device: uint64(stat.Dev), Inode: stat.Ino, fd: fd}, nil //nolint:unconvert // It is narrower on some machines.
}

// Close lets go of the file.
func (h *Held) Close() { _ = unix.Close(h.fd) }

func errSealed(path string) error {
	return fmt.Errorf("%s is a link or lies behind one, and isolation mounts nothing through a link on the data volume or another writable mount; put the file or folder itself there", path)
}

// Sealed returns a Resolve that refuses every link in a folder where isolated agents can make them.
func Sealed(agentsCanLinkIn func(dir string) bool) func(path string) (resolved string, exists bool, err error) {
	return func(path string) (string, bool, error) { return resolve(path, agentsCanLinkIn, errSealed) }
}
