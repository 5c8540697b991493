// Package agents decides which processes are agents while isolation is on, and confines them.
//
// PID 1 starts an agent with its ids and environment already set. The agent's first program is the supervisor
// again, which applies Landlock and then becomes the real one: see Main.
package agents

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/confine/layout"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// Isolation is PID 1's side of isolation.
type Isolation struct {
	run paths.RunDir
	// self is the supervisor's program.
	self    string
	site    atomic.Pointer[site]
	problem atomic.Pointer[string]
}

// site is a layout and the run folder that it is published in.
type site struct {
	layout.Layout
	run paths.RunDir
}

// Problem says why no agent could start when that was last looked at, or is "".
func (i *Isolation) Problem() string { return *i.problem.Load() }

func (i *Isolation) check(s *site) error {
	err := s.obstacle()
	if i.problem.Store(new("")); err != nil {
		i.problem.Store(new(err.Error()))
	}
	return err
}

// Retire is for a profile whose folder has gone, or is about to.
func (i *Isolation) Retire(profile string) error {
	return privilege.AsRoot(func() error { return confine.Retire(i.run, profile) })
}

// AgentOf returns the profile whose agent has this gid, or "".
func (i *Isolation) AgentOf(gid int) string {
	profile, _ := confine.ProfileOf(i.run, gid)
	return profile
}

// Trial returns the process that tries, as a profile's agent, what agents are kept from.
func (i *Isolation) Trial(profile string, others []string) services.Process {
	user := i.site.Load().User
	if account, err := identity.Lookup(identity.Service); user.UID == 0 && err == nil {
		user = account // An image that has only our overlay drops to this one itself.
	}
	return services.Process{Command: append([]string{"hermesctl", "doctor", "reach", "--"}, others...), User: user, Dir: "/", Profile: profile}
}

// Start says how a command is to be started.
type Start struct {
	// Process has the user and the variables to use.
	Process services.Process
	// Inherited is its part of the supervisor's environment.
	Inherited []string
	// Program, if set, is the file that was found to be ours.
	Program string
	// Wrapper is set for an agent. It confines the program.
	Wrapper []string
	// Home is the agent's, with no link in it.
	Home string
}

// Admit decides whether a command is an agent. It refuses one that could not be confined.
func (i *Isolation) Admit(p services.Process, argv, inherited []string) (Start, error) {
	s, start := i.site.Load(), Start{Process: p, Inherited: inherited}
	if s.User.UID == 0 { // What agents can write is then judged by this one's user.
		s = new(*s)
		s.User = p.User
	}
	env := slices.Concat(inherited, p.Env)
	program, _ := reaper.Find(reaper.Command{Argv: argv, Env: env, Dir: p.Dir}) // The start reports one that is missing.
	ours := s.isOurs(program)
	app := s.isApp(program, ours, argv)
	switch {
	case p.User.UID == 0 && p.Profile == "", p.Origin == services.FromCommandLine && !app:
		return start, nil
	case ours && !app && p.Origin != services.FromElsewhere:
		start.Program = program
		return start, s.guardEnvFile(&start.Process)
	}
	profile, err := p.Profile, i.check(s)
	if profile == "" && err == nil {
		profile, err = s.profileOf(command{argv: argv, env: env, program: program, dir: p.Dir, app: app})
	}
	var a agent
	if err == nil {
		a, err = s.admit(profile, p.User)
	}
	if err != nil {
		return start, refused(err)
	}
	start.Process.User, start.Home = a.user, a.home
	start.Wrapper = []string{i.self, confine.EnterFlag, string(i.run)}
	if profile != profiles.Default {
		// A rule needs its folder to exist, and the log writer makes this one only for the first line.
		_ = safefile.MkdirAll(paths.GatewayLogs(s.DataDir, profile), 0o755) // The log writer reports a failure.
		if start.Inherited = s.withhold(inherited); p.Origin == services.FromElsewhere {
			p.Env = s.withhold(p.Env) // A script is handed the container's variables as its own.
		}
		start.Process.Env = slices.Concat(a.variables, p.Env)
	}
	return start, nil
}

func refused(err error) error {
	return exitcode.Errorf(exitcode.BadConfig, "isolation is on, and cannot be enforced: %w", err)
}

// guardEnvFile keeps agents from choosing the variables of our own programs, which would choose the policy and the
// engine. A profile's server can do without, since it reads the profile's .env itself.
func (s *site) guardEnvFile(p *services.Process) error {
	switch {
	case p.EnvFile == "" || !s.agentsCanWrite(p.EnvFile):
	case p.Profile != "":
		p.EnvFile = ""
	default:
		return refused(fmt.Errorf("agents can write its env_file %s; move that to a folder of root's", p.EnvFile))
	}
	return nil
}

// agent is what the processes of one profile's agent run with.
type agent struct {
	user identity.Identity
	home string
	// variables are a named agent's own.
	variables []string
}

// admit gives a profile's agent its gid and its temporary folder.
func (s *site) admit(profile string, as identity.Identity) (a agent, err error) {
	if as.UID == 0 {
		return a, fmt.Errorf("the agent of %s would run as root; give it, or the supervisor's configuration, a `user` who is not", profile)
	}
	if err := s.checkSockets(as.UID); err != nil {
		return a, err
	}
	if a.home, err = s.home(profile); err != nil {
		return a, err
	}
	engines := s.engineGroups()
	a.user = as
	// Any other group may be the one of an engine whose socket is not there yet.
	if a.user.Groups = nil; as.GID != 0 && !slices.Contains(engines, as.GID) {
		a.user.Groups = []int{as.GID}
	}
	err = privilege.AsRoot(func() (err error) {
		a.user.GID, err = confine.Assign(s.run, profile, func(gid int) bool {
			return gid == s.User.GID || slices.Contains(s.User.Groups, gid) || slices.Contains(engines, gid)
		})
		if err != nil || profile == profiles.Default {
			return err
		}
		return s.makeFolders(profile, a.user)
	})
	if profile != profiles.Default {
		a.user.Home = s.volume().At(profile).Home
		a.variables = []string{"HOME=" + a.user.Home, "HERMES_HOME=" + a.user.Home, "HERMES_PROFILE=" + profile, "TMPDIR=" + s.run.AgentTemp(a.user.GID)}
	}
	return a, err
}

// makeFolders makes the folders of a named agent in the run folder. A rule needs its folder to exist.
func (s *site) makeFolders(profile string, user identity.Identity) error {
	temp := s.run.AgentTemp(user.GID)
	if err := cmp.Or(safefile.PublishFolder(filepath.Join(s.run.Pins(), profile)), os.MkdirAll(temp, 0o700)); err != nil {
		return err
	}
	if err := os.Lchown(temp, user.UID, user.GID); err != nil {
		return fmt.Errorf("cannot give the agent its temporary folder: %w; add --cap-add CHOWN", err)
	}
	return nil
}

func (s *site) volume() profiles.Volume { return profiles.Volume(s.DataDir) }

// withhold returns env without the container's variables that named agents do not get.
func (s *site) withhold(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(s.Withheld, name)
	})
}
