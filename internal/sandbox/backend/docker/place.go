package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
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

func (p *place) site(s settings.Settings) spec.Site {
	untrusted := writtenBySandboxes(p.volume, s.SandboxDir)
	return spec.Site{
		Volume: p.volume, Home: p.home, UID: os.Getuid(), GID: os.Getgid(), Paths: p.paths,
		Resolve: func(path string) (string, bool, error) { return resolve(path, untrusted) },
	}
}

func nowhere(string) bool { return false }

// writtenBySandboxes knows sandboxDir, and the default one of every profile. The volume's path has no links.
func writtenBySandboxes(volume, sandboxDir string) func(dir string) bool {
	sandboxDir, _, _ = resolve(sandboxDir, nowhere) // if it fails, so does resolving a path in it
	return func(dir string) bool {
		rel := strings.Split(strings.TrimPrefix(dir, volume+"/"), "/")
		return sandboxDir != "" && spec.Within(sandboxDir, dir) ||
			rel[0] == "sandboxes" || len(rel) > 2 && rel[0] == "profiles" && rel[2] == "sandboxes"
	}
}

// CheckLinks refuses a path that leads through a link which a sandbox may have made.
func CheckLinks(volume string, s settings.Settings, path string) error {
	volume, _, err := resolve(volume, nowhere)
	if err == nil {
		_, _, err = resolve(path, writtenBySandboxes(volume, s.SandboxDir))
	}
	return err
}

// resolve follows the links in a path that need not exist. It refuses a link in an untrusted
// folder: a sandbox may have put it there, and the engine would follow it on the host, as root.
func resolve(path string, untrusted func(dir string) bool) (resolved string, exists bool, err error) {
	const maxLinks = 40
	if !filepath.IsAbs(path) { // filepath.Abs would drop a "link/..", which the kernel follows.
		here, err := os.Getwd()
		if err != nil {
			return "", false, err
		}
		path = here + "/" + path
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
