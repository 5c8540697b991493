package spec

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/settings"
)

// Where a task's home folder is mounted, and the profile's files within it.
const (
	Home         = home
	ProfileFiles = profileFiles
)

// User is who runs the commands in a container of the image.
func (sp *Spec) User(im Image) string {
	if sp.config.User == sp.hostUser {
		return sp.engine.OwnUser(sp.hostUser, sp.site.Paths)
	}
	return cmp.Or(sp.config.User, im.User)
}

// TmpfsTargets lists where a tmpfs of ours would hide the image's files.
func (sp *Spec) TmpfsTargets(im Image) []string {
	var host container.HostConfig
	host.Tmpfs, im.Large = map[string]string{}, nil
	sp.addTmpfs(&container.Config{}, &host, im, false)
	return slices.Sorted(maps.Keys(host.Tmpfs))
}

// FillLimit is how many bytes of the image's files a tmpfs may start with. They count against the memory limit.
func (sp *Spec) FillLimit() int64 { return tmpfsCap(16*units.MiB, sp.host.Memory/8) }

// TargetOf says where one of Folders is mounted.
func TargetOf(folder string) string {
	if filepath.Base(folder) == "home" {
		return home
	}
	return settings.Workspace
}

// IsMounted reports whether a path in the sandbox lies in a mount that comes from the settings or
// the profile, and that is below the folder top.
func (sp *Spec) IsMounted(top, name string) bool {
	for ; name != top && name != "/"; name = path.Dir(name) {
		if sp.taken(name) {
			return true
		}
	}
	return false
}

// IsMountPoint reports whether the engine may have made a file or folder, only to mount on it.
func (sp *Spec) IsMountPoint(name string) bool {
	return hostpath.Within(profileFiles, name) || sp.taken(name)
}

// NoCopy keeps the engine from copying the image's files into one of the task's volumes.
func (sp *Spec) NoCopy(volume string) {
	for _, m := range sp.host.Mounts {
		if m.Source == volume && m.VolumeOptions != nil {
			m.VolumeOptions.NoCopy = true
		}
	}
}

// Volumes names the task's persistent volumes on a remote engine.
func (sp *Spec) Volumes() []string {
	var names []string
	for _, m := range sp.host.Mounts {
		if slices.Contains(sp.VolumeTargets, m.Target) {
			names = append(names, m.Source)
		}
	}
	return names
}
