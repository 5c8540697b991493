package spec

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/policy"
)

// The engine follows links as root, in a mount's source and in its target. An isolated agent can swap a source
// for a link, so sandboxd confirms each one before anything else runs. For that to count, the agent must be unable
// to put its own files over sandboxd. So whatever it can write is mounted at a top-level name, which no other
// mount can redirect, and a link that is made after the confirmation leads there from the usual place.

// listedMount is how the policy allows a mount.
type listedMount struct {
	entry policy.Mount
	// below is the source's path under the entry's.
	below string
}

// Guarded is a mount under isolation.
type Guarded struct {
	// Target is where it was asked for, and At where it is mounted.
	Target, At string
	// Here is its source, if that lies on the data volume or in another writable mount of this container.
	Here string
	// Anchor is where the policy's entry is mounted, if the source lies Below that entry.
	Anchor, Below string

	source string
	// fixed is set for files that no agent can change.
	fixed bool
	// shared is set if an agent can put a unix socket there, or connect to one.
	shared bool
}

func isTopLevel(target string) bool { return path.Dir(target) == "/" }

func asideOf(name string) string { return sandbox.SandboxdDir + "-" + naming.Hash(name)[:8] }

// planMounts decides where each mount goes, and how it is confirmed.
func (sp *Spec) planMounts() error {
	all := slices.Concat(sp.host.Mounts, sp.agentMounts)
	for _, bind := range sp.host.Binds {
		all = append(all, mountOf(bind))
	}
	for _, m := range all {
		if m.Type == mount.TypeTmpfs {
			continue
		}
		target := path.Clean(m.Target)
		g := Guarded{Target: target, At: target, Here: sp.swappable(m), source: m.Source}
		listed, isListed := sp.listed[target]
		g.fixed = m.ReadOnly && g.Here == "" && !sp.isSharedWithAgents(m) && listed.below == "" && (!isListed || listed.entry.ReadOnly)
		g.shared = g.Here != "" || sp.isFolderInSight(m)
		if !isTopLevel(target) && (!g.fixed || sp.IsMounted("/", path.Dir(target))) {
			g.At = asideOf(target)
		}
		if listed.below != "" {
			if err := sp.addAnchor(&g, listed); err != nil {
				return sp.judge.s.Errorf("docker_volumes", "%w", err)
			}
		}
		sp.guarded = append(sp.guarded, g)
	}
	// Whether or not a new container would get the socket folder, a stopped one may have it.
	sp.guarded = append(sp.guarded, Guarded{Target: wire.SocketDir, At: wire.SocketDir, Here: sp.socketFolder(sp.Identity.Name()), shared: !sp.site.Paths.Remote})
	return nil
}

func mountOf(bind string) mount.Mount {
	parts := append(strings.Split(bind, ":"), "")
	m := mount.Mount{Type: mount.TypeVolume, Source: parts[0], Target: parts[1], ReadOnly: slices.Contains(strings.Split(parts[2], ","), "ro")}
	if path.IsAbs(m.Source) {
		m.Type = mount.TypeBind
	}
	return m
}

// swappable returns the path here of a bind's source, if an agent may be able to put a link in its place.
func (sp *Spec) swappable(m mount.Mount) string {
	there := path.Clean(m.Source)
	for _, ours := range sp.site.Paths.Mounts {
		if m.Type != mount.TypeBind || ours.There == "" || !hostpath.Within(ours.There, there) {
			continue
		}
		here := path.Join(ours.Here, strings.TrimPrefix(there, ours.There))
		if again, _ := sp.site.Paths.OnEngine(here); again == there && sp.site.AgentsCanLinkIn(path.Dir(here)) {
			return here
		}
	}
	return ""
}

// isSharedWithAgents reports whether the agents' own container has the source mounted too.
func (sp *Spec) isSharedWithAgents(m mount.Mount) bool {
	return slices.ContainsFunc(sp.site.Paths.Mounts, func(ours Mount) bool {
		return ours.Volume == m.Source || ours.Here != "/" && ours.There != "" && hostpath.Within(ours.There, m.Source)
	})
}

