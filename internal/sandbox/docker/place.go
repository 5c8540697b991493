package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/spec"
)

// place is where this process stands in relation to an engine. It is not changed once made.
type place struct {
	host         string
	volume, home string
	paths        spec.Paths
	install      string
	// imageID and imageName are this container's image, if the engine runs this container.
	imageID, imageName string
}

// locate works out the place once for each engine. A failure is not remembered, and never taken
// to mean "remote": that would put a new, empty workspace in place of the real one.
func (b *Backend) locate(ctx context.Context) (*place, error) {
	c, err := b.engine.open()
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	known := b.place
	b.mu.Unlock()
	if known != nil && known.host == c.DaemonHost() {
		return known, nil
	}
	if err := b.engine.ping(ctx); err != nil {
		return nil, err
	}
	p := &place{host: c.DaemonHost()}
	if err := b.survey(ctx, p); err != nil {
		return nil, failed("find this container's folders on the Docker host", err)
	}
	b.mu.Lock()
	b.place, b.abilities = p, nil
	b.mu.Unlock()
	return p, nil
}

func (b *Backend) survey(ctx context.Context, p *place) error {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	nowhere := func(string) bool { return false }
	if p.volume, _, err = resolve(b.opts.Volume, nowhere); err != nil {
		return err
	}
	if p.home, _, err = resolve(b.opts.Home, nowhere); err != nil {
		return err
	}
	self, err := b.findSelf(ctx, mounts, p.volume)
	socket, local := strings.CutPrefix(p.host, "unix://")
	switch {
	case err != nil:
		return err
	case self != nil:
		p.paths, p.imageID, p.imageName = pathsOf(self), self.Image, self.Config.Image
	case local && (!inContainer(mounts) || peerIsBesideUs(socket)):
		p.paths = spec.SamePaths()
	default:
		p.paths = spec.Paths{Remote: true}
	}
	id, err := installID(b.opts.Volume)
	if err != nil {
		return err
	}
	where, shared := p.paths.OnEngine(p.volume)
	if !shared {
		// The path within its file system tells a copy of the volume from the original as well.
		m := mountOf(mounts, p.volume)
		where = filepath.Join(m.Root, strings.TrimPrefix(p.volume, m.Mountpoint))
	}
	p.install = spec.Hash(id, where)
	return nil
}

// findSelf returns this container, or nil if the engine does not run it.
func (b *Backend) findSelf(ctx context.Context, mounts []*mountinfo.Info, volume string) (*container.InspectResponse, error) {
	ids := containerIDs(mounts)
	for i := 0; i < len(ids); i++ {
		c, err := b.inspect(ctx, ids[i])
		if errdefs.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if explains(c.Mounts, mounts, volume) {
			return &c, nil
		}
		// With --network container:X the files in /etc are X's, and this is one of its guests.
		running, err := b.list(ctx, nil)
		if err != nil {
			return nil, failed("list containers", err)
		}
		for _, guest := range running {
			host := container.NetworkMode(guest.HostConfig.NetworkMode).ConnectedContainer()
			if guest.State == container.StateRunning && (host == c.ID || "/"+host == c.Name) && !slices.Contains(ids, guest.ID) {
				ids = append(ids, guest.ID)
			}
		}
	}
	return nil, nil
}

// containerIDs finds ids that may be this container's, in the sources of mounts that an engine
// makes for every container. Those of the cgroup come first, as they are never shared.
func containerIDs(mounts []*mountinfo.Info) []string {
	var ids []string
	for _, prefix := range []string{"/sys/fs/cgroup", "/run/.containerenv", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf"} {
		for _, m := range mounts {
			if !spec.Within(prefix, m.Mountpoint) {
				continue
			}
			for word := range strings.FieldsFuncSeq(m.Root, func(c rune) bool { return !strings.ContainsRune("0123456789abcdef", c) }) {
				if len(word) == 64 && !slices.Contains(ids, word) {
					ids = append(ids, word)
				}
			}
		}
	}
	return ids
}

