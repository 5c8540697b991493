package spec

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox/settings"
)

// tmpfsCap keeps a tmpfs to half of the memory limit. Its pages count against that limit and
// cannot be reclaimed, so a full one would leave no room to run the command that empties it.
func tmpfsCap(size, memory int64) int64 {
	if memory > 0 {
		return min(size, memory/2)
	}
	return size
}

// addTmpfs adds the mounts that are in memory. Where the image has too much for that, it adds an
// anonymous volume, which the engine fills and removes with the container.
func (sp *Spec) addTmpfs(config *container.Config, host *container.HostConfig, im Image, ownInit bool) {
	host.Tmpfs, config.Volumes = maps.Clone(host.Tmpfs), maps.Clone(sp.config.Volumes)
	user := config.User
	add := func(target, options string, size int64) {
		switch _, added := host.Tmpfs[target]; {
		case added || sp.taken(target):
		case slices.Contains(im.Large, target) && (!sp.judge.On() || isTopLevel(target)): // Deeper, the image could redirect it.
			config.Volumes[target] = struct{}{}
		default:
			host.Tmpfs[target] = fmt.Sprintf("rw,nosuid,%s,size=%s", options, sizeOption(tmpfsCap(size, host.Memory)))
		}
	}
	// A tmpfs takes the mode of the folder beneath it, so its owner is what lets a user write.
	var owner string
	if uid, _, _ := strings.Cut(user, ":"); numeric(user) && !IsRoot(user) {
		owner = "," + sp.engine.tmpfsOwner(uid)
	} else if im.UID != 0 {
		owner = "," + sp.engine.tmpfsOwner(strconv.Itoa(im.UID))
	}
	own := "exec" + owner
	add("/tmp", "exec", 512*units.MiB)
	add("/var/tmp", "noexec", 256*units.MiB)
	if ownInit {
		add("/run", own, 64*units.MiB)
	}
	add("/run", "noexec"+owner, 64*units.MiB)
	if !sp.persistent {
		add(settings.Workspace, own, 10*units.GiB)
		add("/home", own, units.GiB)
		add(home, own, units.GiB)
	}
	for _, target := range im.Volumes {
		add(path.Clean(target), own, units.GiB) // Else the engine makes an anonymous volume.
	}
	host.ShmSize = sp.shm(host.Memory)
}

// shm is the size of /dev/shm. One that the user names is not capped.
func (sp *Spec) shm(memory int64) int64 {
	switch {
	case sp.host.ShmSize != 0:
		return sp.host.ShmSize
	case sp.shmSize != nil:
		return *sp.shmSize
	}
	return tmpfsCap(units.GiB, memory)
}

func (sp *Spec) shmLabel() string {
	if sp.shmSize == nil {
		return ""
	}
	return strconv.FormatInt(*sp.shmSize, 10)
}

func sizeOption(size int64) string {
	if size%units.GiB == 0 {
		return fmt.Sprintf("%dg", size/units.GiB)
	}
	return fmt.Sprintf("%dm", max(size/units.MiB, 1))
}

// Closed lists the mounts that only root can write to when the container starts, and that must be
// opened to its user. The uid of a user known by name is not known before then.
func (sp *Spec) Closed(user string, im Image) []string {
	var targets []string
	if sp.IsOtherUser(user) {
		targets = slices.Clone(sp.VolumeTargets)
	}
	if !sp.persistent && !IsRoot(user) && !numeric(user) {
		targets = append(targets, slices.DeleteFunc([]string{settings.Workspace, "/home", home}, sp.taken)...)
	}
	if !IsRoot(user) { // The user fills them, whatever mode they have in the image.
		targets = append(targets, slices.DeleteFunc([]string{"/tmp", "/var/tmp"}, sp.taken)...)
	}
	for _, target := range im.Large {
		// An anonymous volume has the image's owner, where a tmpfs would have had the user.
		isShared := target == "/tmp" || target == "/var/tmp" || target == "/run"
		if !IsRoot(user) && !isShared && !sp.taken(target) && (user != im.User || !slices.Contains(im.Volumes, target)) {
			targets = append(targets, target)
		}
	}
	return targets
}

func (sp *Spec) tmpfsTooLarge(host *container.HostConfig, shmWasNamed bool) bool {
	tooLarge := func(size int64) bool { return size > tmpfsCap(size, host.Memory) }
	for target, options := range host.Tmpfs {
		_, text, _ := strings.Cut(options, "size=")
		text, _, _ = strings.Cut(text, ",")
		if size, err := units.RAMInBytes(text); err == nil && !sp.taken(target) && tooLarge(size) {
			return true
		}
	}
	return sp.host.ShmSize == 0 && sp.shmSize == nil && !shmWasNamed && tooLarge(host.ShmSize)
}
