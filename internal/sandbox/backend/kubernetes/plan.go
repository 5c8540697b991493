package kubernetes

import (
	"os"
	"runtime"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/shellquote"
)

// ownImageVariable names the supervisor's image, which a pod cannot find out without more rights.
const ownImageVariable = "HERMES_IMAGE"

// plan works out a task's sandbox under these settings.
func plan(s settings.Settings, task string) link.Plan {
	p := link.Plan{
		Kubernetes: s.Kubernetes, Image: s.Image,
		MilliCPU: int64(s.CPU*1000 + 0.5), MemoryMB: s.MemoryMB, DiskMB: s.DiskMB, ShmBytes: s.ShmSize,
		Persistent: s.Persistent, CutOff: !s.Network || s.Egress.On(), Filtered: s.FiltersEgress(),
		Strict: s.Policy != nil, Reset: s.Command("sandbox reset"),
	}
	if task != sandbox.DefaultTask {
		p.Reset += " --task " + shellquote.IfNeeded(task)
	}
	if s.Image == settings.DefaultImage {
		p.Fallback = os.Getenv(ownImageVariable)
	}
	if s.MemoryMB > 0 && s.Source("docker_shm_size") == settings.SourceDefault {
		p.ShmBytes = min(p.ShmBytes, s.MemoryMB<<20/2) // Its pages count against the memory limit.
	}
	if s.RunAsHostUser {
		p.User = &link.User{UID: int64(os.Getuid()), GID: int64(os.Getgid())}
	}
	return p
}

// checkUse refuses the settings that protect and that a pod cannot be given.
func checkUse(s settings.Settings) error {
	if flag := driver.RestrictingFlag(s); flag != "" {
		return s.Errorf("docker_extra_args", "a pod cannot be given %s, so no command is run; remove the flag "+
			"(docker_network, docker_run_as_host_user and kubernetes_runtime_class work on a cluster)", flag)
	}
	if arch, isSet := s.Kubernetes.NodeSelector["kubernetes.io/arch"]; isSet && arch != runtime.GOARCH {
		return s.Errorf("kubernetes_node_selector", "a sandbox runs this install's sandboxd, which is for %s; remove kubernetes.io/arch", runtime.GOARCH)
	}
	if s.Policy == nil {
		return nil
	}
	limits := s.Policy.Limits
	switch {
	case !s.IsPinned("docker_image") && !s.IsRootsImage(s.Image) && !s.Policy.AllowsImage(s.Image):
		return s.Errorf("docker_image", "isolation.images does not allow %q; choose one of %s", s.Image, strings.Join(s.Policy.Images, ", "))
	case !s.IsPinned("container_cpu") && limits.CPU > 0 && s.CPU > limits.CPU:
		return s.Errorf("container_cpu", "isolation.limits.cpu allows %v at most; lower it", limits.CPU)
	case !s.IsPinned("container_memory") && limits.MemoryMB > 0 && s.MemoryMB > limits.MemoryMB:
		return s.Errorf("container_memory", "isolation.limits.memory allows %d MB at most; lower it", limits.MemoryMB)
	}
	return nil
}

// pidsAdvice completes "the engine needs …".
const pidsAdvice = "podPidsLimit in its kubelets' configuration, since a pod cannot ask for a process limit"

// unapplied has a notice for the settings that ask for something which a pod does not get. Unless
// withDefaults is set, it leaves out what nobody asked for.
func unapplied(s settings.Settings, withDefaults bool) []string {
	return driver.Unapplied(s, "container_pids credential_files docker_extra_args docker_mount_cwd_to_workspace docker_snap_compat docker_volumes", withDefaults)
}
