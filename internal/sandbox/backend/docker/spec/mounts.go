package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/cli/opts"
	"github.com/docker/docker/api/types/mount"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

const home = "/root"

// SandboxdVolume names the volume that holds sandboxd in a container with a read-only root.
func SandboxdVolume(containerName string) string { return containerName + "-sandboxd" }

// addVolume takes what `docker run -v` takes.
func (sp *Spec) addVolume(volume string) error {
	parts := strings.Split(volume, ":")
	if len(parts) == 1 {
		if err := cmp.Or(sp.claim(volume), sp.admitMount(askedMount{target: volume})); err != nil {
			return err
		}
		sp.config.Volumes[path.Clean(volume)] = struct{}{}
		return nil
	}
	if len(parts) > 3 || slices.Contains(parts, "") {
		return fmt.Errorf("%q is not SOURCE:TARGET or SOURCE:TARGET:OPTIONS", volume)
	}
	if len(parts) == 3 {
		known := strings.Fields("ro rw z Z nocopy cached delegated consistent shared slave private rshared rslave rprivate U O")
		for option := range strings.SplitSeq(parts[2], ",") {
			if !slices.Contains(known, option) {
				return fmt.Errorf("%q has the unknown option %q; the usual ones are ro, rw and z", volume, option)
			}
		}
	}
	asked := askedMount{
		source: parts[0], target: parts[1], readOnly: mountOf(volume).ReadOnly, unusual: len(parts) == 3 && parts[2] != "ro" && parts[2] != "rw",
		isPath: strings.ContainsAny(parts[0][:1], ".~$") || strings.Contains(parts[0], "/"),
	}
	err := cmp.Or(sp.claim(parts[1]), sp.admitMount(asked))
	if err != nil {
		return err
	}
	if asked.isPath {
		parts[0], err = sp.bindSource(parts[0], true)
	} else {
		err = sp.site.refuseHomeVolume(parts[0], "")
	}
	sp.host.Binds = append(sp.host.Binds, strings.Join(parts, ":"))
	return err
}

// addMount takes what `docker run --mount` takes.
func (sp *Spec) addMount(value string) error {
	var parsed opts.MountOpt
	if err := parsed.Set(value); err != nil {
		return err
	}
	m := parsed.Value()[0]
	for field := range strings.SplitSeq(value, ",") {
		// The parser starts a relative source at this process's folder, which differs between callers.
		if key, source, _ := strings.Cut(field, "="); (key == "src" || key == "source") && strings.HasPrefix(source, ".") {
			m.Source = source
		}
	}
	err := sp.claim(m.Target)
	if err == nil && m.Type != mount.TypeTmpfs {
		plain := mount.Mount{Type: m.Type, Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly}
		isPath := m.Type == mount.TypeBind
		err = sp.admitMount(askedMount{m.Source, m.Target, isPath, m.ReadOnly, m != plain || !isPath && m.Type != mount.TypeVolume})
	}
	switch {
	case err != nil:
	case m.Type == mount.TypeBind:
		m.Source, err = sp.bindSource(m.Source, false)
	case m.Type == mount.TypeVolume && m.Source != "":
		// An engine before API 1.45 ignores a subpath and mounts the whole volume.
		err = sp.site.refuseHomeVolume(m.Source, "")
	}
	sp.host.Mounts = append(sp.host.Mounts, m)
	return err
}

func (sp *Spec) addTmpfsFlag(value string) error {
	target, options, _ := strings.Cut(value, ":")
	if err := sp.claim(target); err != nil {
		return err
	}
	sp.host.Tmpfs[path.Clean(target)] = options
	return nil
}

// bindSource translates a source that is under one of this container's mounts, and passes any
// other as written. With create, one that is missing here is made before the engine makes it root's.
func (sp *Spec) bindSource(source string, create bool) (string, error) {
	site := sp.site
	if source == "." || source == ".." || strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../") {
		source = filepath.Join(site.Home, source)
	}
	if !filepath.IsAbs(source) {
		return "", fmt.Errorf("the source %q must be an absolute path or a volume's name; no shell expands it", source)
	}
	here := filepath.Clean(source)
	if sp.judge.On() {
		source = here // The engine would read "link/.." in another way than the policy has.
	}
	if _, ours := site.Paths.OnEngine(here); !ours && !hostpath.Within(site.Volume, here) {
		return source, site.refuseHome(source)
	}
	there, exists, err := site.Shared(here)
	if err != nil {
		return "", err
	}
	if create && !exists {
		sp.Sources = append(sp.Sources, here)
	}
	return there, site.refuseHome(there)
}

