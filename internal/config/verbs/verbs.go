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
		"completion", "config", "dashboard", "doctor", "events", "gateway", "health", "help", "logs",
		"mcp", "metrics", "profile", "sandbox", "secret", "service", "status", "version",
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

// ForApp reports whether a command goes to the agent's own program, when `app:` names one.
// supervised says that the caller is a supervised gateway.
func ForApp(args []string, supervised bool) bool {
	words := append(Words(args), "", "")
	switch words[0] {
	case "service", "sandbox", "events", "health":
		return false
	case "gateway":
		if words[1] == "run" {
			return supervised
		}
		return !slices.Contains([]string{"start", "stop", "restart", "status"}, words[1])
	}
	return true
}
