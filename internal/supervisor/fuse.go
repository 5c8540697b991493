package supervisor

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/paths"
)

// holdLeftovers keeps what the last boot left in a run folder on FUSE open for as long as this
// process lives. When fuse-overlayfs lets go of a removed file that is older than its mount, and a
// command is looking for it just then, the file that takes its place can fail with EIO.
func holdLeftovers(dir string) {
	if fileSystem(dir) != unix.FUSE_SUPER_MAGIC {
		return
	}
	entries, _ := os.ReadDir(dir) // The boot most likely works without.
	for _, entry := range entries {
		if !entry.IsDir() {
			_, _ = unix.Open(filepath.Join(dir, entry.Name()), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		}
	}
}

// linkSocketsToMemory keeps the gateways' sockets off a FUSE file system, where it can. The kernel
// finds a socket by its inode, and fuse-overlayfs can take a removed socket's name for the next
// one that gets its inode number: a command for one profile would reach another's gateway.
func (r *runDir) linkSocketsToMemory() bool {
	memory := filepath.Dir(paths.FallbackRunDir)
	if fileSystem(string(r.RunDir)) != unix.FUSE_SUPER_MAGIC || fileSystem(memory) != unix.TMPFS_MAGIC {
		return false
	}
	dir, err := os.MkdirTemp(memory, "hermes-gateways-")
	if err != nil {
		return false
	}
	// The link is relative, so that it also works from outside, through /proc/PID/root.
	from, err := filepath.EvalSymlinks(string(r.RunDir))
	if err != nil || os.Symlink(strings.Repeat("../", strings.Count(from, "/"))+dir[1:], r.Gateways()) != nil {
		_ = os.Remove(dir) // It is empty, and ours.
		return false
	}
	r.sockets = dir
	return true
}

func fileSystem(path string) int64 {
	var stat unix.Statfs_t
	_ = unix.Statfs(path, &stat) // After an error the type is 0, which matches none.
	return stat.Type
}