// claim checks the target of a mount that the user asked for.
func (sp *Spec) claim(target string) error {
	clean := path.Clean(target)
	switch {
	case !path.IsAbs(target) || clean == "/":
		return fmt.Errorf("the target %q must be an absolute path in the sandbox, other than /", target)
	case hostpath.Within(sandbox.SandboxdDir, clean):
		return fmt.Errorf("%s is reserved for the sandbox's own program; choose another target", sandbox.SandboxdDir)
	case hostpath.Within(wire.SocketDir, clean):
		return fmt.Errorf("%s is reserved for the socket to the sandbox's server; choose another target", wire.SocketDir)
	case sp.taken(clean):
		return fmt.Errorf("%s is the target of two mounts; remove one", clean)
	}
	return nil
}

func (sp *Spec) taken(target string) bool {
	_, tmpfs := sp.host.Tmpfs[target]
	_, anonymous := sp.config.Volumes[target]
	return tmpfs || anonymous ||
		slices.ContainsFunc(slices.Concat(sp.host.Mounts, sp.agentMounts), func(m mount.Mount) bool { return path.Clean(m.Target) == target }) ||
		slices.ContainsFunc(sp.host.Binds, func(bind string) bool {
			parts := strings.Split(bind, ":")
			return len(parts) > 1 && path.Clean(parts[1]) == target
		})
}

// addOwnMounts adds the default mounts wherever the user's have left room.
func (sp *Spec) addOwnMounts(s settings.Settings) error {
	switch {
	case sp.taken(settings.Workspace):
		sp.Workspace = "the mount named in the settings"
	case s.MountCwd:
		if exists, err := sp.bind(s.Cwd, settings.Workspace, false); err != nil {
			return s.Errorf("cwd", "%w", err)
		} else if !exists {
			return s.Errorf("cwd", "%s does not exist, so docker_mount_cwd_to_workspace cannot mount it", s.Cwd)
		}
		sp.Workspace = s.Cwd
	case !s.Persistent:
		sp.Workspace = "memory, lost when the sandbox stops"
	}
	for _, folder := range [][2]string{{"workspace", settings.Workspace}, {"home", home}} {
		if s.Persistent && !sp.taken(folder[1]) {
			if err := sp.persist(s, folder[0], folder[1]); err != nil {
				return s.Errorf("sandbox_dir", "%w", err)
			}
		}
	}
	if sp.ReadOnly() {
		sp.addOwnVolume(SandboxdVolume(sp.Identity.Name()), sandbox.SandboxdDir)
	}
	sp.addAgentFolders()
	for _, file := range s.CredentialFiles {
		if err := sp.addCredential(file); err != nil {
			return s.Errorf("credential_files", "%w", err)
		}
	}
	sp.addOptionalFolders(s)
	return nil
}

func (sp *Spec) persist(s settings.Settings, name, target string) error {
	place := filepath.Join(TaskFolder(s, sp.Identity.Task), name)
	if sp.site.Paths.Remote {
		volume := sp.Identity.Shared().Name() + "-" + name
		sp.addOwnVolume(volume, target)
		sp.VolumeTargets = append(sp.VolumeTargets, target)
		place = "the volume " + volume + " on the remote engine"
	} else {
		if _, err := sp.bind(place, target, false); err != nil {
			return err
		}
		sp.Folders = append(sp.Folders, place)
	}
	if target == settings.Workspace {
		sp.Workspace = place
	}
	return nil
}

func (sp *Spec) addOwnVolume(name, target string) {
	sp.host.Mounts = append(sp.host.Mounts, mount.Mount{
		Type: mount.TypeVolume, Source: name, Target: target,
		VolumeOptions: &mount.VolumeOptions{Labels: sp.Identity.Shared().Labels()},
	})
}

func (sp *Spec) bind(here, target string, readOnly bool) (exists bool, err error) {
	m, exists, err := sp.bindMount(here, target, readOnly)
	if err == nil {
		sp.host.Mounts = append(sp.host.Mounts, m)
	}
	return exists, err
}

// bindMount is for Mounts and not Binds: given a wrong path the engine then fails, where it would
// otherwise make an empty folder.
func (sp *Spec) bindMount(here, target string, readOnly bool) (m mount.Mount, exists bool, err error) {
	there, exists, err := sp.site.Shared(filepath.Clean(here))
	if err == nil {
		err = sp.site.refuseHome(there)
	}
	return mount.Mount{Type: mount.TypeBind, Source: there, Target: target, ReadOnly: readOnly}, exists, err
}

func (sp *Spec) addCredential(file string) error {
	here, target := filepath.Join(sp.site.Home, file), path.Join(profileFiles, file)
	if _, _, err := sp.site.Shared(here); err != nil {
		return err
	}
	resolved, exists, err := sp.site.Resolve(here)
	switch {
	case err != nil:
		return err
	case !hostpath.Within(sp.site.Home, resolved) || hostpath.Within(filepath.Join(sp.site.Home, "profiles"), resolved):
		return errors.New(file + " leads out of this profile; copy the file into it")
	case !exists:
		sp.warn("terminal.credential_files: %s does not exist, so it is not in the sandbox", here)
	case !sp.taken(target):
		_, err = sp.bind(here, target, true)
	}
	return err
}
