package shell

import (
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox/wire"
)

// Env is a set of variables.
type Env map[string]string

// ParseEnv reads NAME=value pairs.
func ParseEnv[S ~string](pairs []S) Env {
	env := make(Env, len(pairs))
	for _, pair := range pairs {
		if name, value, ok := strings.Cut(string(pair), "="); ok {
			env[name] = value
		}
	}
	return env
}

// Pairs is the inverse of ParseEnv.
func (e Env) Pairs() []string {
	pairs := make([]string, 0, len(e))
	for name, value := range e {
		pairs = append(pairs, name+"="+value)
	}
	return pairs
}

// AfterLogin returns the image's environment as a login shell changed it. Debian's /etc/profile
// overwrites PATH, which would hide the tools that an image adds, so those folders are put back.
func AfterLogin(image, login Env) Env {
	env := maps.Clone(image)
	maps.Copy(env, login)
	maps.DeleteFunc(env, func(name, _ string) bool { return ownedByShell(name) })
	kept := strings.Split(login["PATH"], ":")
	dropped := slices.DeleteFunc(strings.Split(image["PATH"], ":"), func(dir string) bool {
		return dir == "" || slices.Contains(kept, dir)
	})
	env["PATH"] = strings.Trim(strings.Join(append(dropped, kept...), ":"), ":")
	return env
}

func ownedByShell(name string) bool {
	return name == "_" || name == "PWD" || name == "SHLVL" || strings.HasPrefix(name, "__hermes_")
}

// Layers are the variables that a command gets besides those of the State.
type Layers struct {
	// Login and Configured lie beneath the State; Secrets and Once lie above it.
	Login, Configured, Secrets, Once Env
}

// State is what commands have changed since the shell was new. It is never modified in place.
type State struct {
	// Start is where the shell began. Cwd counts only while the settings still say that.
	Start   wire.Exact        `json:"start"`
	Cwd     wire.Exact        `json:"cwd"`
	Changes map[string]Change `json:"changes"`
	// Defined lies over a login shell's definitions. An empty statement removes one of those.
	Defined Definitions `json:"defined,omitempty"`
}

// Change is a variable that a command exported or unset.
type Change struct {
	Value wire.Exact `json:"value,omitempty"`
	Unset bool       `json:"unset,omitempty"`
	// Over stands for the configured value at that time. A new one in the settings wins.
	Over uint32 `json:"over,omitempty"`
}

func checksum(value string) uint32 { return crc32.Checksum([]byte(value), crc32.IEEETable) }

// Checksum stands for the variables without holding them.
func (e Env) Checksum() uint32 {
	return checksum(strings.Join(slices.Sorted(slices.Values(e.Pairs())), "\x00"))
}

// Env returns the environment of a command.
func (s State) Env(l Layers) Env {
	env := maps.Clone(l.Login)
	maps.Copy(env, l.Configured)
	for name, change := range s.Changes {
		switch {
		case change.Over != checksum(l.Configured[name]):
		case change.Unset:
			delete(env, name)
		default:
			env[name] = string(change.Value)
		}
	}
	maps.Copy(env, l.Secrets)
	maps.Copy(env, l.Once)
	return env
}

const (
	// The kernel starts no program with more than this, so keeping more would break every later command.
	maxVariable = 128<<10 - 1
	maxChanges  = 1 << 20
	// shortSecret is the length under which a forwarded value, such as "1", turns up in others by
	// chance. Those stay in the running shell, and are only kept off the disk.
	shortSecret = 8
)

// ChangesIn returns what sets a finished shell's variables apart from a new one's, and the names
// that are too large to keep. The shell started from s.
func (s State) ChangesIn(final Env, l Layers) (changes map[string]Change, tooLarge []string) {
	fresh := State{}.Env(Layers{Login: l.Login, Configured: l.Configured})
	names := maps.Clone(fresh)
	maps.Copy(names, final)
	changes = map[string]Change{}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(names)) {
		value, set := final[name]
		was, wasSet := fresh[name]
		once, given := l.Once[name]
		_, secret := l.Secrets[name]
		switch {
		case secret || ownedByShell(name) || !isName(name):
		case given && set && value == once:
			if earlier, ok := s.Changes[name]; ok {
				changes[name] = earlier
			}
		case set == wasSet && value == was, l.Secrets.occurIn(value, shortSecret):
		case len(name)+1+len(value) > maxVariable || size+len(value) > maxChanges:
			tooLarge = append(tooLarge, name)
		default:
			size += len(name) + len(value)
			changes[name] = Change{Value: wire.Exact(value), Unset: !set, Over: checksum(l.Configured[name])}
		}
	}
	return changes, tooLarge
}

// Without returns the state with nothing in it that holds one of these values.
func (s State) Without(secrets Env) State {
	s.Changes = maps.Clone(s.Changes)
	maps.DeleteFunc(s.Changes, func(_ string, c Change) bool { return secrets.occurIn(string(c.Value), 1) })
	s.Defined = maps.Clone(s.Defined)
	maps.DeleteFunc(s.Defined, func(_ string, statement wire.Exact) bool { return secrets.occurInCode(string(statement), 1) })
	if secrets.occurIn(string(s.Cwd), 1) {
		s.Cwd = ""
	}
	return s
}

// Equal says whether two states are the same.
func (s State) Equal(other State) bool {
	return s.Start == other.Start && s.Cwd == other.Cwd && maps.Equal(s.Changes, other.Changes) && maps.Equal(s.Defined, other.Defined)
}

// occurIn says whether text contains one of the values that are at least so long.
func (e Env) occurIn(text string, atLeast int) bool {
	for _, value := range e {
		if len(value) >= atLeast && strings.Contains(text, value) {
			return true
		}
	}
	return false
}

// occurInCode is occurIn for a statement, in which the shell may have quoted a value.
func (e Env) occurInCode(code string, atLeast int) bool {
	if len(e) == 0 {
		return false
	}
	unquoted := []string{code}
	for rest := code; rest != ""; {
		var words []string
		words, rest = nextStatement(rest)
		unquoted = append(unquoted, strings.Join(words, " "))
	}
	return e.occurIn(strings.Join(unquoted, "\n"), atLeast)
}

// Unbuffered holds the variables that make interpreters write their output as it is printed. Into
// a pipe they would hold it back, and lose it when a timeout ends them.
func Unbuffered() Env { return Env{"PYTHONUNBUFFERED": "1", "PERL5OPT": "-Mstrict();$|=1"} }

// DirectEnv returns the environment of a command that runs with no shell, given the container's.
func DirectEnv(container []string, cmd wire.Command) Env {
	env := Unbuffered()
	maps.Copy(env, ParseEnv(container))
	maps.Copy(env, ParseEnv(slices.Concat(cmd.Configured, cmd.Secrets, cmd.Once)))
	return env
}
