//go:build e2e

package soak_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
)

const (
	undoTask  = "undo"
	undoFiles = 20
	// Each version of the tree has files of its own, and a common one. The lock keeps a command that was cut off
	// from writing beside its second try.
	writeVersion = `cd /workspace && flock /tmp/lock bash -ec 'rm -rf tree; mkdir tree; for f in {2..%d}.%[2]d common; do echo %[2]d >tree/$f; done'`
	readVersion  = `cat /workspace/tree/*`
)

// undoer takes a task round and round: write a version, take a checkpoint, write another, restore, and look.
// A step that a fault has hit is tried again, but for the restore, which the product must finish or leave out whole.
type undoer struct {
	profile string
	random  *rand.Rand

	step, version int
	recent        []saved
	// allowed are the versions that the next look may find.
	allowed []int
	// mixed is true once the product has said that it could not finish a restore.
	mixed bool

	mu       sync.Mutex
	restores int
	failure  error
}

type saved struct {
	id      string
	version int
}

func (u *undoer) run(t *testing.T, l *containerRun) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	steps := []func(context.Context, *testing.T, sandbox.Service) error{u.write, u.checkpoint, u.write, u.restore, u.look}
	err := steps[u.step](ctx, t, l.gateway(u.profile))
	if errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("step %d of the checkpoints hung", u.step)
	}
	if err == nil {
		u.step = (u.step + 1) % len(steps)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.failure = err
}

func (u *undoer) exec(ctx context.Context, gateway sandbox.Service, line string) (string, sandbox.Result, error) {
	var output strings.Builder
	result, err := gateway.Exec(ctx, sandbox.Command{Task: undoTask, Line: line}, sandbox.Streams{Stdout: &output, Stderr: &output})
	said := fmt.Sprint(result.Notices, err)
	u.mixed = u.mixed || strings.Contains(said, "may be a mix")
	return output.String(), result, err
}

func (u *undoer) write(ctx context.Context, _ *testing.T, gateway sandbox.Service) error {
	output, result, err := u.exec(ctx, gateway, fmt.Sprintf(writeVersion, undoFiles, u.version+1))
	if err != nil || result.ExitCode != 0 {
		return fmt.Errorf("cannot write a version: %q, %w", output, err)
	}
	u.version, u.mixed = u.version+1, false
	return nil
}

func (u *undoer) checkpoint(ctx context.Context, _ *testing.T, gateway sandbox.Service) error {
	made, err := gateway.CreateCheckpoint(ctx, sandbox.CheckpointRequest{Task: undoTask, FilesOnly: true})
	if err == nil {
		u.recent = append(u.recent[max(0, len(u.recent)-2):], saved{made.ID, u.version})
	}
	return err
}

func (u *undoer) restore(ctx context.Context, t *testing.T, gateway sandbox.Service) error {
	target := pick(u.random, u.recent)
	u.allowed = []int{target.version}
	_, err := gateway.RestoreCheckpoint(ctx, sandbox.CheckpointRequest{Task: undoTask, ID: target.id, FilesOnly: true})
	if code := sandbox.CodeOf(err); code == sandbox.CodeDamaged || code == sandbox.CodeNotFound {
		t.Errorf("a checkpoint that was reported as made cannot be restored: %v", err)
	}
	if err != nil {
		u.allowed = append(u.allowed, u.version)
	}
	return nil
}

func (u *undoer) look(ctx context.Context, t *testing.T, gateway sandbox.Service) error {
	output, _, err := u.exec(ctx, gateway, readVersion)
	if err != nil {
		return err
	}
	whole := slices.ContainsFunc(u.allowed, func(version int) bool { return output == strings.Repeat(fmt.Sprintln(version), undoFiles) })
	if !whole && !u.mixed {
		t.Errorf("after a restore the tree holds %q, want %d files of one version of %v", output, undoFiles, u.allowed)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.allowed) == 1 {
		u.restores++
	}
	return nil
}

func (u *undoer) progress() (restores int, failure error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.restores, u.failure
}

// checkCheckpoints requires that a restore works again, and that no checkpoint is half there.
func (s *soak) checkCheckpoints() {
	before, _ := s.undoer.progress()
	s.await(func() error {
		if restores, failure := s.undoer.progress(); restores == before {
			return errors.Join(errors.New("no checkpoint is restored"), failure)
		}
		return nil
	})
	s.await(func() error {
		list, err := s.containerRun.gateway(s.undoer.profile).Checkpoints(s.requestContext(), undoTask)
		if slices.ContainsFunc(list, func(c sandbox.Checkpoint) bool { return c.Damaged }) {
			s.t.Errorf("a checkpoint is damaged: %+v", list)
		}
		return err
	})
}
