package shell

import (
	"maps"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/shellquote"
)

// Definitions are what a shell has besides its environment. A key is a kind followed by a name, and
// its value the statement that makes it.
type Definitions map[string]wire.Exact

// The kinds of definition.
const (
	kindFunction = "function "
	kindVariable = "variable "
	kindAlias    = "alias "
	kindOption   = "option "
	kindUmask    = "umask"
)

var (
	// The options that carry over. Others, such as errexit, would end or flood later commands.
	keptShopts  = strings.Fields("dotglob extglob failglob globstar lastpipe nocaseglob nocasematch nullglob")
	keptOptions = strings.Fields("noclobber noglob pipefail")
	// reserved are the commands that a Script relies on.
	reserved = strings.Fields(". : [ builtin command declare eval exec export return trap")
	// shellsOwn are the variables that bash maintains, besides those that start with BASH.
	shellsOwn = strings.Fields("DIRSTACK EPOCHREALTIME EPOCHSECONDS FUNCNAME GROUPS HISTCMD HOSTNAME HOSTTYPE IFS LINENO MACHTYPE " +
		"OLDPWD OPTARG OPTERR OPTIND OSTYPE PATH PIPESTATUS PS4 RANDOM SECONDS SHELL SRANDOM TERM")
)

func parseDefinitions(options, aliases, functionNames, functions, variables string) Definitions {
	d := Definitions{}
	d.addOptions(options)
	for aliases != "" {
		var words []string
		words, aliases = nextStatement(aliases)
		pair := words[len(words)-1]
		if name, value, ok := strings.Cut(pair, "="); ok && !strings.Contains(value, "__hermes_") && !slices.Contains(reserved, name) && !strings.HasPrefix(name, "-") {
			d[kindAlias+name] = wire.Exact("command alias " + shellquote.Word(pair))
		}
	}
	if functionNames != "" {
		d.addFunctions(strings.Fields(functionNames), functions)
		d.addVariables(variables)
	}
	return d
}

func (d Definitions) addOptions(text string) {
	umask, list, _ := strings.Cut(text, "\n")
	if umask != "0022" && umask != "" {
		d[kindUmask] = wire.Exact("command umask " + shellquote.Word(umask))
	}
	on := strings.Split(list, ":")
	for _, name := range on {
		if slices.Contains(keptShopts, name) {
			d[kindOption+name] = wire.Exact("builtin shopt -s " + name)
		} else if slices.Contains(keptOptions, name) && !slices.Contains(on, "errexit") { // `set -eo pipefail` is meant for one script.
			d[kindOption+name] = wire.Exact("builtin set -o " + name)
		}
	}
}

// addFunctions splits what `declare -f` printed, at the lines that start a function with one of the names.
func (d Definitions) addFunctions(names []string, text string) {
	var name string
	var body strings.Builder
	flush := func() {
		if name != "" && !strings.HasPrefix(name, "__hermes_") && !slices.Contains(reserved, name) {
			d[kindFunction+name] = wire.Exact(withoutHooks(body.String()))
		}
		body.Reset()
	}
	for line := range strings.Lines(text) {
		next, starts := strings.CutSuffix(strings.TrimPrefix(line, "function "), " () \n")
		if starts && (strings.HasPrefix(next, "__hermes_") || slices.Contains(names, next)) {
			flush()
			name = next
		}
		body.WriteString(line)
	}
	flush()
}

// addVariables adds the variables that are not exported and that a function names, as the
// `deactivate` of a Python environment does with the PATH that it restores.
func (d Definitions) addVariables(text string) {
	named := map[string]bool{}
	for key, statement := range d {
		if strings.HasPrefix(key, kindFunction) {
			for word := range strings.FieldsFuncSeq(string(statement), func(c rune) bool { return c > 'z' || !isName("_"+string(c)) }) {
				named[word] = true
			}
		}
	}
	for text != "" {
		words, rest := nextStatement(text)
		if len(words) >= 3 && !strings.ContainsAny(words[1], "xr") {
			name, _, _ := strings.Cut(words[2], "=")
			if named[name] && !ownedByShell(name) && !strings.HasPrefix(name, "BASH") && !slices.Contains(shellsOwn, name) {
				d[kindVariable+name] = wire.Exact(text[:len(text)-len(rest)])
			}
		}
		text = rest
	}
}

