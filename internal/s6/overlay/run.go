package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/sys/paths"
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
		for _, name := range []string{"halt", "poweroff", "reboot"} {
			err = errors.Join(err, os.Symlink(o.tools, filepath.Join(filepath.Dir(paths.S6Halt), name)))
		}
	}
	workdir, _ := os.Getwd() // A folder that is gone has no name.
	return errors.Join(err, writeExitCode(0), os.WriteFile(paths.S6Workdir, []byte(workdir+"\n"), 0o644))
}

// ownRunFlag is the flag of `docker run` that gives this user a /run of its own.
func ownRunFlag() string {
	if os.Geteuid() == 0 {
		return "--tmpfs /run:exec"
	}
	return fmt.Sprintf("--tmpfs /run:exec,uid=%d,gid=%d", os.Geteuid(), os.Getegid())
}

// checkRun names what s6-overlay would repair about /run, with its setuid helper, before any script looks.
func (o *Overlay) checkRun() (problems folders.Problems) {
	if !o.HasFolders() {
		return nil
	}
	var run syscall.Stat_t
	if uid := os.Geteuid(); uid != 0 && syscall.Stat("/run", &run) == nil && int(run.Uid) != uid {
		text := fmt.Sprintf("it belongs to uid %d, and scripts may expect it to be this user's; add %s", run.Uid, ownRunFlag())
		problems = append(problems, folders.Problem{Severity: folders.Notice, Place: "/run", Text: text})
	}
	if target, err := filepath.EvalSymlinks("/var/run"); err == nil && target == "/var/run" {
		text := "it is not a link to /run, so /var/run/s6 and /var/run/service do not exist; run `rm -r /var/run && ln -s /run /var/run` in the Dockerfile"
		problems = append(problems, folders.Problem{Severity: folders.Notice, Place: "/var/run", Text: text})
	}
	return problems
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

// linkWithContenv gives an image that has none the /usr/bin/with-contenv that older scripts name.
// Where that is refused, the reader starts such scripts through /command itself.
func (o *Overlay) linkWithContenv() {
	if o.tools != "" {
		_ = os.Symlink(filepath.Join(paths.S6Commands, "with-contenv"), "/usr/bin/with-contenv")
		_ = syscall.Rmdir("/var/run") // Only an empty folder gives way.
		_ = os.Symlink("/run", "/var/run")
	}
}
