package docker

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"hermes-supervisor/internal/safefile"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/spec"
)

// makeFolders makes what the sandbox mounts. The plan has refused any link on the way to them.
func (c *connection) makeFolders(user string) error {
	// The home of a profile that has just been deleted must not come back.
	_, err := os.Stat(c.opts.Home)
	if err == nil && len(c.spec.Folders) > 0 {
		err = makePrivate(c.settings.SandboxDir)
	}
	for _, folder := range c.spec.Folders {
		if err == nil {
			err = os.MkdirAll(folder, 0o755)
		}
		if err == nil && c.spec.IsStranger(user) {
			// Safe inside a private folder. It fails once the sandbox has taken the folder for itself.
			_ = os.Chmod(folder, 0o777)
		}
	}
	if err != nil {
		return mark(sandbox.Errorf(sandbox.CodeFailed, "cannot make the sandbox's folders: %w", err), errNotSetUp)
	}
	for _, folder := range c.spec.Sources {
		_ = os.MkdirAll(folder, 0o755) // Failing that, the engine makes it or says that it is missing.
	}
	return nil
}

// makePrivate keeps the host's other users away from what a sandbox leaves, such as a setuid program.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() == 0o700 {
		return err
	}
	if err := os.Chmod(dir, 0o700); err == nil {
		return nil
	}
	// Someone else's folder, such as a mount of its own: close the level below instead.
	inner := filepath.Join(dir, "docker")
	if err := os.MkdirAll(inner, 0o700); err != nil {
		return err
	}
	return os.Chmod(inner, 0o700)
}

// recordFile names the task's last container, so that a later process can tell that it was lost.
// It lies beside the mounted folders, out of the sandbox's reach.
func recordFile(s settings.Settings, task string) string {
	return filepath.Join(spec.TaskFolder(s, task), ".container")
}

func (c *connection) remember(id string) {
	c.mu.Lock()
	delete(c.started, c.Task)
	c.mu.Unlock()
	if len(c.spec.Folders) > 0 && c.spec.Identity.Process == "" {
		// Only a notice depends on it, so it is not worth a sync, nor a failure.
		if f, err := safefile.Open(recordFile(c.settings, c.Task), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600); err == nil {
			_, _ = f.WriteString(c.spec.Identity.Name() + " " + id + "\n")
			_ = f.Close()
		}
	}
}

// previous is the task's last container, if there was one. A record that came with a copy of the
// profile has another name in it.
func (c *connection) previous() string {
	if c.Previous != "" {
		return c.Previous
	}
	record, _ := safefile.Read(recordFile(c.settings, c.Task)) // no record, no notice
	if id, ours := strings.CutPrefix(string(record), c.spec.Identity.Name()+" "); ours {
		return strings.TrimSpace(id)
	}
	return ""
}
