package spec

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
)

// Judge applies the isolation policy to one profile's containers. It reads nothing but the settings.
// Its zero value, for isolation that is off, allows everything.
type Judge struct{ s settings.Settings }

// JudgeOf returns the judge for a profile. Settings that were read in part will do.
func JudgeOf(s settings.Settings) Judge { return Judge{s} }

// On reports whether there is a policy.
func (j Judge) On() bool { return j.s.Policy != nil }

// binds reports whether the policy bounds a key. What root pins is root's own choice.
func (j Judge) binds(key string) bool { return j.On() && !j.s.IsPinned(key) }

// AllowsImage reports whether the profile may have a container of the image with this name.
func (j Judge) AllowsImage(name string) bool {
	if j.binds("docker_image") {
		return j.s.Policy.AllowsImage(name) || j.s.IsRootsImage(name)
	}
	return !j.On() || name == j.s.Image
}

// overriding maps the flags that override a key of `terminal:` to that key.
func overriding() map[string]string {
	return map[string]string{
		"cpus": "container_cpu", "cpu-quota": "container_cpu", "cpu-period": "container_cpu", "memory": "container_memory",
		"memory-swap": "container_memory", "pids-limit": "container_pids", "storage-opt": "container_disk", "shm-size": "docker_shm_size",
		"network": "docker_network", "user": "docker_run_as_host_user", "volume": "docker_volumes", "mount": "docker_volumes",
		"env": "docker_env", "workdir": "cwd",
	}
}

// rootsPart returns how many items at the start of a key's list are root's default, which the policy does not bound.
// Only the whole default counts, since one of its items may hold back another.
func (sp *Spec) rootsPart(key string, items []string) int {
	roots := sp.judge.s.RootsList(key)
	if !sp.judge.binds(key) || len(roots) == 0 || len(items) < len(roots) || !slices.Equal(items[:len(roots)], roots) {
		return 0
	}
	sp.needs = append(sp.needs, sp.judge.defaultGrant(key))
	return len(roots)
}

// admitFlag comes before a flag's value is read, since reading one may open a file or look up a variable.
func (sp *Spec) admitFlag(name, value string) error {
	j, key := sp.judge, overriding()[name]
	if !j.binds("docker_extra_args") {
		return nil
	}
	switch p := j.s.Policy; {
	case sp.byRoot && !j.s.IsPinned(key):
		return nil
	case !sp.byRoot && !slices.Contains(p.Flags, name):
		instead := map[string]string{
			"container_cpu": "isolation.limits.cpu", "container_memory": "isolation.limits.memory",
			"container_pids": "isolation.limits.pids", "docker_volumes": "isolation.mounts",
		}[key]
		if instead != "" {
			return fmt.Errorf("isolation.flags does not list --%s; use terminal.%s, within %s", name, key, instead)
		}
		return fmt.Errorf("isolation.flags does not list --%s; remove it, or have root list it in supervisor.yaml", name)
	case j.s.IsPinned(key):
		return fmt.Errorf("it would override terminal.%s, which root has pinned under isolation.profiles", key)
	case name == "env" && !strings.Contains(value, "=") && !p.Gives(j.s.ProfileName(), value):
		return errors.New("a name alone takes the container's variable, and isolation.env does not give that one to this profile")
	case name == "security-opt" && strings.HasPrefix(value, "seccomp") && len(value) > len("seccomp="):
		if file := value[len("seccomp="):]; !hostpath.Within(sp.site.Home, sp.inHome(file)) && sp.site.Home != anyHome {
			return errors.New("the seccomp profile is outside the profile's folder; copy it there, or have root pin docker_extra_args under isolation.profiles")
		}
	}
	sp.needs = append(sp.needs, flagGrant(name))
	return nil
}

func (sp *Spec) inHome(file string) string {
	if path.IsAbs(file) {
		return path.Clean(file)
	}
	return path.Join(sp.site.Home, file)
}

// askedMount is a mount as the settings word it.
type askedMount struct {
	source, target string
	isPath         bool
	readOnly       bool
	// unusual is set for any option but those that only say how the sandbox may use the mount.
	unusual bool
}

