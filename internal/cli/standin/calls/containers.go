package calls

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
)

// list is `docker ps`.
func (d Docker) list(ctx context.Context, args []string) error {
	flags, words, err := standin.Syntax{Call: "ps", Switches: []string{"--all -a"}, Valued: []string{"--filter -f", "--format"}}.Parse(args)
	if err != nil {
		return err
	} else if len(words) > 0 {
		return standin.Unsupported("`docker ps` with arguments")
	}
	var wanted labels
	var format string
	var exited bool
	for _, flag := range flags {
		label, isLabel := strings.CutPrefix(flag.Value, "label=")
		switch {
		case flag.Name == "--format":
			format = strings.ReplaceAll(flag.Value, `\t`, "\t")
		case flag.Name == "--all":
		case isLabel:
			err = errors.Join(err, wanted.add(label))
		case flag.Value == "status=exited":
			exited = true
		default:
			return standin.Unsupported(fmt.Sprintf("the filter %.60q of `docker ps`", flag.Value))
		}
	}
	switch {
	case err != nil:
		return err
	case format != "{{.ID}}" && format != "{{.ID}}\t{{.State}}":
		return unknownFormat("ps", format)
	case exited, wanted.proxied: // Reaping is ours, and no sandbox is behind the agent's proxy.
		return nil
	}
	p, target, err := d.resolve(wanted)
	if err != nil {
		return err
	}
	return d.with(p, func(service sandbox.Service) error {
		found, err := findSandboxes(ctx, service, target.Task, wanted.task == "")
		for _, one := range found {
			id := standin.Target{Profile: p.Name, Task: one.Task}.ID()
			fmt.Fprintln(d.Stdout, strings.NewReplacer("{{.ID}}", id, "{{.State}}", one.State).Replace(format))
		}
		return err
	})
}

func findSandboxes(ctx context.Context, service sandbox.Service, task string, everyTask bool) ([]sandbox.Sandbox, error) {
	if everyTask {
		return service.List(ctx, false)
	}
	status, err := service.Status(ctx, task)
	if err != nil || status.State == sandbox.StateAbsent {
		return nil, err
	}
	status.Task = task
	return []sandbox.Sandbox{status.Sandbox}, nil
}

// find returns what an id stands for.
func (d Docker) find(id string) (profiles.Profile, standin.Target, error) {
	target, err := standin.ParseID(id)
	if err != nil {
		return profiles.Profile{}, target, err
	}
	p, err := d.Volume.Get(target.Profile)
	return p, target, err
}

func (d Docker) start(ctx context.Context, args []string) error {
	_, words, err := standin.Syntax{Call: "start", Interspersed: true}.Parse(args)
	if err != nil {
		return err
	} else if len(words) != 1 {
		return errors.New("`docker start` needs one id")
	}
	p, target, err := d.find(words[0])
	if err != nil {
		return err
	}
	if err := d.with(p, func(service sandbox.Service) error { return bringUp(ctx, service, target.Task) }); err != nil {
		return err
	}
	_, err = fmt.Fprintln(d.Stdout, target.ID())
	return err
}

// bringUp has a sandbox made or started. The agent allows far longer for this than for
// its first command, which could not wait for a pull.
func bringUp(ctx context.Context, service sandbox.Service, task string) error {
	_, err := service.Exec(ctx, sandbox.Command{Task: task, Argv: []string{"true"}, Direct: true}, sandbox.Streams{})
	return err
}

// remove is `docker stop` and `docker rm`. Stopping does nothing, since the agent removes next.
func (d Docker) remove(ctx context.Context, verb string, args []string) error {
	syntax := standin.Syntax{Call: verb, Switches: []string{"--force -f"}, Interspersed: true}
	if verb == "stop" {
		syntax.Switches, syntax.Valued = nil, []string{"--timeout --time -t"}
	}
	_, words, err := syntax.Parse(args)
	if err != nil {
		return err
	} else if len(words) != 1 {
		return fmt.Errorf("`docker %s` needs one id", verb)
	}
	if strings.HasPrefix(words[0], "hermes-") {
		return nil // After a `run` that failed, the agent removes the name that it chose. Nothing has that name.
	}
	p, target, err := d.find(words[0])
	if err != nil || verb == "stop" {
		return err
	}
	s, err := settings.Load(p.Home)
	if err != nil || persistent(s, target.Task) {
		return err
	}
	return d.with(p, func(service sandbox.Service) error {
		// Other callers share the sandbox. If it is in use, it is left to expire.
		jobs, err := service.Jobs(ctx, target.Task)
		if err != nil || sandbox.AnyRunning(jobs) || d.Busy(ctx, p) {
			return err
		}
		return service.Reset(ctx, target.Task, false)
	})
}

// persistent reports whether a task's sandbox is meant to outlast its caller. Newer agents give
// each chat a task of its own when files are not kept.
func persistent(s settings.Settings, task string) bool {
	return s.PersistAcrossProcesses && (s.Persistent || task == sandbox.DefaultTask)
}

func (d Docker) inspect(args []string) error {
	format, words, err := parseFormat("inspect", args, 1)
	if err != nil {
		return err
	}
	p, target, err := d.find(words[0])
	if err != nil {
		return err
	}
	answer := "0001-01-01T00:00:00Z" // Docker's word for "has not finished", which the agent never reaps.
	switch format {
	case "{{.State.FinishedAt}}":
	case "{{.HostConfig.NetworkMode}}":
		s, err := filesOnly(p)
		if err == nil {
			s, err = s.ForTask(target.Task)
		}
		if err != nil {
			return err
		}
		if answer = "bridge"; !s.Network {
			answer = "none"
		}
	default:
		return unknownFormat("inspect", format)
	}
	_, err = fmt.Fprintln(d.Stdout, answer)
	return err
}

// filesOnly returns a profile's settings without this process's variables. The agent exports its
// own reading of the settings, which the sandbox server does not see.
func filesOnly(p profiles.Profile) (settings.Settings, error) {
	return settings.LoadWith(p.Home, func(string) (string, bool) { return "", false })
}
