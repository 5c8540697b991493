// Package shell makes separate shell processes behave as one terminal session: each starts with
// the folder, the exported variables and the definitions that the last one ended with.
package shell

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"hermes-supervisor/internal/text/shellquote"
)

// Boot is the argument of `sh -c`. The shell waits on descriptor 3 for a Script, so it runs
// nothing until it is fed, a line may be of any length, and the line never shows in `ps`.
const Boot = `. /proc/self/fd/3;exec 3<&-;eval "$__hermes_line";{ __hermes_end $?;} 2>/dev/null`

// PrintReport is a line that prints what ParseReport reads.
const PrintReport = `command pwd; command printf '\0'; export -p; command printf '\0'`

// The rest of a report, which parseDefinitions reads. Only bash can print its functions.
const (
	printPlainDefinitions = `command umask; command printf '\0'; command alias; command printf '\0\0\0\0'`
	printBashDefinitions  = `builtin umask; builtin printf '%s\0' "${BASHOPTS-}:$SHELLOPTS"; builtin alias; builtin printf '\0'; ` +
		`if builtin compgen -A function -X '__hermes_*'; then builtin printf '\0'; builtin declare -f; builtin printf '\0'; builtin declare -p; ` +
		`builtin printf '\0'; else builtin printf '\0\0\0'; fi`
)

// Run is a line for a shell to run.
type Run struct {
	Line string
	Bash bool
	// HideShell is for a bash that was given SHELL, which it would have set without exporting it.
	HideShell bool
	// Definitions are made before the line runs.
	Definitions Definitions
}

// Script returns what to feed a shell so that it runs the line and then writes a report to the file
// at reportPath. The report is written after the line's last statement, or else on exit. SECONDS
// leaves out how long the shell has waited to be fed.
func (r Run) Script(reportPath string) string {
	rest, hide, reset := printPlainDefinitions, "", ""
	if r.Bash {
		rest, reset = printBashDefinitions, "SECONDS=0\n"
	}
	if r.HideShell {
		hide = "builtin export -n SHELL\n"
	}
	return hide + `__hermes_end() { [ -n "${__hermes_ended-}" ] || { __hermes_ended=1; trap '' XFSZ; ` +
		`{ ` + PrintReport + `; ` + rest + `; } >|` + reportPath + ` || :; }; return "$1"; }
trap '{ __hermes_end 0; } 2>/dev/null' EXIT
__hermes_line=` + shellquote.Word(r.Line) + "\n" + r.prelude() + reset
}

// prelude defines aliases last, so that they change nothing which comes before the line.
func (r Run) prelude() string {
	functions, aliases := endingHooks(r.Line)
	definitions, theirAliases := r.Definitions.statements(r.Bash)
	if aliases += theirAliases; aliases != "" && r.Bash {
		aliases = "builtin shopt -s expand_aliases\n" + aliases
	}
	if functions+definitions+aliases == "" {
		return ""
	}
	return "{\n" + functions + definitions + aliases + "} 2>/dev/null\n"
}

// Report is the state in which a shell ended.
type Report struct {
	Cwd string
	Env Env
	// Definitions is nil in a report that has only what PrintReport prints.
	Definitions Definitions
}

// ParseReport reads what a Script wrote. It fails if the shell did not get to finish it.
func ParseReport(data []byte) (Report, bool) {
	parts := strings.Split(string(data), "\x00")
	if len(parts) != 3 && len(parts) != 8 {
		return Report{}, false
	}
	report := Report{Cwd: strings.TrimSuffix(parts[0], "\n"), Env: Env{}}
	if len(parts) == 8 {
		report.Definitions = parseDefinitions(parts[2], parts[3], parts[4], parts[5], parts[6])
	}
	for text := parts[1]; text != ""; {
		var words []string
		words, text = nextStatement(text)
		// bash prints `declare -x NAME="value"`, other shells `export NAME='value'`.
		if len(words) < 2 || len(words) > 3 || len(words) == 3 && strings.ContainsAny(words[1], "aA") {
			continue // An array, which no child would see.
		}
		if name, value, ok := strings.Cut(words[len(words)-1], "="); ok && isName(name) {
			report.Env[name] = value
		}
	}
	return report, true
}

func isName(name string) bool {
	for i, c := range []byte(name) {
		if c != '_' && (c|0x20 < 'a' || c|0x20 > 'z') && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}

// nextStatement splits the first statement of text into unquoted words.
func nextStatement(text string) (words []string, rest string) {
	var word []byte
	for text != "" {
		c := text[0]
		text = text[1:]
		switch {
		case c == '\n':
			return append(words, string(word)), text
		case c == ' ':
			words, word = append(words, string(word)), word[:0]
		case c == '\'':
			var quoted string
			quoted, text, _ = strings.Cut(text, "'")
			word = append(word, quoted...)
		case c == '"':
			word, text = unquote(word, text, '"', plainEscape)
		case c == '$' && strings.HasPrefix(text, "'"):
			word, text = unquote(word, text[1:], '\'', cEscape)
		case c == '\\' && text != "":
			word, text = append(word, text[0]), text[1:]
		default:
			word = append(word, c)
		}
	}
	return append(words, string(word)), ""
}

// unquote appends the text up to the closing quote to word.
func unquote(word []byte, text string, quote byte, escape func(string) (byte, string)) ([]byte, string) {
	for text != "" {
		c := text[0]
		text = text[1:]
		if c == quote {
			break
		}
		if c == '\\' && text != "" {
			c, text = escape(text)
		}
		word = append(word, c)
	}
	return word, text
}

// plainEscape decodes what follows a backslash between double quotes.
func plainEscape(text string) (byte, string) {
	if strings.IndexByte("\"\\$`", text[0]) < 0 {
		return '\\', text
	}
	return text[0], text[1:]
}

// cEscape decodes what follows a backslash in $'…', as far as bash writes it.
func cEscape(text string) (byte, string) {
	if i := strings.IndexByte("abEefnrtv", text[0]); i >= 0 {
		return "\a\b\x1b\x1b\f\n\r\t\v"[i], text[1:]
	}
	if len(text) >= 3 {
		if code, err := strconv.ParseUint(text[:3], 8, 8); err == nil {
			return byte(code), text[3:]
		}
	}
	return text[0], text[1:]
}

// UnsetAllBut returns a line that unsets every exported variable whose name is not in keep. Bash
// can list the names; another shell is made to run the output of `export -p` with export redefined.
func UnsetAllBut(keep Env) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(keep)), func(name string) bool { return !isName(name) })
	return `__hermes_drop() { case ${1%%=*} in ` + strings.Join(append(names, "''"), "|") + `) ;; *) command unset "${1%%=*}";; esac; }; ` +
		`if [ -n "${BASH_VERSION-}" ]; then for __hermes_name in $(compgen -e); do __hermes_drop "$__hermes_name"; done; ` +
		`else __hermes_all=$(export -p); alias export=__hermes_drop; eval "$__hermes_all"; unalias export; fi 2>/dev/null; `
}
