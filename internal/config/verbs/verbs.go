// Package verbs knows the first words of `hermes` commands, for the programs that must route a
// command line without parsing it.
package verbs

import (
	"slices"
	"strings"
)

// Ours reports whether word begins one of our commands.
func Ours(word string) bool {
	return slices.Contains([]string{
		"api-key", "audit",
		"completion", "config", "dashboard", "doctor", "egress", "events", "gateway", "health", "help", "logs",
		"mcp", "metrics", "notify", "profile", "registry", "sandbox", "secret", "service", "status", "version",
	}, word)
}

// Words returns the arguments without the profile flag, which may stand anywhere before `--`.
func Words(args []string) []string {
	var words []string
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			return append(words, args[i:]...)
		case arg == "-p" || arg == "--profile":
			i++
		case !strings.HasPrefix(arg, "--profile=") && !strings.HasPrefix(arg, "-p"):
			words = append(words, arg)
		}
	}
	return words
}

// Fast reports whether a command starts in fastctl.
func Fast(args []string) bool {
	words := Words(args)
	return slices.Equal(args, []string{"health"}) || len(words) > 2 && words[0] == "sandbox" && words[1] == "exec"
}

// Profile returns the value of the profile flag, or "".
func Profile(args []string) (name string) {
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		switch arg := args[i]; {
		case (arg == "-p" || arg == "--profile") && i+1 < len(args):
			i++
			name = args[i]
		case strings.HasPrefix(arg, "--profile="):
			name = strings.TrimPrefix(arg, "--profile=")
		case strings.HasPrefix(arg, "-p"):
			name = strings.TrimPrefix(arg[len("-p"):], "=")
		}
	}
	return name
}

// WithGatewayVerb spells out `gateway run` for a `gateway` that has no verb, as an agent reads it.
func WithGatewayVerb(args []string) []string {
	words := Words(args)
	if len(words) == 0 || words[0] != "gateway" || slices.ContainsFunc(words[1:], func(word string) bool {
		return !strings.HasPrefix(word, "-") || word == "-h" || word == "--help"
	}) {
		return args
	}
	end := 1 // A profile may be called gateway too.
	for len(Words(args[:end])) == 0 {
		end++
	}
	return slices.Concat(args[:end], []string{"run"}, args[end:])
}

// ForApp reports whether a command goes to the agent's own program, when `app:` names one.
// supervised says that the caller is a supervised gateway.
func ForApp(args []string, supervised bool) bool {
	words := append(Words(WithGatewayVerb(args)), "", "")
	switch words[0] {
	case "service", "sandbox", "events", "health", "notify", "audit", "api-key":
		return false
	case "gateway":
		if words[1] == "run" {
			return supervised
		}
		return !slices.Contains([]string{"start", "stop", "restart", "status"}, words[1])
	}
	return true
}