// admitMount comes before a mount's source is looked at.
func (sp *Spec) admitMount(m askedMount) error {
	j := sp.judge
	m.target = path.Clean(m.target)
	if !j.binds(sp.mountKey) || sp.byRoot {
		if j.On() && m.source == "" && !isTopLevel(m.target) {
			return errors.New("under isolation a volume without a name must be mounted at a top-level folder, such as /data")
		}
		return nil
	}
	if m.isPath && !path.IsAbs(m.source) && sp.site.Home == anyHome {
		return nil // Only a plan knows where it leads.
	} else if m.isPath {
		m.source = sp.inHome(m.source)
	}
	entry, listed := j.entryFor(m)
	switch {
	case !listed:
		return fmt.Errorf("isolation.mounts does not list %q; remove it, or have root list it in supervisor.yaml", m.source)
	case entry.ReadOnly && !m.readOnly:
		return fmt.Errorf("isolation.mounts lists %q as read-only; add :ro", entry.Source)
	case m.unusual:
		return errors.New("isolation.mounts allows no option but ro and rw; remove the others")
	}
	sp.needs = append(sp.needs, mountGrant(entry))
	sp.listed[m.target] = listedMount{entry: entry, below: strings.TrimPrefix(strings.TrimPrefix(m.source, entry.Source), "/")}
	return nil
}

// entryFor returns the most specific entry that holds a mount's source.
func (j Judge) entryFor(m askedMount) (best policy.Mount, found bool) {
	for _, entry := range j.s.Policy.Mounts {
		holds := entry.Source == m.source || m.isPath && path.IsAbs(entry.Source) && hostpath.Within(entry.Source, m.source)
		if holds && (len(entry.Source) > len(best.Source) || entry.Source == best.Source && !entry.ReadOnly) {
			best, found = entry, true
		}
	}
	return best, found
}

// judgePlan checks what only the whole plan shows.
func (sp *Spec) judgePlan() error {
	j := sp.judge
	if !j.On() {
		return nil
	}
	if !j.AllowsImage(sp.Image) {
		return j.s.Errorf("docker_image", "isolation.images does not allow %q; choose an image that matches %q", sp.Image, j.s.Policy.Images)
	}
	asked := sp.host.Resources
	if asked.CPUQuota != 0 || asked.CPUPeriod != 0 {
		asked.NanoCPUs = 0 // They take its place.
	}
	if asked.MemorySwap < 0 {
		asked.Memory = 0 // Swap without a limit is memory without one.
	}
	for _, l := range j.limits(asked) {
		key := l.key
		if slices.ContainsFunc(sp.flagNames, func(flag string) bool { return overriding()[flag] == l.key }) {
			key = "docker_extra_args"
		}
		if l.isExceeded() && j.binds(key) {
			return j.s.Errorf(key, "it asks for more than isolation.limits.%s, which is %s; lower it", l.name, l.text)
		}
	}
	return sp.planMounts()
}

// limit is one of the policy's limits, beside what a container has. To have 0 or less is to have no limit.
type limit struct {
	key, name, text string
	most, have      int64
}

func (l limit) isExceeded() bool { return l.have <= 0 || l.have > l.most }

// bounds returns the policy's limits, with a pinned value in the place of each that has one.
func (j Judge) bounds() policy.Limits {
	most := j.s.Policy.Limits
	if j.s.IsPinned("container_cpu") {
		most.CPU = j.s.CPU
	}
	if j.s.IsPinned("container_memory") {
		most.MemoryMB = j.s.MemoryMB
	}
	if j.s.IsPinned("container_pids") {
		most.Pids = j.s.Pids
	}
	return most
}

// limits lists those that bind the profile.
func (j Judge) limits(have container.Resources) []limit {
	if !j.On() {
		return nil
	}
	most := j.bounds()
	memory := have.Memory
	if have.MemorySwap > 2*most.MemoryMB*units.MiB {
		memory = have.MemorySwap
	}
	return slices.DeleteFunc([]limit{
		{"container_cpu", "cpu", fmt.Sprint(most.CPU), nanoCPUs(most.CPU), have.NanoCPUs},
		{"container_memory", "memory", fmt.Sprint(most.MemoryMB, " MB"), most.MemoryMB * units.MiB, memory},
		{"container_pids", "pids", fmt.Sprint(most.Pids), most.Pids, pids(have)},
	}, func(l limit) bool { return l.most == 0 })
}

