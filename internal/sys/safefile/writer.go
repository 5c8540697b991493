package safefile

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// writerTimeout is how long a file that is open for writing, and does not change, counts as half written.
const writerTimeout = time.Minute

// HasWriter reports whether a file may be half written. It asks for a read lease, which the kernel refuses while a
// file is open for writing. It cannot tell for another user's file, or on a network file system, which refuses for
// other reasons.
func HasWriter(path string) bool {
	f, err := Open(path, os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); !errors.Is(err, unix.EAGAIN) {
		// A child that is being started shares the descriptor, so closing it is not enough.
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		return false
	}
	var disk unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &disk) != nil || slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(disk.Type)) {
		return false
	}
	info, err := f.Stat()
	return err == nil && time.Since(info.ModTime()) < writerTimeout
}
