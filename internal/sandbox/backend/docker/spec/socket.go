package spec

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/paths"
)

// SocketMount is the folder through which a container's sandboxd dials its clients. It is no part of
// the shape, so a container that lacks it stays, and is reached by exec.
type SocketMount struct {
	// Folder is its path here. It is empty if the container has no such mount.
	Folder string
	// HasProgram says that the container runs sandboxd from there, and gets no copy.
	HasProgram bool

	source string
}

// SocketFolders is where the socket folders of a profile's containers are, each named as its container.
func SocketFolders(volume, profile string) string {
	return filepath.Join(volume, paths.SocketsFolder, naming.Clean(profile))
}

// SocketFolderOf returns the name of the socket folder among a container's mounts, or "".
func SocketFolderOf(mounts []container.MountPoint) string {
	if at := slices.IndexFunc(mounts, func(m container.MountPoint) bool { return m.Destination == wire.SocketDir }); at >= 0 {
		if name := path.Base(mounts[at].Source); strings.HasPrefix(name, namePrefix) {
			return name
		}
	}
	return ""
}

func (sp *Spec) socketFolder(name string) string {
	return filepath.Join(SocketFolders(sp.site.Volume, sp.Identity.Profile), name)
}

// SocketMountOf returns the mount that a container has.
func (sp *Spec) SocketMountOf(c *container.InspectResponse) SocketMount {
	if c == nil || SocketFolderOf(c.Mounts) == "" {
		return SocketMount{}
	}
	return SocketMount{Folder: sp.socketFolder(SocketFolderOf(c.Mounts)), HasProgram: slices.Contains(c.Config.Entrypoint, wire.MountedProgram)}
}

// SocketMountFor returns the mount that a new container of the image can use, if the volume allows.
func (sp *Spec) SocketMountFor(im Image) SocketMount {
	folder := sp.socketFolder(sp.Identity.Name())
	source, _, err := sp.site.Shared(folder)
	switch {
	case err != nil: // The engine is remote, or cannot see the volume.
	case im.hasOwnInit(): // keep may then have another user and environment than an exec.
	case sp.engine.SELinux: // Its policy lets no container connect to a process outside.
	case !slices.Contains([]string{"", "runc", "crun"}, sp.host.Runtime): // gVisor and Kata have kernels of their own.
	case sp.isRemapped() && sp.judge.On(): // sandboxd could not tell an agent's gid.
	default:
		// Under isolation an agent can write to the folder. And only root can make sandboxd's own, and read our files.
		isPlainRoot := IsRoot(sp.User(im)) && !sp.isRemapped() && len(sp.host.CapDrop) == 0 && sp.host.UsernsMode == ""
		return SocketMount{Folder: folder, HasProgram: !sp.judge.On() && isPlainRoot && !sp.engine.Desktop, source: source}
	}
	return SocketMount{}
}

// AddSocketMount gives the request what SocketMountFor has returned.
func (r Request) AddSocketMount(m SocketMount) {
	if m.Folder != "" {
		r.Host.Mounts = append(slices.Clip(r.Host.Mounts), mount.Mount{Type: mount.TypeBind, Source: m.source, Target: wire.SocketDir, ReadOnly: true})
	}
	if m.HasProgram {
		r.Config.Entrypoint = []string{wire.MountedProgram}
	}
}

// IsSandboxsRoot reports whether a uid other than 0 is what this process sees of a sandbox's root.
func (sp *Spec) IsSandboxsRoot(engine Engine, uid int) bool {
	return engine.Remap && uid == engine.RootUID || uid == sp.site.UID && engine.Rootless && slices.Equal(sp.site.Paths.Mounts, SamePaths().Mounts)
}
