package spec

import (
	"fmt"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sys/paths"
)

// Site is what is known of the place where the gateway runs.
type Site struct {
	// Volume is the data volume and Home the profile's folder, both without links.
	Volume, Home string
	UID, GID     int
	Paths        Paths
	// Resolve follows the links in a path here, and says whether it exists.
	Resolve func(path string) (resolved string, exists bool, err error)
}

// Paths maps the paths that this process sees to those of the engine's host.
type Paths struct {
	// Mounts are this container's. Outside a container there is one, of / on /.
	// There are none when the engine is Remote.
	Mounts []Mount
	// Remote is set when the engine shares no disk with this process.
	Remote bool
}

// Mount is a folder or file known by two names. There is empty if the engine has no path for it.
type Mount struct {
	Here, There string
	Volume      string // the name, if it is a named volume
	// Writable is set when this container has it mounted so. The default profile's agent can then make links in it.
	Writable bool
}

// SamePaths are the Paths of a process that runs on the engine's host, outside any container.
func SamePaths() Paths { return Paths{Mounts: []Mount{{Here: "/", There: "/"}}} }

// OnEngine translates a clean absolute path. It is false if the engine cannot see that path.
func (p Paths) OnEngine(path string) (string, bool) {
	m := p.MountOf(path)
	if m.There == "" {
		return "", false
	}
	return filepath.Join(m.There, strings.TrimPrefix(path, m.Here)), true
}

// MountOf returns the innermost mount that holds a clean absolute path.
func (p Paths) MountOf(path string) Mount {
	var best Mount
	for _, m := range p.Mounts {
		if hostpath.Within(m.Here, path) && len(m.Here) > len(best.Here) {
			best = m
		}
	}
	return best
}

// AgentsCanLinkIn reports whether an isolated agent may be able to put a link in a folder here.
func (site Site) AgentsCanLinkIn(dir string) bool {
	return hostpath.Within(site.Volume, dir) || site.Paths.MountOf(dir).Writable
}

// Shared returns the engine's path for something that has to be the same file on both sides.
func (site Site) Shared(path string) (there string, exists bool, err error) {
	if site.Paths.Remote {
		return "", false, fmt.Errorf("%s cannot be mounted: the Docker engine is remote and does not share this disk", path)
	}
	resolved, exists, err := site.Resolve(path)
	if err != nil {
		return "", false, err
	}
	there, ok := site.Paths.OnEngine(resolved)
	if !ok {
		return "", false, fmt.Errorf("the Docker engine cannot see %s: it is on no bind mount or volume of this container; "+
			"start the container with -v HOST_FOLDER:%s", resolved, resolved)
	}
	return there, exists, nil
}

// refuseHome keeps .env files and other profiles out of a sandbox. The path is the engine's.
func (site Site) refuseHome(there string) error {
	there = filepath.Clean(there)
	profiles := filepath.Join(site.Volume, "profiles")
	homes := []string{site.Volume, site.Home, profiles}
	for _, m := range site.Paths.Mounts {
		if filepath.Dir(m.Here) == profiles {
			homes = append(homes, m.Here)
		}
	}
	for _, home := range homes {
		homeThere, ok := site.Paths.OnEngine(home)
		if ok && (hostpath.Within(there, homeThere) || home == profiles && filepath.Dir(there) == homeThere) {
			return fmt.Errorf("%s is or contains a profile's home, with its secrets; mount a folder beside it or inside it", there)
		}
	}
	if sockets, ok := site.Paths.OnEngine(filepath.Join(site.Volume, paths.SocketsFolder)); ok && hostpath.Within(sockets, there) {
		return fmt.Errorf("%s holds the sockets to other sandboxes' servers, which no sandbox may have; leave it out", there)
	}
	if key, ok := site.Paths.OnEngine(paths.EgressAuthority(site.Home)); ok && hostpath.Within(there, key) {
		return fmt.Errorf("%s is or contains the key of the profile's certificate authority, which no sandbox may have; leave it out", there)
	}
	return nil
}

// refuseHomeVolume is refuseHome for a named volume.
func (site Site) refuseHomeVolume(name, subpath string) error {
	for _, m := range site.Paths.Mounts {
		if m.Volume == name && site.refuseHome(filepath.Join(m.There, subpath)) != nil {
			return fmt.Errorf("the volume %s contains a profile's home, with its secrets; use another volume", name)
		}
	}
	return nil
}
