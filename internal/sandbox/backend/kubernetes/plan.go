package kubernetes

import (
	"os"
	"runtime"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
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

// restrictingFlags are the flags of `docker run` that someone may rely on to keep a sandbox in.
const restrictingFlags = "network read-only user cap-drop security-opt runtime"

// checkUse refuses the settings that protect and that a pod cannot be given.
func checkUse(s settings.Settings) error {
	for _, arg := range s.ExtraArgs {
		written, _, _ := strings.Cut(strings.ReplaceAll(arg, " ", "="), "=")
		if strings.HasPrefix(written, "-") && slices.Contains(strings.Fields(restrictingFlags), policy.LongFlag(written)) {
			return s.Errorf("docker_extra_args", "a pod cannot be given %s, so no command is run; remove the flag "+
				"(docker_network, docker_run_as_host_user and kubernetes_runtime_class work on a cluster)", written)
		}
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
	var keys []string
	for key, isAsked := range map[string]bool{
		"container_pids":                s.Pids > 0 && (withDefaults || s.Source("container_pids") != settings.SourceDefault),
		"credential_files":              len(s.CredentialFiles) > 0,
		"docker_extra_args":             len(s.ExtraArgs) > 0,
		"docker_mount_cwd_to_workspace": s.MountCwd,
		"docker_snap_compat":            s.SnapCompat,
		"docker_volumes":                len(s.Volumes) > 0,
	} {
		if isAsked {
			keys = append(keys, "terminal."+key)
		}
	}
	if slices.Sort(keys); len(keys) == 0 {
		return nil
	}
	return []string{"the kubernetes backend cannot apply " + strings.Join(keys, ", ") + ", so the sandbox runs without"}
}
