package overlay

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// makeRunFolders clears what the last boot left under /run, and makes the folders anew.
func (o *Overlay) makeRunFolders() error {
	run, err := os.OpenRoot("/run")
	if err != nil {
		return err
	}
	defer run.Close()
	// Kubernetes' emptyDir lets anyone put a folder of their own in the place of root's.
	if info, err := run.Stat("."); err == nil && info.Mode()&0o022 != 0 {
		_ = os.Chmod("/run", info.Mode()|fs.ModeSticky) // Whoever may not has no rights to protect.
	}
	for _, dir := range []string{paths.S6Scan, "/run/s6", "/run/s6-rc", filepath.Dir(paths.S6ExitCode)} {
		wipe(run, filepath.Base(dir))
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if info, err := os.Lstat(dir); err != nil || (os.Geteuid() == 0 && info.Sys().(*syscall.Stat_t).Uid != 0) {
			return fmt.Errorf("%s is not root's", dir)
		}
	}
	if err := os.MkdirAll(filepath.Dir(paths.S6Halt), 0o755); err != nil {
		return err
	}
	// The service user may add entries, which run as that user, and cannot touch root's.
	if o.User.UID != o.reader.Admin.UID && os.Lchown(paths.S6Scan, 0, o.User.GID) == nil {
		err = os.Chmod(paths.S6Scan, 0o775|fs.ModeSticky)
	}
	if o.tools != "" {
		err = errors.Join(err, os.Symlink(o.tools, paths.S6Halt))
	}
	return err
}

// wipe removes a tree, follows no link, and leaves alone whatever is mounted in it.
func wipe(parent *os.Root, name string) {
	if !errors.Is(parent.Remove(name), syscall.ENOTEMPTY) {
		return
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".") // What stays is reported by whatever it is in the way of.
	for _, entry := range entries {
		wipe(dir, entry.Name())
	}
	_ = parent.Remove(name)
}

func mayExecute(dir string) bool {
	var mount unix.Statfs_t
	return unix.Statfs(dir, &mount) == nil && mount.Flags&unix.ST_NOEXEC == 0
}

// writeEnvironment writes each variable with the one newline that with-contenv drops, so that an
// empty value and one that ends in a newline both come back as they were.
func writeEnvironment(env []string) error {
	if err := os.MkdirAll(paths.S6Environment, 0o755); err != nil {
		return err
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if name == "" || name[0] == '.' || len(name) > unix.NAME_MAX || strings.Contains(name, "/") {
			continue
		}
		if err := os.WriteFile(filepath.Join(paths.S6Environment, name), []byte(value+"\n"), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// linkWithContenv gives an image that has none the /usr/bin/with-contenv that older scripts name.
// Where that is refused, the reader starts such scripts through /command itself.
func (o *Overlay) linkWithContenv() {
	if o.tools != "" {
		_ = os.Symlink(filepath.Join(paths.S6Commands, "with-contenv"), "/usr/bin/with-contenv")
		_ = os.Symlink("/run", "/var/run")
	}
}

func copyWorkFolder(s folders.Service) error {
	if !s.Copy {
		return nil
	}
	return privilege.AsRoot(func() error {
		source, err := filepath.EvalSymlinks(s.Source)
		if err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(s.Process.Dir), 0o755), copyTree(source, s.Process.Dir))
		}
		if filepath.Dir(s.Process.Dir) == paths.S6RCCopies {
			makeExecutable(filepath.Join(s.Process.Dir, "run"))
			makeExecutable(filepath.Join(s.Process.Dir, "finish"))
		}
		return err
	})
}

// makeExecutable does for a copy what s6-rc-compile does, on which some images rely.
func makeExecutable(path string) {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 == 0 {
		_ = os.Chmod(path, info.Mode()|0o111) // Starting it reports a file that is still not executable.
	}
}

// copyTree copies folders, files and links with their modes and owners. A link that leads out of
// the tree leads to the same place from the copy.
func copyTree(from, to string) error {
	return filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		duplicate := filepath.Join(to, path[len(from):])
		switch mode := info.Mode(); {
		case mode.IsDir():
			err = os.Mkdir(duplicate, mode.Perm()|0o700)
		case mode.IsRegular():
			err = copyFile(path, duplicate, mode.Perm())
		case mode.Type() == fs.ModeSymlink:
			err = copyLink(path, duplicate, from)
		}
		if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid+owner.Gid != 0 {
			_ = os.Lchown(duplicate, int(owner.Uid), int(owner.Gid)) // Only root can, and anyone else needs no other owner.
		}
		return err
	})
}

func copyFile(from, to string, perm fs.FileMode) error {
	in, err := safefile.Open(from, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	// A child that is forked now would hold the file open for writing, and nobody could run it.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

func copyLink(from, to, tree string) error {
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	if whole := filepath.Join(filepath.Dir(from), target); !filepath.IsAbs(target) && !strings.HasPrefix(whole, tree+"/") {
		target = whole
	}
	return os.Symlink(target, to)
}

// ForgetExitCode removes an exit code that a script has left, because a later cause has one of its own.
func (o *Overlay) ForgetExitCode() {
	if o.tools != "" || o.active {
		_ = privilege.AsRoot(func() error { return os.Remove(paths.S6ExitCode) }) // Mostly there is none.
	}
}

// ExitCode returns the exit code that a script has left, or otherwise.
func (o *Overlay) ExitCode(otherwise int) int {
	var text []byte
	read := func() (err error) {
		text, err = safefile.ReadText(paths.S6ExitCode)
		return err
	}
	if (o.tools == "" && !o.active) || privilege.AsRoot(read) != nil {
		return otherwise
	}
	code, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 31)
	if err != nil {
		o.Log.Warn().Msgf("%s does not hold a number; exiting with %d", paths.S6ExitCode, otherwise)
		return otherwise
	}
	return int(code % 256) // As exit(2) cuts it: finish scripts pass on the 256 that stands for a signal.
}
