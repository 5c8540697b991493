package launch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/agents"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/text/dotenv"
)

// Command returns argv as it is run for a service: with its user, folder and environment.
// Later sources of a variable win: ours, the user's, the env file, the spec's own.
func (l *Launcher) Command(p services.Process, argv []string) (reaper.Command, error) {
	if p.Guard != nil {
		if err := p.Guard.Check(); err != nil {
			return reaper.Command{}, err
		}
	}
	start := agents.Start{Process: p, Inherited: l.base()}
	if l.Isolation != nil {
		var err error
		if start, err = l.Isolation.Admit(p, argv, start.Inherited); err != nil {
			return reaper.Command{}, err
		}
		p = start.Process
	}
	var env []string
	if !p.CleanEnv {
		env = slices.DeleteFunc(slices.Clone(start.Inherited), func(entry string) bool {
			return slices.ContainsFunc(p.Withhold, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
		})
		env = override(env, p.User.Env()...)
	}
	if p.EnvFile != "" {
		values, err := readEnvFile(start)
		if err != nil {
			return reaper.Command{}, fmt.Errorf("env_file: %w", err)
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			env = override(env, name+"="+values[name])
		}
	}
	return reaper.Command{
		Argv: argv, Env: override(env, p.Env...), Dir: p.Dir, User: p.User, KeepGroup: p.KeepGroup,
		Program: start.Program, Wrapper: start.Wrapper,
	}, nil
}

func readEnvFile(start agents.Start) (values map[string]string, err error) {
	p := start.Process
	if !p.EnvFileAsRoot && start.Wrapper != nil {
		return start.ReadEnvFile()
	} else if !p.EnvFileAsRoot {
		return dotenv.Load(p.EnvFile)
	}
	err = privilege.AsRoot(func() error {
		values, err = dotenv.Load(p.EnvFile)
		return err
	})
	return values, err
}

// override sets NAME=value entries in env, leaving no name twice.
func override(env []string, entries ...string) []string {
	for _, entry := range entries {
		prefix := entry[:strings.IndexByte(entry, '=')+1]
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, prefix) }), entry)
	}
	return env
}
