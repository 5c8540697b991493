package config

import (
	"slices"
	"strings"
)

// shellCommand returns the argv that has sh run a line. A line that only runs one program
// gets `exec`: not every sh steps aside by itself, and the stop signal is meant for the program.
func shellCommand(line string) []string {
	if trimmed := strings.TrimSpace(line); runsOneProgram(trimmed) {
		line = "exec " + trimmed
	}
	return []string{"/bin/sh", "-c", line}
}

// runsOneProgram errs toward false, which leaves the line as it was written.
func runsOneProgram(line string) bool {
	const shellWords = "! . : [ alias bg break case cd command continue echo eval exec exit export false fg for getopts hash if " +
		"jobs kill local printf pwd read readonly return set shift source test time times trap true type ulimit umask unalias unset until wait while"
	first := strings.Fields(line)[0]
	if slices.Contains(strings.Fields(shellWords), first) || strings.ContainsAny(first, "=$\"'\\{<>#") || first[0] == '-' {
		return false
	}
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case c == '&' && i > 0 && line[i-1] == '>':
		case strings.IndexByte(";&|()`\n", c) >= 0:
			return false
		}
	}
	return quote == 0
}
