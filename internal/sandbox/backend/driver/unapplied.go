package driver

import (
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
)

// restrictingFlags are the flags of `docker run` that someone may rely on to keep a sandbox in.
const restrictingFlags = "network read-only user cap-drop security-opt runtime"

// RestrictingFlag returns the first of docker_extra_args that protects, as it was written. A backend that
// takes no such flags must refuse to run without it.
func RestrictingFlag(s settings.Settings) string {
	for _, arg := range s.ExtraArgs {
		written, _, _ := strings.Cut(strings.ReplaceAll(arg, " ", "="), "=")
		if strings.HasPrefix(written, "-") && slices.Contains(strings.Fields(restrictingFlags), policy.LongFlag(written)) {
			return written
		}
	}
	return ""
}

// Unapplied returns a notice that names those of keys, which the chosen backend cannot apply, that ask for
// something. Unless withDefaults is set, it leaves out what nobody has set.
func Unapplied(s settings.Settings, keys string, withDefaults bool) []string {
	asks := map[string]bool{
		"container_cpu":                 s.CPU > 0,
		"container_disk":                s.DiskMB > 0,
		"container_memory":              s.MemoryMB > 0,
		"container_pids":                s.Pids > 0,
		"credential_files":              len(s.CredentialFiles) > 0,
		"docker_extra_args":             len(s.ExtraArgs) > 0,
		"docker_image":                  s.Image != settings.DefaultImage,
		"docker_mount_cwd_to_workspace": s.MountCwd,
		"docker_shm_size":               s.Source("docker_shm_size") != settings.SourceDefault,
		"docker_snap_compat":            s.SnapCompat,
		"docker_volumes":                len(s.Volumes) > 0,
		"sandbox_dir":                   s.Source("sandbox_dir") != settings.SourceDefault,
	}
	var named []string
	for key := range strings.FieldsSeq(keys) {
		if asks[key] && (withDefaults || s.Source(key) != settings.SourceDefault) {
			named = append(named, "terminal."+key)
		}
	}
	if slices.Sort(named); len(named) == 0 {
		return nil
	}
	return []string{"the " + s.Backend + " backend cannot apply " + strings.Join(named, ", ") + ", so the sandbox runs without"}
}
