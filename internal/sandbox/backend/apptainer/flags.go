package apptainer

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/backend/lifecycle"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
)

// home is where Docker's sandboxes have it too.
const home = "/root"

type mount struct {
	source, target string
	readOnly       bool
}

// flag is in CSV, so that no character of a path can start another option.
func (m mount) flag() string {
	fields := []string{"type=bind", "source=" + m.source, "destination=" + m.target}
	if m.readOnly {
		fields = append(fields, "ro")
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll([][]string{fields}) // A Builder takes everything.
	return "--mount=" + strings.TrimSuffix(text.String(), "\n")
}

// splitVolumes parts those of docker_volumes that mount a path from those that only an engine could.
func splitVolumes(s settings.Settings) (mounts []mount, named []string) {
	for _, volume := range s.Volumes {
		parts := append(strings.Split(volume, ":"), "", "")
		source := parts[0]
		if strings.HasPrefix(source, ".") {
			source = filepath.Join(s.Home(), source)
		}
		if filepath.IsAbs(source) && path.IsAbs(parts[1]) {
			mounts = append(mounts, mount{source, path.Clean(parts[1]), slices.Contains(strings.Split(parts[2], ","), "ro")})
		} else {
			named = append(named, volume)
		}
	}
	return mounts, named
}

// volumesOf lists the mounts that the settings ask for.
func volumesOf(s settings.Settings) []mount {
	mounts, _ := splitVolumes(s)
	if s.MountCwd && !hasTarget(mounts, settings.Workspace) {
		mounts = append(mounts, mount{source: s.Cwd, target: settings.Workspace})
	}
	return mounts
}

func hasTarget(mounts []mount, target string) bool {
	return slices.ContainsFunc(mounts, func(m mount) bool { return m.target == target })
}

func (*host) Shape(s settings.Settings) string {
	return naming.Hash(fmt.Sprint(s.Persistent, s.Network, volumesOf(s)), s.SandboxDir)
}

// filesDir holds a sandbox's workspace and home.
func (h *host) filesDir(s settings.Settings, box lifecycle.Box) string {
	if box.Persistent {
		return taskDir(s, box.Task)
	}
	return h.runDir(box.Name)
}

// mountFlags returns all of an instance's mounts but its home. It refuses a source that would show a profile's
// secrets, or that lies behind a link which a sandbox may have made.
func (h *host) mountFlags(s settings.Settings, box lifecycle.Box) (flags []string, err error) {
	volume, _, err := hostpath.Resolve(h.profile.Volume)
	if err != nil {
		return nil, err
	}
	ownHome, _, _ := hostpath.Resolve(h.profile.Home) // Its settings have just been read.
	mounts, profiles := volumesOf(s), filepath.Join(volume, "profiles")
	for i, m := range mounts {
		source, exists, err := hostpath.Guarded(volume, s.SandboxDir)(m.source)
		switch {
		case err != nil:
		case !exists:
			err = fmt.Errorf("%s does not exist; make it, or remove the mount", m.source)
		case hostpath.Within(source, profiles) || hostpath.Within(source, ownHome) || filepath.Dir(source) == profiles:
			err = fmt.Errorf("%s is or contains a profile's home, with its secrets; mount a folder beside it or inside it", m.source)
		case hostpath.Within(filepath.Join(volume, paths.SocketsFolder), source), hostpath.Within(source, paths.EgressAuthority(ownHome)):
			err = fmt.Errorf("%s holds other sandboxes' sockets or the key of the profile's certificate authority, which no sandbox may have; leave it out", m.source)
		case m.target == "/" || m.target == home || hostpath.Within(sandbox.SandboxdDir, m.target):
			err = fmt.Errorf("the %s backend cannot mount over %s; choose another target", name, m.target)
		}
		if err != nil && s.MountCwd && m.source == s.Cwd {
			return nil, s.Errorf("cwd", "%w", err)
		} else if err != nil {
			return nil, s.Errorf("docker_volumes", "%w", err)
		}
		mounts[i].source = source
	}
	if !hasTarget(mounts, settings.Workspace) {
		mounts = append(mounts, mount{source: h.filesDir(s, box) + settings.Workspace, target: settings.Workspace})
	}
	run := h.runDir(box.Name)
	mounts = append(mounts, mount{run + "/program", sandbox.SandboxdDir, true}, mount{source: run + "/state", target: sandbox.StateDir})
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(a.target, b.target) }) // A folder comes before those in it.
	for _, m := range mounts {
		flags = append(flags, m.flag())
	}
	return flags, nil
}

// commonFlags are for both starting an instance and entering it.
func (h *host) commonFlags(s settings.Settings, box lifecycle.Box) []string {
	flags := []string{"--cleanenv", "--home=" + h.filesDir(s, box) + "/home:" + home}
	if os.Getuid() == 0 {
		flags = append(flags, "--userns") // Otherwise commands would be this machine's root.
	}
	return flags
}

const (
	limitKeys = "container_cpu container_memory container_pids"
	// limitsNeed completes "the engine needs …".
	limitsNeed = "cgroup v2, and a systemd session that delegates it to this user"
)

type limit struct{ key, flag string }

func wantedLimits(s settings.Settings) lifecycle.Limits {
	return lifecycle.Limits{CPU: s.CPU, MemoryMB: s.MemoryMB, Pids: s.Pids}
}

func limitsOf(s settings.Settings) (limits []limit) {
	if s.CPU > 0 {
		limits = append(limits, limit{"container_cpu", "--cpus=" + strconv.FormatFloat(s.CPU, 'f', -1, 64)})
	}
	if s.MemoryMB > 0 {
		limits = append(limits, limit{"container_memory", fmt.Sprintf("--memory=%dM", s.MemoryMB)})
	}
	if s.Pids > 0 {
		limits = append(limits, limit{"container_pids", fmt.Sprint("--pids-limit=", s.Pids)})
	}
	return limits
}

func limitFlags(s settings.Settings) (flags []string) {
	for _, l := range limitsOf(s) {
		flags = append(flags, l.flag)
	}
	return flags
}
