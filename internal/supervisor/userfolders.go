package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/identity"
	"hermes-supervisor/internal/layout"
	"hermes-supervisor/internal/privilege"
)

// makeUserFolders makes the parts of the run folder that belong to the service user.
func (r *runDir) makeUserFolders(user identity.Identity) error {
	if info, err := os.Lstat(r.Gateways()); err == nil && !info.IsDir() {
		if err := os.Remove(r.Gateways()); err != nil {
			return err
		}
	}
	sockets := r.Gateways()
	if r.linkSocketsToMemory() {
		sockets = r.sockets
	}
	for _, dir := range []string{sockets, r.Local()} {
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := privilege.GiveFolder(dir, user); err != nil {
			return err
		}
	}
	return nil
}

// linkSocketsToMemory keeps the gateways' sockets off a FUSE file system, where it can. The kernel
// finds a socket by its inode, and fuse-overlayfs can take a removed socket's name for the next
// one that gets its inode number: a command for one profile would reach another's gateway.
func (r *runDir) linkSocketsToMemory() bool {
	memory := filepath.Dir(layout.FallbackRunDir)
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
	_ = unix.Statfs(path, &stat) // What cannot be asked is of no known kind.
	return stat.Type
}
