package calls

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
)

func runSyntax() standin.Syntax {
	return standin.Syntax{
		Call:     "run",
		Switches: []string{"--detach -d", "--init", "--rm"},
		Valued: []string{
			"--name", "--label -l", "--workdir -w", "--env -e", "--volume -v", "--tmpfs", "--user -u", "--network --net",
			"--cap-add", "--cap-drop", "--security-opt", "--cpus", "--memory -m", "--pids-limit", "--shm-size", "--storage-opt",
		},
	}
}

// run is `docker run`: it saves what the call asks beyond the settings, and brings the sandbox up.
func (d Docker) run(ctx context.Context, args []string) error {
	// The profile's own flags may be any, and its labels come before them.
	p, target, err := d.resolve(leadingLabels(args))
	if err != nil {
		return err
	}
	s, err := settings.Load(p.Home)
	if err != nil {
		return err
	}
	flags, words, err := runSyntax().Parse(without(args, s.ExtraArgs))
	switch {
	case err != nil:
		return err
	case len(words) == 3 && words[1] == "sleep" && words[2] == "0" && slices.Contains(flags, standin.Flag{Name: "--rm"}):
		return nil // The agent asks whether limits work. The backend applies those that do.
	case len(words) != 3 || words[1] != "sleep" || words[2] != "infinity":
		return standin.Unsupported("`docker run` with a command other than `sleep infinity`")
	case !slices.Contains(flags, standin.Flag{Name: "--detach"}):
		return standin.Unsupported("`docker run` without -d")
	}
	extras, err := findExtras(s, p.Home, flags, words[0])
	if err != nil {
		return err
	}
	if err := d.checkOutlastsCall(ctx, p, s); err != nil {
		return err
	}
	server, err := filesOnly(p)
	if err != nil {
		return err
	}
	extras.NoNetwork = extras.NoNetwork && server.Network
	if err := d.with(p, func(service sandbox.Service) error { return d.apply(ctx, service, s, target.Task, extras) }); err != nil {
		return err
	}
	_, err = fmt.Fprintln(d.Stdout, target.ID())
	return err
}

// checkOutlastsCall refuses a sandbox that would end with this process. Each exec would get a new
// one, and the agent would not learn that its files and processes are gone.
func (d Docker) checkOutlastsCall(ctx context.Context, p profiles.Profile, s settings.Settings) error {
	if s.PersistAcrossProcesses {
		return nil
	}
	if served, err := d.HasServer(ctx, p); served || err != nil {
		return err
	}
	const key = "docker_persist_across_processes"
	return s.Errorf(key, "it is false and the profile has no sandbox server, so each command would get a new sandbox; %s", s.HowToSet(key, "true"))
}

// apply checks a task's extras as settings are checked, stores them, and brings the sandbox up.
func (d Docker) apply(ctx context.Context, service sandbox.Service, s settings.Settings, task string, extras settings.Extras) error {
	previous, _ := s.Extras(task) // A damaged record is written anew.
	// Each of the agent's processes knows only the credential files of the skills that it has used.
	// Dropping another's would replace the sandbox under it.
	if len(previous.CredentialFiles) > 0 {
		if status, err := service.Status(ctx, task); err == nil && status.State != sandbox.StateAbsent {
			extras.CredentialFiles = append(extras.CredentialFiles, previous.CredentialFiles...)
		}
	}
	slices.Sort(extras.CredentialFiles)
	extras.CredentialFiles = slices.Compact(extras.CredentialFiles)
	with, err := s.With(extras, "the agent's `docker run`")
	if err == nil {
		err = d.Check(with)
	}
	if err != nil {
		return err
	}
	if err := s.SaveExtras(task, extras); err != nil {
		return fmt.Errorf("cannot save the task's own settings: %w", err)
	}
	// Some mistakes, such as a mount of a profile's home, show only when the sandbox is planned.
	// They must not stay behind, to fail every other caller of the task.
	if err = bringUp(ctx, service, task); err != nil {
		err = errors.Join(err, s.SaveExtras(task, previous))
	}
	return err
}

// leadingLabels reads the labels that name a profile and a task, without parsing the other flags.
func leadingLabels(args []string) (l labels) {
	for i := range args {
		if flags, _, _ := runSyntax().Parse(args[i:min(i+2, len(args))]); len(flags) > 0 && flags[0].Name == "--label" {
			_ = l.add(flags[0].Value) // One that is unknown may be the profile's own, and is judged later.
		}
	}
	return l
}

// without returns args less their last run of words that equals part.
func without(args, part []string) []string {
	for at := len(args) - len(part); at >= 0 && len(part) > 0; at-- {
		if slices.Equal(args[at:at+len(part)], part) {
			return slices.Concat(args[:at], args[at+len(part):])
		}
	}
	return args
}