func (j Judge) nameOf(l limit) string {
	if j.s.IsPinned(l.key) {
		return "the pinned terminal." + l.key
	}
	return "isolation.limits." + l.name
}

func nanoCPUs(cores float64) int64 { return int64(cores*1000+0.5) * 1e6 }

// CheckEngine refuses an engine that cannot apply a limit of the policy.
func (sp *Spec) CheckEngine(engine Abilities) error {
	for _, l := range sp.judge.limits(sp.host.Resources) {
		if slices.Contains(sp.Lacking(engine), l.key) {
			return fmt.Errorf("this Docker engine cannot apply %s, so no sandbox is made; give it that cgroup controller, or remove the limit", sp.judge.nameOf(l))
		}
	}
	return nil
}

// CheckImage refuses what only the image itself shows. One that a checkpoint of the profile's own holds is restored.
func (sp *Spec) CheckImage(im Image, restored bool) error {
	j := sp.judge
	if !j.On() {
		return nil
	}
	if im.hasOwnInit() {
		return j.s.Errorf("docker_image", "this image's own /init would run before its mounts are confirmed, which isolation does not allow; choose another image")
	}
	if im.Labels[LabelCheckpoint] != "" && !restored && j.binds("docker_image") {
		return j.s.Errorf("docker_image", "this image is a checkpoint's, which isolation allows only by `sandbox restore` in its own profile; choose another image")
	}
	isCopy := im.Labels[LabelInstall] != "" && (im.Labels[LabelInstall] != sp.Identity.Install || im.Labels[LabelProfile] != naming.Clean(sp.Identity.Profile))
	isListed := j.s.Policy.Images != nil && !slices.Contains(j.s.Policy.Images, "*")
	if isCopy && !restored && !isListed && j.binds("docker_image") {
		return j.s.Errorf("docker_image", "this image is a copy of another profile's sandbox; choose another, or have root list it under isolation.images")
	}
	return nil
}

// A grant is one thing that the policy allows. A container's label lists those that it needed, so that it
// can be judged under a later policy, whatever the profile's files say by then.
func grant(parts ...string) string { return naming.Hash(parts...)[:12] }

func flagGrant(name string) string { return grant("flag", name) }

func mountGrant(m policy.Mount) string { return grant("mount", m.Source, fmt.Sprint(m.ReadOnly)) }

func (j Judge) defaultGrant(key string) string {
	return grant(append([]string{"default", key}, j.s.RootsList(key)...)...)
}

func (j Judge) pinsGrant() string { return grant("pins", j.s.PinnedShape()) }

func (sp *Spec) grantsLabel() string {
	if !sp.judge.On() {
		return ""
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(sp.needs), sp.judge.pinsGrant())))), ".")
}

// Grants reports whether the policy still allows all the flags and mounts that a container was made with.
// It is false for one that was made without isolation.
func (j Judge) Grants(labels map[string]string) bool {
	granted := []string{j.pinsGrant(), j.defaultGrant("docker_volumes"), j.defaultGrant("docker_extra_args")}
	for _, name := range j.s.Policy.Flags {
		granted = append(granted, flagGrant(name))
	}
	for _, m := range j.s.Policy.Mounts {
		granted = append(granted, mountGrant(m), mountGrant(policy.Mount{Source: m.Source, ReadOnly: true}))
	}
	return !slices.ContainsFunc(strings.Split(labels[LabelGrants], "."), func(need string) bool { return !slices.Contains(granted, need) })
}

// Exceeded names the policy's key for a limit that a container is over, if there is one.
func (j Judge) Exceeded(host *container.HostConfig) string {
	for _, l := range j.limits(host.Resources) {
		if l.isExceeded() && !j.pinsFlagFor(l.key) {
			return j.nameOf(l)
		}
	}
	return ""
}

func (j Judge) pinsFlagFor(key string) bool {
	return j.s.IsPinned("docker_extra_args") && slices.ContainsFunc(j.s.ExtraArgs, func(arg string) bool {
		if len(arg) < 2 {
			return false
		}
		written, _, _ := splitFlag(arg)
		return overriding()[policy.LongFlag(written)] == key
	})
}
