package spec

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
)

// needsPlainTargets reports whether the engine may refuse to copy into a container that has a mount
// behind a link, such as /var/run. Docker 29.5.1 does, and so do older versions with its security fix.
func (e Engine) needsPlainTargets() bool {
	major, _, _ := strings.Cut(e.Version, ".")
	number, _ := strconv.Atoi(major)
	return !e.Podman && number >= 25
}

// LinkedTargets lists the targets that the settings chose, and that must be looked up in the image.
// One inside another mount is not the image's to redirect.
func (sp *Spec) LinkedTargets() []string {
	if !sp.engine.needsPlainTargets() {
		return nil
	}
	targets := slices.Collect(maps.Keys(sp.config.Volumes))
	for _, m := range sp.host.Mounts {
		targets = append(targets, path.Clean(m.Target))
	}
	for _, bind := range sp.host.Binds {
		targets = append(targets, path.Clean(strings.Split(bind, ":")[1]))
	}
	return slices.DeleteFunc(targets, func(target string) bool {
		return slices.Contains([]string{settings.Workspace, home, sandbox.SandboxdDir}, target) || sp.IsMounted("/", path.Dir(target)) ||
			strings.HasPrefix(target, profileFiles+"/") || sp.judge.On() && (isTopLevel(target) || !sp.guardOf(target).fixed)
	})
}

// Retarget moves the request's mounts to where the image's links lead, as the engine would at the start.
func (r Request) Retarget(resolved map[string]string) {
	r.Host.Binds, r.Host.Mounts = slices.Clone(r.Host.Binds), slices.Clone(r.Host.Mounts)
	for i, bind := range r.Host.Binds {
		if parts := strings.Split(bind, ":"); resolved[path.Clean(parts[1])] != "" {
			parts[1] = resolved[path.Clean(parts[1])]
			r.Host.Binds[i] = strings.Join(parts, ":")
		}
	}
	for i, m := range r.Host.Mounts {
		if target := resolved[path.Clean(m.Target)]; target != "" {
			r.Host.Mounts[i].Target = target
		}
	}
	for from, to := range resolved {
		if _, anonymous := r.Config.Volumes[from]; anonymous {
			delete(r.Config.Volumes, from)
			r.Config.Volumes[to] = struct{}{}
		}
		delete(r.Host.Tmpfs, to) // The user's mount takes the place of ours.
	}
}
