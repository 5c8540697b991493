package docker

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/moby/sys/mountinfo"

	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
)

// location is where this process stands in relation to an engine. It is not changed once made.
type location struct {
	host         string
	volume, home string
	paths        spec.Paths
	install      string
	// imageID and imageName are this container's image, if the engine runs this container.
	imageID, imageName string
	setup              setup
}

// locate works out the location once for each engine. A failure is not remembered, and never taken
// to mean "remote": that would put a new, empty workspace in place of the real one.
func (b *Backend) locate(ctx context.Context) (*location, error) {
	c, err := b.engine.open()
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	known := b.location
	b.mu.Unlock()
	if known != nil && known.host == c.DaemonHost() {
		return known, nil
	}
	if err := b.engine.ping(ctx); err != nil {
		return nil, err
	}
	p := &location{host: c.DaemonHost()}
	if err := b.fillLocation(ctx, p); err != nil {
		return nil, failed("find this container's folders on the Docker host", err)
	}
	b.mu.Lock()
	b.location, b.detected = p, nil
	b.mu.Unlock()
	return p, nil
}

func (b *Backend) fillLocation(ctx context.Context, p *location) error {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	if p.volume, _, err = hostpath.Resolve(b.opts.Volume); err != nil {
		return err
	}
	if p.home, _, err = hostpath.Resolve(b.opts.Home); err != nil {
		return err
	}
	self, err := b.findSelf(ctx, mounts, p.volume)
	socket, local := strings.CutPrefix(p.host, "unix://")
	switch {
	case err != nil:
		return err
	case self != nil:
		p.paths, p.imageID, p.imageName = pathsOf(self), self.Image, self.Config.Image
		p.setup = setupOf(self, p, socket)
	case local && (!inContainer(mounts) || engineIsInThisContainer(socket)):
		p.paths = spec.SamePaths()
	default:
		p.paths = spec.Paths{Remote: true}
	}
	id, err := b.idFile().ID()
	if err != nil {
		return err
	}
	where, shared := p.paths.OnEngine(p.volume)
	if !shared {
		// The path within its file system tells a copy of the volume from the original as well.
		m := mountOf(mounts, p.volume)
		where = filepath.Join(m.Root, strings.TrimPrefix(p.volume, m.Mountpoint))
	}
	p.install = naming.Hash(id, where)
	return nil
}

func setupOf(self *container.InspectResponse, p *location, socket string) setup {
	socket, _ = filepath.EvalSymlinks(socket) // An address that is no path matches no mount.
	data := p.paths.MountOf(p.volume)
	return setup{
		socketIsMount: socket != "" && p.paths.MountOf(socket).Here == socket, dataIsBind: data.There != "" && data.Volume == "",
		lacksHealthcheck: self.Config.Healthcheck == nil, isRoot: os.Getuid() == 0,
	}
}

// sealed resolves a path, and refuses a link that an isolated agent could have made.
func (p *location) sealed(path string) (resolved string, exists bool, err error) {
	return hostpath.Sealed(spec.Site{Volume: p.volume, Paths: p.paths}.AgentsCanLinkIn)(path)
}

func (p *location) site(s settings.Settings) spec.Site {
	resolve := hostpath.Guarded(p.volume, s.SandboxDir)
	if guarded := resolve; s.Policy != nil {
		resolve = func(path string) (string, bool, error) {
			resolved, exists, err := p.sealed(path)
			if err != nil || hostpath.Within(p.volume, resolved) {
				return resolved, exists, err
			}
			return guarded(path) // A pinned sandbox_dir may lie elsewhere.
		}
	}
	return spec.Site{Volume: p.volume, Home: p.home, UID: os.Getuid(), GID: os.Getgid(), Paths: p.paths, Resolve: resolve}
}
