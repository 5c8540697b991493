package agents

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/confine/landlock"
	"hermes-supervisor/internal/sys/confine/layout"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
)

// IsHelper reports whether the supervisor's arguments are for Main.
func IsHelper(args []string) bool {
	return len(args) > 3 && (args[0] == confine.AsAgentFlag || args[0] == confine.EnterFlag)
}

// Main becomes a program that is confined as an agent. It returns only the exit code of a failure.
func Main(args []string) int {
	runtime.LockOSThread() // Landlock binds this thread, and exec ends all the others.
	var err error
	if args[0] == confine.EnterFlag {
		// The environment is partly the agent's own, so nothing is taken from it.
		err = withSite(paths.RunDir(args[1]), func(s *site) error { return s.enter(args[2], args[3:], os.Environ()) })
	} else {
		err = withSite(paths.FindRunDir(), func(s *site) error { return s.leaveRoot(args[1], args[2], args[3:]) })
	}
	fmt.Fprintln(os.Stderr, "supervisor:", err)
	return exitcode.Code(err)
}

func withSite(run paths.RunDir, use func(*site) error) error {
	published, err := layout.Read(run)
	if err != nil {
		return refused(err)
	}
	return use(&site{published, run})
}

// leaveRoot does for the shim and s6-setuidgid what PID 1 does for a service.
func (s *site) leaveRoot(user, name string, argv []string) (err error) {
	if s.User, err = identity.Parse([]byte(user)); err != nil {
		return fmt.Errorf("%s needs an identity: %w", confine.AsAgentFlag, err)
	}
	if err := cmp.Or(s.obstacle(), privilege.Confine(s.User)); err != nil {
		return refused(err)
	}
	env := os.Environ()
	program, err := reaper.Find(reaper.Command{Argv: []string{name}, Env: env})
	if err != nil {
		return err
	}
	dir, _ := os.Getwd() // A folder that is gone is in no home.
	profile, err := s.profileOf(command{argv: argv, env: env, program: program, dir: dir, app: s.isApp(program, s.isOurs(program), argv)})
	if err != nil {
		return err
	}
	a, err := s.admit(profile, s.User)
	if err != nil {
		return refused(err)
	}
	if profile != profiles.Default {
		env = append(slices.DeleteFunc(s.withhold(env), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return lookup(a.variables, name) != ""
		}), a.variables...)
	}
	if err := errors.Join(syscall.Setgroups(a.user.Groups), syscall.Setgid(a.user.GID), syscall.Setuid(a.user.UID)); err != nil {
		return exitcode.Errorf(exitcode.NotExecutable, "cannot become %s, which takes root with the SETUID and SETGID capabilities: %w", a.user.Name, err)
	}
	return s.enter(program, argv, env)
}

// enter applies the rules of the agent whose gid this process has, and runs the program.
func (s *site) enter(program string, argv, env []string) error {
	profile, isAgent := confine.ProfileOf(s.run, os.Getegid())
	if !isAgent || profile == confine.Retired {
		return refused(fmt.Errorf("the gid %d is that of no profile's agent", os.Getegid()))
	}
	rules, err := s.rules(profile, os.Getegid())
	if abi, _ := landlock.ABI(); err == nil && abi < landlock.ConnectABI && !s.HomeSockets { // Restrict reports the error.
		rules, err = s.withSocketsOnlyInTemp(rules, profile, os.Getegid())
	}
	if err == nil {
		err = landlock.Restrict(rules)
	}
	if err != nil {
		return refused(err)
	}
	return reaper.Exec(program, argv, env)
}
