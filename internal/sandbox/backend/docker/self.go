package docker

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/moby/sys/mountinfo"

	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sys/peercred"
)

const hexDigits = "0123456789abcdef"

// findSelf returns this container, or nil if the engine does not run it.
func (b *Backend) findSelf(ctx context.Context, mounts []*mountinfo.Info, volume string) (*container.InspectResponse, error) {
	ours := mountOf(mounts, volume)
	ids := containerIDs(mounts)
	// A runtime such as gVisor hides the mounts' sources. The default host name is the short id.
	if name, _ := os.Hostname(); len(ids) == 0 && len(name) == 12 && strings.Trim(name, hexDigits) == "" {
		ids = []string{name}
	}
	for _, id := range ids {
		named, err := b.inspectWithin(ctx, queryTimeout, id)
		if errdefs.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		best, certain := scoreMounts(named.Mounts, ours)
		if certain {
			return &named, nil
		}
		// With --network container:X the files in /etc are X's, and this may be one of its guests.
		all, err := b.list(ctx, nil)
		if err != nil {
			return nil, err
		}
		for _, guest := range all {
			host := container.NetworkMode(guest.HostConfig.NetworkMode).ConnectedContainer()
			if guest.State != container.StateRunning || host == "" || !strings.HasPrefix(named.ID, host) && "/"+host != named.Name {
				continue
			}
			if score, _ := scoreMounts(guest.Mounts, ours); score > best {
				id, best = guest.ID, score
			}
		}
		if strings.HasPrefix(named.ID, id) {
			return &named, nil
		}
		self, err := b.inspect(ctx, id)
		return &self, err
	}
	return nil, nil
}

// scoreMounts scores a container's mounts as the origin of one of ours. The kernel gives a mount's
// path within its file system, which ends as the source on the host does.
func scoreMounts(theirs []container.MountPoint, ours mountinfo.Info) (score int, certain bool) {
	for _, m := range theirs {
		if destination(m) != ours.Mountpoint {
			continue
		}
		source, root := strings.Split(filepath.Clean(m.Source), "/"), strings.Split(ours.Root, "/")
		common := 0
		for common < min(len(source), len(root))-1 && source[len(source)-1-common] == root[len(root)-1-common] {
			common++
		}
		return 1 + common, common == len(root)-1
	}
	return 0, false
}

// containerIDs finds ids that may be this container's, in the sources of mounts that an engine
// makes for every container. Those of the cgroup come first, as they are never shared.
func containerIDs(mounts []*mountinfo.Info) []string {
	var ids []string
	for _, prefix := range []string{"/sys/fs/cgroup", "/run/.containerenv", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf"} {
		for _, m := range mounts {
			if !hostpath.Within(prefix, m.Mountpoint) {
				continue
			}
			for word := range strings.FieldsFuncSeq(m.Root, func(c rune) bool { return !strings.ContainsRune(hexDigits, c) }) {
				if len(word) == 64 && !slices.Contains(ids, word) {
					ids = append(ids, word)
				}
			}
		}
	}
	return ids
}

// destination follows links, such as /var/run, as the engine did when it mounted.
func destination(m container.MountPoint) string {
	if resolved, err := filepath.EvalSymlinks(m.Destination); err == nil {
		return resolved
	}
	return filepath.Clean(m.Destination)
}

func mountOf(mounts []*mountinfo.Info, path string) mountinfo.Info {
	best := mountinfo.Info{Mountpoint: "/", Root: "/"}
	for _, m := range mounts {
		if hostpath.Within(m.Mountpoint, path) && len(m.Mountpoint) >= len(best.Mountpoint) {
			best = *m
		}
	}
	return best
}

func inContainer(mounts []*mountinfo.Info) bool {
	return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == "/etc/hostname" })
}

// engineIsInThisContainer reports whether the engine runs in this very container, as in Docker-in-Docker.
// The kernel gives no pid for a peer in a PID namespace that we cannot see.
func engineIsInThisContainer(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, pingTimeout)
	if err != nil {
		return false
	}
	defer conn.Close()
	peer, err := peercred.Of(conn)
	return err == nil && peer.Pid > 0
}

func pathsOf(self *container.InspectResponse) spec.Paths {
	var paths spec.Paths
	for target := range self.HostConfig.Tmpfs {
		paths.Mounts = append(paths.Mounts, spec.Mount{Here: filepath.Clean(target)})
	}
	for _, m := range self.Mounts {
		there := m.Source
		if m.Type == mount.TypeTmpfs {
			there = ""
		}
		for _, asked := range self.HostConfig.Mounts {
			if asked.Target == m.Destination && asked.VolumeOptions != nil {
				there = filepath.Join(there, asked.VolumeOptions.Subpath)
			}
		}
		paths.Mounts = append(paths.Mounts, spec.Mount{Here: destination(m), There: there, Volume: m.Name, Writable: m.RW})
	}
	return paths
}
