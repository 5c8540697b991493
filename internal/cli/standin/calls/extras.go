package calls

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/sandbox/settings"
)

// agentFiles is where the agent mounts parts of its profile.
const agentFiles = "/root/.hermes/"

// findExtras returns what a `docker run` asks for beyond the settings and a sandbox's defaults.
func findExtras(s settings.Settings, home string, flags []standin.Flag, image string) (extras settings.Extras, err error) {
	// An agent whose settings name no image passes its default, which is ours.
	if image != s.Image && image != settings.DefaultImage {
		extras.Image = image
	}
	var asked labels
	for _, flag := range flags {
		switch {
		case restates(s, flag):
		case flag.Name == "--label":
			err = errors.Join(err, asked.add(flag.Value))
		case flag.Name == "--network" && flag.Value == "none":
			extras.NoNetwork = true
		case flag.Name == "--volume":
			addVolume(&extras, s, home, flag.Value)
		case flag.Name == "--env":
			name, _, _ := strings.Cut(flag.Value, "=")
			err = errors.Join(err, fmt.Errorf("the variable %.60q of `docker run` is not in the profile's settings; add it to terminal.docker_env or terminal.docker_forward_env", name))
		case flag.Name == "--rm", flag.Name == "--network":
			err = errors.Join(err, standin.Unsupported(fmt.Sprintf("the flag %.60q of `docker run -d`", strings.TrimSpace(flag.Name+" "+flag.Value))))
		default:
			extras.Flags = append(extras.Flags, flag.Name+"="+flag.Value)
		}
	}
	if asked.proxied {
		return extras, errors.New("the agent's own egress proxy cannot be used with these sandboxes; turn it off, or unset HERMES_DOCKER_BINARY")
	}
	return extras, err
}

// restates reports whether a flag says only what the settings or a sandbox's defaults say.
func restates(s settings.Settings, flag standin.Flag) bool {
	defaults := settings.Defaults("")
	oneOf := func(values ...string) bool { return slices.Contains(values, flag.Value) }
	size := func(text string, megabytes ...int64) bool {
		bytes, err := units.RAMInBytes(text)
		return err == nil && slices.Contains(megabytes, bytes/units.MiB)
	}
	switch flag.Name {
	case "--detach", "--init", "--name", "--workdir": // The agent changes folder in each command.
		return true
	case "--cap-drop":
		return oneOf("ALL")
	case "--cap-add":
		return oneOf("DAC_OVERRIDE", "CHOWN", "FOWNER", "SETUID", "SETGID")
	case "--security-opt":
		return oneOf("no-new-privileges")
	case "--tmpfs":
		target, _, _ := strings.Cut(flag.Value, ":")
		return slices.Contains([]string{"/tmp", "/var/tmp", "/run", "/home", "/root", settings.Workspace}, target)
	case "--user": // An agent that was started as root says 0:0, which must not be saved for every caller.
		return s.RunAsHostUser
	case "--env":
		name, _, _ := strings.Cut(flag.Value, "=")
		_, configured := s.Env[name]
		return configured || slices.Contains(s.ForwardEnv, name) || s.IsHidden(name)
	case "--cpus":
		cores, err := strconv.ParseFloat(flag.Value, 64)
		return err == nil && (cores == s.CPU || cores == defaults.CPU)
	case "--pids-limit":
		return oneOf(fmt.Sprint(s.Pids), fmt.Sprint(defaults.Pids))
	case "--memory":
		return size(flag.Value, s.MemoryMB, defaults.MemoryMB)
	case "--storage-opt":
		return size(strings.TrimPrefix(flag.Value, "size="), s.DiskMB, defaults.DiskMB)
	case "--shm-size":
		return size(flag.Value, s.ShmSize/units.MiB, defaults.ShmSize/units.MiB)
	}
	return false
}

// addVolume sorts one -v: a mount that every sandbox has, a credential file, or a volume of the task's own.
func addVolume(extras *settings.Extras, s settings.Settings, home, volume string) {
	source, rest, _ := strings.Cut(volume, ":")
	target, options, _ := strings.Cut(rest, ":")
	name, ofProfile := strings.CutPrefix(target, agentFiles)
	top, _, _ := strings.Cut(name, "/")
	taskFolder := filepath.Base(filepath.Dir(filepath.Dir(source))) == "docker"
	switch {
	case slices.ContainsFunc(s.Volumes, func(own string) bool { return strings.TrimSpace(own) == volume }):
	case target == "/root" && taskFolder && filepath.Base(source) == "home":
	case target == settings.Workspace && (s.MountCwd || taskFolder && filepath.Base(source) == "workspace"):
	case ofProfile && slices.Contains([]string{"skills", "external_skills", "cache"}, top):
	case ofProfile && options == "ro" && sameFile(source, filepath.Join(home, name)):
		if !slices.Contains(s.CredentialFiles, name) {
			extras.CredentialFiles = append(extras.CredentialFiles, name)
		}
	default:
		extras.Volumes = append(extras.Volumes, volume)
	}
}

// sameFile allows for the agent's resolving of links.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return a == b || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
