package docker

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

// makeFolders makes what the sandbox mounts. The plan has refused any link on the way to them.
func (c *connection) makeFolders(user string) error {
	// The home of a profile that has just been deleted must not come back.
	_, err := safefile.Stat(c.opts.Home)
	if err == nil && len(c.spec.Folders) > 0 {
		err = makePrivate(c.settings.SandboxDir)
	}
	for _, folder := range c.spec.Folders {
		if err == nil {
			err = safefile.MkdirAll(folder, 0o755)
		}
		if err == nil && c.spec.IsOtherUser(user) {
			// Safe inside a private folder. It fails once the sandbox has taken the folder for itself.
			_ = safefile.Chmod(folder, 0o777)
		}
	}
	if err != nil {
		return mark(sandbox.Errorf(sandbox.CodeFailed, "cannot make the sandbox's folders: %w", err), errNotSetUp)
	}
	for _, folder := range c.spec.Sources {
		_ = safefile.MkdirAll(folder, 0o755) // Failing that, the engine makes it or says that it is missing.
	}
	return nil
}

// makePrivate keeps the host's other users away from what a sandbox leaves, such as a setuid program.
func makePrivate(dir string) error {
	if err := safefile.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if info, err := safefile.Stat(dir); err != nil || info.Mode().Perm() == 0o700 {
		return err
	}
	if err := safefile.Chmod(dir, 0o700); err == nil {
		return nil
	}
	// Someone else's folder, such as a mount of its own: close the level below instead.
	inner := filepath.Join(dir, name)
	if err := safefile.MkdirAll(inner, 0o700); err != nil {
		return err
	}
	return safefile.Chmod(inner, 0o700)
}

// record is what the last start of a task's container left for later processes to read. It lies
// beside the mounted folders, out of the sandbox's reach.
type record struct {
	Name        string `json:"name"`
	ContainerID string `json:"container_id"`
	// Folders are the inodes that the container mounted.
	Folders []uint64 `json:"folders"`
}

const recordName = ".container"

func recordFile(s settings.Settings, task string) string {
	return filepath.Join(spec.TaskFolder(s, task), recordName)
}

// inodes gives 0 for a folder that is missing.
func inodes(folders []string) []uint64 {
	all := make([]uint64, len(folders))
	for i, folder := range folders {
		var stat unix.Stat_t
		if unix.Lstat(folder, &stat) == nil {
			all[i] = stat.Ino
		}
	}
	return all
}

// saveRecord neither syncs nor fails: a sandbox works without its record, on a full disk too.
func (c *connection) saveRecord(id string) {
	c.updateTask(c.Task, func(m *taskState) { m.made, m.startedAt = "", "" })
	if len(c.spec.Folders) == 0 || c.spec.Identity.Process != "" {
		return
	}
	if f, err := safefile.Open(recordFile(c.settings, c.Task), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o600); err == nil {
		_ = json.NewEncoder(f).Encode(record{c.spec.Identity.Name(), id, inodes(c.spec.Folders)})
		_ = f.Close()
	}
}

// loadRecord returns the zero record if there is none, or if it came with a copy of the profile.
func (c *connection) loadRecord() record {
	var r record
	if data, err := safefile.Read(recordFile(c.settings, c.Task)); err != nil || json.Unmarshal(data, &r) != nil || r.Name != c.spec.Identity.Name() {
		return record{}
	}
	return r
}

// foldersMoved reports whether a running container has folders mounted that are no longer the
// profile's. What it wrote there would appear nowhere.
func (c *connection) foldersMoved(id string) bool {
	now, last := inodes(c.spec.Folders), c.loadRecord()
	return slices.Contains(now, 0) || last.ContainerID == id && !slices.Equal(last.Folders, now)
}
