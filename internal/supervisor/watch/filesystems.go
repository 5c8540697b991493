package watch

import (
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

// local lists the file systems that only this kernel changes, so that inotify hears of everything.
var local = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, zfsMagic,
	unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.SQUASHFS_MAGIC, unix.EROFS_SUPER_MAGIC_V1,
}

// deliversEvents reports whether a path is on a file system that is known to.
func deliversEvents(path string) bool {
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) != nil {
		return false
	}
	return slices.Contains(local, uint32(disk.Type)) || disk.Type == unix.FUSE_SUPER_MAGIC && onFuseOverlay(path)
}

// onFuseOverlay tells a rootless container's own files from FUSE mounts that another machine can change.
func onFuseOverlay(path string) bool {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return false
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("fuse.fuse-overlayfs")) // With none, the path is polled.
	return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == stat.Dev })
}

// mount has more than its id, which the kernel gives out again.
type mount struct {
	id, major, minor int
	root, point      string
}

// listMounts returns none if it fails, which counts as a change of all.
func listMounts() map[mount]bool {
	all := make(map[mount]bool)
	mounts, _ := mountinfo.GetMounts(nil)
	for _, m := range mounts {
		all[mount{m.ID, m.Major, m.Minor, m.Root, m.Mountpoint}] = true
	}
	return all
}