// explains reports whether a container with these mounts could be the one that sees the volume as we do.
func explains(theirs []container.MountPoint, ours []*mountinfo.Info, volume string) bool {
	m := mountOf(ours, volume)
	return m.Mountpoint == "/" || m.FSType == "tmpfs" && m.Root == "/" ||
		slices.ContainsFunc(theirs, func(t container.MountPoint) bool { return spec.Within(destination(t), volume) })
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
		if spec.Within(m.Mountpoint, path) && len(m.Mountpoint) >= len(best.Mountpoint) {
			best = *m
		}
	}
	return best
}

func inContainer(mounts []*mountinfo.Info) bool {
	return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == "/etc/hostname" })
}

// peerIsBesideUs reports whether the engine runs in this very container, as in Docker-in-Docker.
// The kernel gives no pid for a peer in a PID namespace that we cannot see.
func peerIsBesideUs(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, pingLimit)
	if err != nil {
		return false
	}
	defer conn.Close()
	beside := false
	if unixConn, ok := conn.(*net.UnixConn); ok {
		if raw, err := unixConn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
				beside = err == nil && peer.Pid > 0
			})
		}
	}
	return beside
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
		paths.Mounts = append(paths.Mounts, spec.Mount{Here: destination(m), There: there, Volume: m.Name})
	}
	return paths
}

func (p *place) site(s settings.Settings) spec.Site {
	sandboxDir, _, _ := resolve(s.SandboxDir, func(string) bool { return false }) // if it fails, so does Resolve
	untrusted := func(dir string) bool {
		rel := strings.Split(strings.TrimPrefix(dir, p.volume+"/"), "/")
		return sandboxDir != "" && spec.Within(sandboxDir, dir) ||
			rel[0] == "sandboxes" || len(rel) > 2 && rel[0] == "profiles" && rel[2] == "sandboxes"
	}
	return spec.Site{
		Volume: p.volume, Home: p.home, UID: os.Getuid(), GID: os.Getgid(), Paths: p.paths,
		Resolve: func(path string) (string, bool, error) { return resolve(path, untrusted) },
	}
}

// resolve follows the links in a path that need not exist. It refuses a link in an untrusted
// folder: a sandbox may have put it there, and the engine would follow it on the host, as root.
func resolve(path string, untrusted func(dir string) bool) (resolved string, exists bool, err error) {
	const maxLinks = 40
	if path, err = filepath.Abs(path); err != nil {
		return "", false, err
	}
	resolved, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, unix.EINVAL): // It is there, and is no link.
			resolved = next
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && !untrusted(resolved):
			return filepath.Join(next, filepath.Join(rest...)), !errors.Is(err, fs.ErrNotExist), nil
		case err != nil:
			return "", false, err
		case untrusted(resolved):
			return "", false, fmt.Errorf("%s is a link in a folder that sandboxes write to, so it is not followed; remove it", next)
		case links == maxLinks:
			return "", false, &fs.PathError{Op: "resolve", Path: path, Err: unix.ELOOP}
		default:
			links++
			if filepath.IsAbs(target) {
				resolved = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	return resolved, true, nil
}

// limits asks the engine, once, which limits it can apply.
func (b *Backend) limits(ctx context.Context) (spec.Abilities, error) {
	b.mu.Lock()
	known := b.abilities
	b.mu.Unlock()
	if known != nil {
		return *known, nil
	}
	info, err := ask(ctx, b.engine, changeLimit, func(ctx context.Context, c *client.Client) (system.Info, error) { return c.Info(ctx) })
	if err != nil {
		return spec.Abilities{}, failed("ask the Docker engine what it supports", err)
	}
	return b.learn(abilitiesOf(info)), nil
}

func (b *Backend) learn(abilities spec.Abilities) spec.Abilities {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.abilities = &abilities
	return abilities
}

// abilitiesOf takes a disk quota to work wherever it might; only a create can tell for sure.
func abilitiesOf(info system.Info) spec.Abilities {
	onXFS := slices.Contains(info.DriverStatus, [2]string{"Backing Filesystem", "xfs"})
	return spec.Abilities{
		CPUs: info.NCPU, CPU: info.CPUCfsQuota, Memory: info.MemoryLimit, Swap: info.SwapLimit, Pids: info.PidsLimit,
		Disk: onXFS || slices.Contains([]string{"btrfs", "zfs", "devicemapper"}, info.Driver),
	}
}
