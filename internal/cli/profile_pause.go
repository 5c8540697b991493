package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/truncate"
)

// lossTimeout is how long a pause may be put off to find the jobs that it will end.
const lossTimeout = 3 * time.Second

func (s *session) pauseCommand(verb, short, long string, run func(context.Context, *profileops.Ops, profiles.Profile) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME", Short: short, Long: long, Example: "  hermes profile " + verb + " coder",
		Args: takes("NAME"), ValidArgsFunction: firstArg(s.completeProfiles),
		RunE: s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
			if _, confined := confine.Self(); confined {
				return errors.New("isolation is on, so no agent may run this command; ask an operator")
			}
			p, err := s.namedProfile(args)
			if err != nil {
				return err
			}
			return run(ctx, ops, p)
		}),
	}
}

func newProfilePause(s *session) *cobra.Command {
	const long = `Stop a profile's gateway and sandboxes, and refuse every start and command until it is resumed,
across boots too. Files and installed packages are kept. Processes, jobs and /tmp are lost.`
	return s.pauseCommand("pause", "Halt a profile's gateway and sandboxes until it is resumed", long, func(ctx context.Context, ops *profileops.Ops, p profiles.Profile) error {
		s.printPauseLosses(ctx, p)
		done := s.progress("Pausing " + p.Name)
		err := ops.Pause(ctx, p)
		if done(); err == nil {
			fmt.Fprintf(s.out, s.advise("Paused profile %s. Resume it with: hermes profile resume %s\n"), p.Name, p.Name)
		}
		return err
	})
}

func (s *session) printPauseLosses(ctx context.Context, p profiles.Profile) {
	terminal, _ := settings.LoadPartly(p.Home) // A mistake in the settings must not prevent a pause.
	lost := "Running commands, jobs, other processes and /tmp in its sandboxes will be lost."
	if !terminal.Persistent {
		lost += " So will /workspace and /root, which are in memory (terminal.container_persistent)."
	}
	switch kind, _ := backend.Find(terminal.Backend); {
	case kind.StopRemoves:
		lost += " So will installed packages and the shell's state, as the " + kind.Name + " backend can stop a sandbox only by removing it."
	case !terminal.PersistAcrossProcesses:
		lost += " So will installed packages, as the sandboxes end with their server (terminal.docker_persist_across_processes)."
	case terminal.Persistent:
		lost += " Their files and packages are kept."
	}
	fmt.Fprintln(s.out, lost)
	volume, err := s.volume()
	if err != nil || volume.Paused(p.Name) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lossTimeout)
	defer cancel()
	service := sandboxesOf(volume, p)
	defer service.Close()
	boxes, _ := service.List(ctx, false) // The line above covers the jobs that cannot be named.
	for _, box := range boxes {
		if box.State != sandbox.StateRunning {
			continue
		}
		jobs, _ := service.Jobs(ctx, box.Task)
		for _, job := range jobs {
			if job.State == sandbox.JobRunning {
				fmt.Fprintf(s.out, "  job %s: %s\n", truncate.OneLine(job.ID), truncate.OneLine(job.Command))
			}
		}
	}
}

func newProfileResume(s *session) *cobra.Command {
	const long = "End a pause. The gateway starts if it was wanted up, and each sandbox starts with its next command."
	return s.pauseCommand("resume", "End a profile's pause", long, func(ctx context.Context, ops *profileops.Ops, p profiles.Profile) error {
		was := ops.Show(ctx, p).ProfilePaused
		if err := ops.Resume(ctx, p); err != nil {
			return err
		}
		if !was {
			fmt.Fprintf(s.out, "Profile %s is not paused.\n", p.Name)
			return nil
		}
		fmt.Fprintf(s.out, "Resumed profile %s.\n", p.Name)
		// Starting a gateway that is on its way up only waits for it.
		if gateway, err := s.supervisor().Service(ctx, paths.GatewayService(p.Name)); err == nil && gateway.Wanted == "up" {
			return s.act(ctx, control.Start, []string{gateway.Name}, true)
		}
		return nil
	})
}
