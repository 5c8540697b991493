package spec

import (
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
)

var (
	snapAdvice = driver.Advice{
		Problem: "Docker is installed as a snap, whose AppArmor rules refuse --init and no-new-privileges", Serious: true,
		Fix: "install Docker's own packages, or set terminal.docker_snap_compat to true",
	}
	remapAdvice = driver.Advice{
		Problem: "under the engine's userns-remap no user of the sandbox is the service user, so it cannot own or read that user's private files", Serious: true,
		Fix: "add --userns=host to terminal.docker_extra_args, which takes the sandbox out of the remapping",
	}
	labelAdvice = driver.Advice{
		Problem: "SELinux denies the sandbox a mounted folder of the host that has no label for containers",
		Fix:     "mount it by terminal.docker_volumes with the option z, as in /srv/code:/code:z",
	}
)

// MayNotExecute reports whether the engine may refuse to run any program in this sandbox.
func (sp *Spec) MayNotExecute() bool { return sp.engine.Snap && !sp.snapCompat }

// Advice lists the settings that this engine does not go well with.
func (sp *Spec) Advice() (all []driver.Advice) {
	if sp.MayNotExecute() {
		all = append(all, snapAdvice)
	}
	if sp.needsHostUser() {
		all = append(all, remapAdvice)
	}
	if sp.hasUnlabelledBind() {
		all = append(all, labelAdvice)
	}
	return all
}

// EngineWarnings is the advice for a sandbox that has started, and so has passed a snap's rules.
func (sp *Spec) EngineWarnings() (lines []string) {
	for _, advice := range sp.Advice() {
		if advice != snapAdvice {
			lines = append(lines, advice.Problem+"; "+advice.Fix)
		}
	}
	return lines
}

// Hint is what to add to the error of a sandbox that did not start, if the platform explains it.
func (sp *Spec) Hint(failure string) string {
	switch failure = strings.ToLower(failure); {
	case sp.MayNotExecute() && strings.Contains(failure, "operation not permitted"):
		return snapAdvice.Problem + ": " + snapAdvice.Fix
	case !strings.Contains(failure, "permission denied"):
	case sp.isRemapped():
		return "the engine's userns-remap may be the cause: " + remapAdvice.Fix
	case sp.engine.SELinux:
		return "SELinux may be the cause, which `ausearch -m avc` shows on the host: give each of terminal.docker_volumes the option z"
	}
	return ""
}

func (sp *Spec) needsHostUser() bool {
	hasCredentials := slices.ContainsFunc(sp.host.Mounts, func(m mount.Mount) bool { return hostpath.Within(profileFiles, m.Target) })
	return sp.isRemapped() && !sp.site.Paths.Remote && (sp.config.User == sp.hostUser || hasCredentials)
}

func (sp *Spec) hasUnlabelledBind() bool {
	isDisabled := func(option string) bool { return option == "label=disable" || option == "label:disable" }
	if !sp.engine.SELinux || sp.host.Privileged || slices.ContainsFunc(sp.host.SecurityOpt, isDisabled) {
		return false
	}
	host := sp.host
	host.Mounts = slices.Concat(host.Mounts, sp.agentMounts)
	sp.relabel(&host)
	return slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return m.Type == mount.TypeBind }) ||
		slices.ContainsFunc(host.Binds, func(bind string) bool {
			parts := append(strings.Split(bind, ":"), "")
			return strings.HasPrefix(bind, "/") && !slices.Contains(strings.Split(strings.ToLower(parts[2]), ","), "z")
		})
}