// WithoutAliases is for a login shell. Its aliases, such as rm for `rm -i`, are meant for a person.
func (d Definitions) WithoutAliases() Definitions {
	d = maps.Clone(d)
	maps.DeleteFunc(d, func(key string, _ wire.Exact) bool { return strings.HasPrefix(key, kindAlias) })
	return d
}

// statements returns the code that makes the definitions. Each has an eval of its own, so that one
// which fails does not stop the others.
func (d Definitions) statements(bash bool) (others, aliases string) {
	var code, options strings.Builder
	for key, statement := range d {
		switch {
		case strings.HasPrefix(key, kindAlias):
			aliases += string(statement) + "\n"
		case key == kindUmask, bash && strings.HasPrefix(key, kindOption):
			options.WriteString(string(statement) + "\n")
		case bash:
			code.WriteString("eval " + shellquote.Word(string(statement)) + "\n")
		}
	}
	if code.Len() == 0 {
		return options.String(), aliases
	}
	// A function that was defined under extglob can be read only under it.
	return "builtin shopt -s extglob\n" + code.String() + "builtin shopt -u extglob\n" + options.String(), aliases
}

// Loaded is how one command's shell was set up.
type Loaded struct {
	// Given is what the shell gets, of all that there is.
	Given      Definitions
	login, all Definitions
}

const (
	// alwaysLoaded is how many bytes of functions every command gets. Reading and printing more,
	// such as nvm's, would take longer than a short command does.
	alwaysLoaded   = 2 << 10
	maxDefinitions = 1 << 20
)

// indirect are the commands that may reach a function which the line does not name.
var indirect = strings.Fields(". source eval declare typeset set compgen")

// Load chooses the definitions for a line that runs with these variables.
func (s State) Load(login Definitions, line string, env Env) Loaded {
	all := Definitions{}
	maps.Copy(all, login)
	maps.Copy(all, s.Defined)
	maps.DeleteFunc(all, func(_ string, statement wire.Exact) bool { return statement == "" })
	given, needed := maps.Clone(all), all.neededBy(line, env, s.Defined)
	maps.DeleteFunc(given, func(key string, _ wire.Exact) bool {
		name, isVariable := strings.CutPrefix(key, kindVariable)
		_, exported := env[name]
		return isVariable && exported || !needed && strings.HasPrefix(key, kindFunction) || !needed && isVariable
	})
	return Loaded{Given: given, login: login, all: all}
}

// neededBy reports whether a line gets the functions. If all are a login shell's, it must name one.
func (d Definitions) neededBy(line string, env Env, byCommands Definitions) bool {
	size, hasOwn := 0, false
	for key, statement := range d {
		if name, ok := strings.CutPrefix(key, kindFunction); ok {
			if name == "command_not_found_handle" || strings.HasSuffix(string(statement), "declare -fx "+name+"\n") {
				return true
			}
			size, hasOwn = size+len(statement), hasOwn || byCommands[key] != ""
		}
	}
	if size == 0 || hasOwn && size <= alwaysLoaded {
		return true
	}
	for word := range words(line) {
		command, _, _ := strings.Cut(env[word], " ")
		if d[kindFunction+word]+d[kindAlias+word]+d[kindVariable+word]+d[kindFunction+command] != "" || slices.Contains(indirect, word) {
			return true
		}
	}
	return false
}

// ChangesIn returns what sets a finished shell's definitions apart from a login shell's, and the
// keys of those that are too large to keep.
func (l Loaded) ChangesIn(final Definitions, secrets Env) (changes Definitions, tooLarge []string) {
	now := maps.Clone(l.all)
	if final != nil {
		maps.DeleteFunc(now, func(key string, _ wire.Exact) bool { return l.Given[key] != "" })
		maps.Copy(now, final)
	}
	changes = Definitions{}
	for key := range l.login {
		if now[key] == "" {
			changes[key] = ""
		}
	}
	size := 0
	for _, key := range slices.Sorted(maps.Keys(now)) {
		switch statement := now[key]; {
		case statement == l.login[key], statement != l.all[key] && secrets.occurInCode(string(statement), shortSecret):
		case size+len(statement) > maxDefinitions:
			tooLarge = append(tooLarge, key)
		default:
			size += len(statement)
			changes[key] = statement
		}
	}
	return changes, tooLarge
}
