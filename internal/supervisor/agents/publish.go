package agents

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// Clear removes what an earlier boot has published. It needs root's file rights.
func Clear(run paths.RunDir) error {
	if os.Getpid() == 1 { // Anywhere else an agent's process may have outlived that boot, and must still be known.
		_ = os.RemoveAll(run.AgentTemps()) // An agent can close a folder to root. What stays is that gid's alone.
		if err := os.RemoveAll(run.Agents()); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(run.Policy()), os.RemoveAll(run.Isolation()), os.RemoveAll(run.Pins()))
}

// New turns isolation on. Publish must follow.
func New(run paths.RunDir) (*Isolation, error) {
	self, err := os.Executable()
	for _, dir := range []string{run.Isolation(), run.Pins(), run.Agents(), run.AgentTemps()} {
		err = cmp.Or(err, safefile.PublishFolder(dir))
	}
	if err == nil {
		err = os.Symlink(self, run.AgentHelper())
	}
	return &Isolation{run: run, self: self}, err
}

// Publish puts a configuration in force. env is the container's environment.
func (i *Isolation) Publish(c *config.Resolved, user identity.Identity, env []string) error {
	s := &site{describe(c, user, env), i.run}
	data, err := json.Marshal(s.Layout)
	if err != nil {
		return err
	}
	err = privilege.AsRoot(func() error {
		return errors.Join(safefile.Publish(i.run.Layout(), data), policy.Publish(i.run, c.Isolation), i.linkAppHelper(c.App != ""))
	})
	if err == nil {
		i.site.Store(s)
		_ = i.check(s) // It is kept for Problem.
	}
	return err
}

func (i *Isolation) linkAppHelper(wanted bool) error {
	if !wanted {
		return os.RemoveAll(i.run.AppHelper())
	}
	if err := os.Symlink(i.self, i.run.AppHelper()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
