package calls

import (
	"path/filepath"
	"slices"
	"strings"
)

// Calls returns the argv of the command's program, and of each program that the one before it runs in its turn.
func (c Command) Calls() (calls [][]string) {
	for words := skipSettings(c.Words); len(words) > 0 && len(calls) < maxDepth; {
		calls = append(calls, words)
		count, runsAnother := operands(filepath.Base(words[0]))
		if !runsAnother || isProbe(words) {
			break
		}
		words = skipSettings(words[1:])
		words = skipSettings(words[min(count, len(words)):])
	}
	return calls
}

// Probes returns the programs and files that the command only looks for.
func (c Command) Probes() []string {
	if calls := c.Calls(); len(calls) > 0 && isProbe(calls[len(calls)-1]) {
		return calls[len(calls)-1][1:]
	}
	return nil
}

func isProbe(argv []string) bool {
	switch argv[0] {
	case "which", "type", "hash":
		return true
	case "command":
		return len(argv) > 1 && strings.EqualFold(argv[1], "-v")
	case "[", "[[", "test":
		return slices.ContainsFunc(argv, func(word string) bool {
			return slices.Contains([]string{"-x", "-e", "-f", "-d", "-p", "-r", "-w", "-s"}, word)
		})
	}
	return false
}

// skipSettings drops the options, numbers and variables that come before a program or an operand.
func skipSettings(words []string) []string {
	for len(words) > 0 && (strings.IndexAny(words[0], "-0123456789") == 0 || strings.Contains(words[0], "=")) {
		words = words[1:]
	}
	return words
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "ash", "dash"}, filepath.Base(program))
}

// operands returns how many words, besides settings, a program takes before the one that it runs.
func operands(program string) (count int, runsAnother bool) {
	switch program {
	case "exec", "command", "env", "nice", "nohup", "setsid", "time", "timeout", "xargs", "source", ".", "with-contenv", "with-retries",
		"s6-notifyoncheck", "s6-applyuidgid", "s6-env", "s6-fghack", "s6-nice", "s6-setsid", "s6-softlimit", "s6-maximumtime",
		"emptyenv", "fdblock", "fdclose", "fdmove", "fdswap", "umask":
		return 0, true
	case "s6-setuidgid", "s6-envuidgid", "s6-envdir", "s6-setlock", "s6-chroot", "gosu", "su-exec", "flock", "cd", "redirfd":
		return 1, true
	case "importas", "define":
		return 2, true
	}
	return 0, isShell(program)
}
