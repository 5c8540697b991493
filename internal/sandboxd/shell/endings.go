package shell

import (
	"iter"
	"strings"
)

// A shell skips the EXIT trap that writes its report if the line replaces that trap, or ends in exec.
// Aliases cover both. They would show in what `alias` prints, so only a line that may need one gets it.
const (
	// saveFirst expands to nothing, and writes the report from a subshell on the way. A function could not
	// stand in for exec, whose redirections must last. In a shell that is not ours it does nothing.
	saveFirst    = `${__hermes_line:+$({ __hermes_save $?; } 2> /dev/null)}` // spaced as bash prints it
	saveFunction = `__hermes_save() { IFS=' ' command read -r _ _ _ __hermes_pid _ </proc/self/stat; ` +
		`[ "$__hermes_pid" != $$ ] || __hermes_end 0; return "$1"; }` + "\n"

	// wrappedTrap puts the report in front of an EXIT trap that the line's own shell sets.
	wrappedTrap  = `${__hermes_line:+__hermes_}trap`
	trapFunction = `__hermes_trap() { command trap "$@" || return; {
	IFS=' ' command read -r __hermes_pid _ </proc/self/stat; [ "$__hermes_pid" = $$ ] || return 0
	[ "${1-}" != -- ] || shift
	case $#:${1-} in 0:*|*:-[lpP]*) return 0;; 1:*) set -- - "$1";; *:0) set -- - "$@";; esac
	__hermes_action=$1; shift; [ "$__hermes_action" != - ] || __hermes_action=
	case " $* " in *' 0 '*|*' '[Ee][Xx][Ii][Tt]' '*) command trap '{ __hermes_end $? && :; } 2>/dev/null; '"$__hermes_action" EXIT;; esac
	} 2>/dev/null; }` + "\n"
)

// endingHooks returns the functions and aliases with which a shell reports however the line ends it.
func endingHooks(line string) (functions, aliases string) {
	var exec, trap, scoped, sources bool
	for word := range words(line) {
		exec, trap = exec || word == "exec", trap || word == "trap"
		sources = sources || word == "source" || word == "."
		scoped = scoped || word == "RETURN" || word == "DEBUG"
	}
	// Bash undoes or fires these traps when the function that set them returns.
	scoped = scoped || trap && resetsErrTrap(line)
	hook := func(name, expansion string) {
		if !strings.Contains(line, name+"()") && !strings.Contains(line, name+" ()") { // An alias would spoil that definition.
			aliases += "command alias " + name + "='" + expansion + "'\n"
		}
	}
	if exec {
		hook("exec", "exec "+saveFirst)
	}
	if trap && !scoped {
		functions = trapFunction
		hook("trap", wrappedTrap)
	} else if trap || sources {
		hook("exit", "exit "+saveFirst)
	}
	if aliases != "" {
		functions += saveFunction
	}
	return functions, aliases
}

func resetsErrTrap(line string) bool {
	for _, after := range strings.Split(line, "trap ")[1:] {
		arguments := after[:strings.IndexAny(after+"\n", ";&|\n")]
		if strings.HasPrefix(arguments, "ERR") || strings.HasPrefix(arguments, "-") && strings.Contains(arguments, "ERR") {
			return true
		}
	}
	return false
}

// withoutHooks takes the aliases' expansions out of a function that was defined under them.
func withoutHooks(function string) string {
	return strings.ReplaceAll(strings.ReplaceAll(function, " "+saveFirst, ""), wrappedTrap, "trap")
}

// words yields all in a line that may be the name of a command.
func words(line string) iter.Seq[string] {
	return strings.FieldsFuncSeq(line, func(c rune) bool { return c <= ' ' || strings.ContainsRune(";&|()<>{}`'\"\\=$", c) })
}
