package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// stepTimeout is the longest that any one step may take.
const stepTimeout = 3 * time.Minute

// command builds a command with a minimal environment plus env, so that all contenders run alike.
func command(ctx context.Context, env []string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	for _, entry := range os.Environ() {
		if strings.HasPrefix(entry, "PATH=") || strings.HasPrefix(entry, "HOME=") || strings.HasPrefix(entry, "DOCKER_") {
			cmd.Env = append(cmd.Env, entry)
		}
	}
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// output runs a command and returns its stdout, trimmed.
func output(ctx context.Context, env []string, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	cmd := command(ctx, env, argv...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(stdout)), nil
}

// expect runs a command that must print want.
func expect(ctx context.Context, want string, env []string, argv ...string) error {
	got, err := output(ctx, env, argv...)
	if err == nil && got != want {
		err = fmt.Errorf("%s printed %q, not %q", strings.Join(argv, " "), got, want)
	}
	return err
}

// runUnpiped runs a command without capturing its output: pipes would add to the time of a short command.
func runUnpiped(ctx context.Context, env []string, argv ...string) error {
	cmd := command(ctx, env, argv...)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(argv, " "), err)
	}
	return nil
}

// trial is one contender's way to do the work of a row.
type trial struct {
	row, who string
	do       func() error
	// rest is a pause after the trial, which lets its background work finish.
	rest time.Duration
}

// timeInterleaved times each trial once per round, so that a change in the machine's speed affects all alike.
func (b *bench) timeInterleaved(rounds int, trials ...trial) error {
	for range b.rounds(rounds) {
		for _, t := range trials {
			start := time.Now()
			if err := t.do(); err != nil {
				return err
			}
			b.record(t.row, t.who, milliseconds(time.Since(start)))
			time.Sleep(t.rest)
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// eventually repeats check until it passes, and returns its last error if it never does.
func eventually(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for {
		if err := check(); err == nil || pause(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// files maps paths to their text. A file that starts with "#!" is made executable.
type files map[string]string

func (f files) write() error {
	for path, text := range f {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), mode); err != nil {
			return err
		}
	}
	return nil
}
