package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/settings"
)

// announceTimeout bounds the questions to the engine after an edit, which has been saved by then.
const announceTimeout = 10 * time.Second

// editingProfile is onProfile for a command that edits config.yaml or .env. If that changes the settings
// of the profile's sandboxes, it says what their next command will end.
func (s *session) editingProfile(edit func(context.Context, *profileops.Ops, profiles.Profile, []string) error) func(*cobra.Command, []string) error {
	return s.onProfile(func(ctx context.Context, ops *profileops.Ops, p profiles.Profile, args []string) error {
		before, beforeErr := settings.Load(p.Home)
		if err := edit(ctx, ops, p, args); err != nil {
			return err
		}
		if after, err := settings.Load(p.Home); err == nil && (beforeErr != nil || after.Fingerprint() != before.Fingerprint()) {
			s.announceReplacements(ctx, p)
		}
		return nil
	})
}

func (s *session) announceReplacements(ctx context.Context, p profiles.Profile) {
	volume, err := s.volume()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	var service sandbox.Service
	if serverStats(ctx, p).PID != 0 {
		service = sandboxesOf(volume, p)
	} else { // An edit is no reason to start a server.
		service = backend.Open(sandboxOwner(volume, p), backend.Options{Paused: func() bool { return volume.Paused(p.Name) }})
	}
	defer service.Close()
	all, err := service.List(ctx, false)
	for i := 0; i < len(all) && err == nil; i++ {
		err = s.announceReplacement(ctx, service, all[i])
	}
	// Without an engine or with unusable settings, the next command ends nothing.
	if code := sandbox.CodeOf(err); err != nil && code != sandbox.CodeBadSettings && (code != sandbox.CodeNoEngine || ctx.Err() != nil) {
		fmt.Fprintf(s.errOut, "hermes: cannot tell whether the next command will replace a sandbox and end its jobs: %v\n", err)
	}
}

func (s *session) announceReplacement(ctx context.Context, service sandbox.Service, one sandbox.Sandbox) error {
	status, err := service.Status(ctx, one.Task)
	if err != nil || !status.ReplacePending {
		return err
	}
	fmt.Fprintf(s.errOut, "hermes: the next command or file write in the task %q will replace its sandbox, "+
		"and end its processes, its shell's state and its installed packages. To keep them, undo this change first.\n", one.Task)
	if status.State != sandbox.StateRunning { // Asking for its jobs would wake it.
		return nil
	}
	jobs, err := service.Jobs(ctx, one.Task)
	for _, job := range jobs {
		if job.State == sandbox.JobRunning {
			fmt.Fprintf(s.errOut, "hermes: it will end the job %s: %q\n", job.ID, job.Command)
		}
	}
	return err
}
