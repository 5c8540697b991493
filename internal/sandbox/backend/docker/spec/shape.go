package spec

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"hermes-supervisor/internal/sandbox/naming"
)

// Matches reports whether a container was made under the same values of the keys whose effect is
// settings.Replaces. Its mounts of the agent's folders are taken as they are, so that a change to
// those ends nobody's work.
func (sp *Spec) Matches(labels map[string]string, host *container.HostConfig) bool {
	theirs := slices.DeleteFunc(slices.Concat(host.Mounts, sp.relabelled(host)), func(m mount.Mount) bool {
		return slices.ContainsFunc(sp.host.Mounts, func(asked mount.Mount) bool { return asked.Target == m.Target })
	})
	return labels[LabelShape] == sp.shape(sp.agentMounts) || labels[LabelShape] == sp.shape(theirs)
}

// isInShape knows the two folders of the agent's that the shape of every existing container includes.
func isInShape(m mount.Mount) bool { return m.Target == skillsTarget || m.Target == cacheTarget }

// shape hashes the user's choices and not the request, so that an upgrade which words the request
// differently costs nobody their installed packages. Existing containers carry the result, so for
// the same choices it must never change.
func (sp *Spec) shape(agentMounts []mount.Mount) string {
	hashed := slices.DeleteFunc(slices.Clone(agentMounts), func(m mount.Mount) bool { return !isInShape(m) })
	mounts := slices.Clone(sp.host.Binds)
	for _, m := range slices.Concat(sp.host.Mounts, hashed) {
		mounts = append(mounts, m.Source+":"+m.Target)
	}
	mounts = slices.AppendSeq(mounts, maps.Keys(sp.config.Volumes))
	slices.Sort(mounts)
	switches := fmt.Sprint(sp.network, sp.persistent)
	if sp.filtered {
		switches += " egress"
	}
	return naming.Hash(sp.Identity.Process, sp.config.User, switches, naming.Hash(mounts...), naming.Hash(sp.extraArgs...))
}

// Pending names what an existing container does not have of the spec, short of what Matches compares.
func (sp *Spec) Pending(labels map[string]string, host *container.HostConfig, engine Abilities) []string {
	var what []string
	if labels[LabelImage] != naming.Hash(sp.Image) {
		what = append(what, "terminal.docker_image ("+sp.Image+")")
	}
	for _, u := range sp.Updates(host.Resources, engine) {
		what = append(what, "terminal."+u.Key)
	}
	if engine.Disk && labels[LabelDisk] != strconv.FormatInt(sp.diskMB, 10) {
		what = append(what, "terminal.container_disk")
	}
	if sp.tmpfsTooLarge(host, labels[LabelShm] != "") {
		what = append(what, "tmpfs sizes within half of terminal.container_memory")
	}
	if labels[LabelShm] != sp.shmLabel() && host.ShmSize != sp.shm(host.Memory) {
		what = append(what, "terminal.docker_shm_size")
	}
	if (labels[LabelSnapCompat] != "") != sp.snapCompat {
		what = append(what, "terminal.docker_snap_compat")
	}
	if labels[LabelShape] != sp.shape(sp.agentMounts) || labels[LabelAgentMounts] != sp.agentMountsLabel() {
		what = append(what, "the mounts of skills and caches")
	}
	return what
}
