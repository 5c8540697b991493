package supervisor

import (
	"os"
	"os/exec"
	"slices"
	"strings"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/config/verbs"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/text/parse"
)

// mode is what the container's command asks for.
type mode struct {
	// command is the main command, or nil when the supervisor runs until a signal.
	command []string
	// alone runs the command with no services, and leaves the volume to whoever owns it.
	alone bool
	// initScripts runs the image's init scripts before such a command, since the app counts on them.
	initScripts bool
	// bootstrap starts the default profile's gateway unless it was stopped.
	bootstrap bool
	// unsupervised makes the default profile's gateway the main command.
	unsupervised bool
}

func (m mode) hasCommand() bool { return m.command != nil || m.unsupervised }

func chooseMode(args []string, c *config.Config) mode {
	if len(args) > 0 && args[0] == "--" { // As in ENTRYPOINT ["/init", "--"], which tini taught.
		args = args[1:]
	}
	if !c.HasGateway() {
		if len(args) == 0 {
			return mode{}
		}
		return mode{command: args}
	}
	named := len(args) > 0 && args[0] == "hermes"
	if named {
		args = args[1:]
	} else if len(args) == 0 {
		args = []string{"gateway", "run"}
	}
	if c.App != "" {
		args = verbs.WithGatewayVerb(args)
	}
	switch {
	case isGatewayRun(args):
		unsupervised := slices.Contains(args, "--no-supervise") || parse.EnvOn("HERMES_GATEWAY_NO_SUPERVISE")
		return mode{bootstrap: true, unsupervised: unsupervised}
	case len(args) == 0, isOurVerb(args[0]), strings.HasPrefix(args[0], "-"), (named || c.App != "") && !isProgram(args[0]):
		return mode{command: append([]string{"hermes"}, args...), alone: true, initScripts: c.App != "" && verbs.ForApp(args, true)}
	}
	state := strings.TrimSpace(os.Getenv("HERMES_GATEWAY_BOOTSTRAP_STATE"))
	return mode{command: args, bootstrap: strings.EqualFold(state, profiles.Running)}
}

// isOurVerb leaves "registry" to an image that has a program of that name, as a registry's own image does.
func isOurVerb(word string) bool { return verbs.Ours(word) && (word != "registry" || !isProgram(word)) }

// isGatewayRun is false for a request for help, and for one that names a profile.
func isGatewayRun(args []string) bool {
	return len(args) >= 2 && args[0] == "gateway" && args[1] == "run" &&
		!slices.Contains(args, "--help") && !slices.Contains(args, "-h") && len(verbs.Words(args)) == len(args)
}

func isProgram(word string) bool {
	_, err := exec.LookPath(word)
	return err == nil || strings.Contains(word, "/")
}