// addAnchor mounts the policy's entry too, since only there can sandboxd see what lies below it.
func (sp *Spec) addAnchor(g *Guarded, listed listedMount) error {
	top, err := sp.bindSource(listed.entry.Source, false)
	if err != nil {
		return fmt.Errorf("the entry of isolation.mounts that holds it cannot be mounted: %w", err)
	}
	if path.Clean(g.source) != path.Join(top, listed.below) {
		return fmt.Errorf("%q leads through a link, which isolation.mounts does not cover; name the folder itself", path.Join(listed.entry.Source, listed.below))
	}
	g.Anchor, g.Below, g.source = asideOf("anchor "+top), listed.below, path.Join(top, listed.below)
	if !slices.ContainsFunc(sp.anchors, func(m mount.Mount) bool { return m.Target == g.Anchor }) {
		m := mount.Mount{Type: mount.TypeBind, Source: top, Target: g.Anchor, ReadOnly: true}
		sp.anchors, sp.guarded = append(sp.anchors, m), append(sp.guarded, Guarded{Target: g.Anchor, At: g.Anchor, Here: sp.swappable(m), shared: sp.isFolderInSight(m)})
	}
	return nil
}

// Guarded lists the mounts under isolation. It is empty without.
func (sp *Spec) Guarded() []Guarded { return sp.guarded }

func (sp *Spec) guardOf(target string) Guarded {
	if at := slices.IndexFunc(sp.guarded, func(g Guarded) bool { return g.Target == path.Clean(target) }); at >= 0 {
		return sp.guarded[at]
	}
	return Guarded{Target: target, At: target, fixed: true}
}

// isolate moves the request's mounts to where planMounts put them.
func (sp *Spec) isolate(host *container.HostConfig) {
	if !sp.judge.On() {
		return
	}
	host.Init = new(false) // The engine's init lies under /sbin, which a mount could cover. sandboxd reaps as well.
	binds := host.Binds
	host.Binds = nil
	for _, bind := range binds {
		m, parts := mountOf(bind), strings.Split(bind, ":")
		if g := sp.guardOf(m.Target); g.Here != "" || g.Anchor != "" {
			m.Source = g.source
			host.Mounts = append(host.Mounts, m) // For a bind in -v form, the engine would make a missing source.
		} else {
			parts[1] = g.At
			host.Binds = append(host.Binds, strings.Join(parts, ":"))
		}
	}
	for i, m := range host.Mounts {
		host.Mounts[i].Target = sp.guardOf(m.Target).At
	}
	host.Mounts = append(host.Mounts, sp.anchors...)
	hasLinks := slices.ContainsFunc(sp.guarded, func(g Guarded) bool { return hostpath.Within(profileFiles, g.Target) })
	if hasLinks && !sp.taken(profileFiles) { // In memory, the links leave nothing behind in the task's home.
		host.Tmpfs[profileFiles] = "rw,nosuid,exec,size=" + sizeOption(tmpfsCap(16*units.MiB, host.Memory))
	}
}

// Links lists what leads to the mounts that are not where they were asked for, the innermost first.
func Links(mounts []Guarded) (links []wire.Link) {
	for _, g := range mounts {
		if g.At != g.Target {
			holdsOthers := slices.ContainsFunc(mounts, func(other Guarded) bool { return strings.HasPrefix(other.Target, g.Target+"/") })
			links = append(links, wire.Link{Path: g.Target, To: g.At, Merge: holdsOthers})
		}
	}
	slices.SortFunc(links, func(a, b wire.Link) int { return strings.Compare(b.Path, a.Path) })
	return links
}

// changeableAt returns the mount that holds a path in the sandbox, if an agent can change its files.
func (sp *Spec) changeableAt(name string) (Guarded, bool) {
	at := slices.IndexFunc(sp.guarded, func(g Guarded) bool { return !g.fixed && hostpath.Within(g.At, name) })
	if at < 0 {
		return Guarded{}, false
	}
	return sp.guarded[at], true
}

// CheckTarget judges one of a container's mounts, or sandboxd's folder, and where the container's links send it.
// That includes the mounts that the plan does not have: the image's volumes, and the engine's files in /etc.
func (sp *Spec) CheckTarget(target, resolved string) error {
	// What is no link now may be one when the container starts.
	if outer, inOther := sp.changeableAt(path.Dir(target)); inOther {
		return fmt.Errorf("%s would be mounted inside %s, where a link could lead it elsewhere, and isolation does not allow that; choose another image or target", target, outer.Target)
	}
	_, inOther := sp.changeableAt(resolved)
	if resolved != target && (isTopLevel(target) || path.Dir(target) == "/etc" || resolved == "/" || inOther || hostpath.Within(sandbox.SandboxdDir, resolved)) {
		return fmt.Errorf("in the sandbox's own files %s is a link to %.200q, and isolation mounts nothing through it; choose another image or target", target, resolved)
	}
	return nil
}
