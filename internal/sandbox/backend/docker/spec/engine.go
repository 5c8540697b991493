package spec

import (
	"archive/tar"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"hermes-supervisor/internal/sandbox/backend/hostpath"
)

// Engine is the platform, as the engine describes itself. The zero value is plain Docker, run by root.
type Engine struct {
	Abilities
	Version string
	// Podman, Desktop and Snap say which product it is, or how it was installed.
	Podman, Desktop, Snap bool
	CgroupV2              bool
	Rootless              bool
	// Remap is userns-remap, and RootUID and RootGID are then the host's ids for a container's root.
	Remap            bool
	RootUID, RootGID int
	SELinux          bool
	ContainerdStore  bool
	LiveRestore      bool
}

// String names the platform for people.
func (e Engine) String() string {
	product, traits := "Docker", []string{"cgroup v1"}
	if e.Podman {
		product = "Podman"
	}
	if e.CgroupV2 {
		traits[0] = "cgroup v2"
	}
	for _, trait := range []struct {
		name string
		has  bool
	}{
		{"Docker Desktop", e.Desktop}, {"snap", e.Snap}, {"rootless", e.Rootless}, {"userns-remap", e.Remap},
		{"SELinux", e.SELinux}, {"containerd image store", e.ContainerdStore}, {"live-restore", e.LiveRestore},
	} {
		if trait.has {
			traits = append(traits, trait.name)
		}
	}
	return product + " " + e.Version + " (" + strings.Join(traits, ", ") + ")"
}

// OwnUser is the `uid:gid` by which a container acts as this process's user. A rootless engine
// calls its user root; in a container of that engine, our ids are already in those terms.
func (e Engine) OwnUser(ids string, paths Paths) string {
	if e.Rootless && slices.Equal(paths.Mounts, SamePaths().Mounts) {
		return "0:0"
	}
	return ids
}

// Unconfine lets one of our helper containers reach files of any owner and label. A helper runs
// only our own command, with no network, on one folder.
func (e Engine) Unconfine(host *container.HostConfig) {
	if e.Snap {
		host.SecurityOpt = slices.DeleteFunc(host.SecurityOpt, func(option string) bool { return option == "no-new-privileges" })
	}
	if e.SELinux && len(host.Mounts) > 0 {
		host.SecurityOpt = append(host.SecurityOpt, "label=disable")
	}
	if e.Remap && len(host.Mounts) > 0 {
		host.UsernsMode = "host"
	}
}

// On fits the spec to an engine. It changes the request, and never the shape.
func (sp *Spec) On(engine Engine) { sp.engine = engine }

// isRemapped reports whether every user of the sandbox, root too, is another user on the host.
func (sp *Spec) isRemapped() bool { return sp.engine.Remap && !sp.host.UsernsMode.IsHost() }

// Unmap corrects the owner of an entry that was read from a container. Under userns-remap the
// engine gives the host's ids, but expects the container's.
func (sp *Spec) Unmap(entry *tar.Header) {
	if e := sp.engine; entry != nil && entry.Uid >= e.RootUID && entry.Gid >= e.RootGID {
		entry.Uid, entry.Gid = entry.Uid-e.RootUID, entry.Gid-e.RootGID
	}
}

// tmpfsOwner is the option that gives a tmpfs to the container's user, who has this uid.
func (e Engine) tmpfsOwner(uid string) string {
	if e.Podman {
		return "U"
	}
	return "uid=" + uid
}

// cpuUpdate sets a running container's CPU limit. Podman ignores NanoCPUs there, and reports it again from a quota.
func (e Engine) cpuUpdate(nano int64) *container.Resources {
	if e.Podman {
		const period = 100_000 // microseconds
		return &container.Resources{CPUPeriod: period, CPUQuota: nano / (1e9 / period)}
	}
	return &container.Resources{NanoCPUs: nano}
}

// relabel has SELinux open the sandbox's own folders, and the profile's, to containers. Only a bind
// in -v form can ask for that. A label outlasts the container, so folders elsewhere keep theirs.
func (sp *Spec) relabel(host *container.HostConfig) {
	if !sp.engine.SELinux {
		return
	}
	var ours []string
	for _, here := range slices.Concat([]string{sp.site.Volume, sp.site.Home}, sp.Folders) {
		if there, _, err := sp.site.Shared(here); err == nil {
			ours = append(ours, there)
		}
	}
	host.Binds = slices.Clone(host.Binds)
	host.Mounts = slices.DeleteFunc(host.Mounts, func(m mount.Mount) bool {
		isOurs := slices.ContainsFunc(ours, func(top string) bool { return hostpath.Within(top, filepath.Clean(m.Source)) })
		if m.Type != mount.TypeBind || !isOurs || m.BindOptions != nil || strings.Contains(m.Source+m.Target, ":") {
			return false
		}
		options := "z"
		if m.ReadOnly {
			options = "ro,z"
		}
		host.Binds = append(host.Binds, m.Source+":"+m.Target+":"+options)
		return true
	})
}

// relabelled returns a container's binds that relabel may have made of mounts.
func (sp *Spec) relabelled(host *container.HostConfig) (mounts []mount.Mount) {
	for _, bind := range host.Binds {
		if parts := strings.Split(bind, ":"); len(parts) == 3 && parts[2] == "ro,z" && !slices.Contains(sp.host.Binds, bind) {
			mounts = append(mounts, mount.Mount{Source: parts[0], Target: parts[1]})
		}
	}
	return mounts
}
