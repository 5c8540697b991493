package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/cli/standin"
)

const (
	// spawnFlag makes this program start shells in a container.
	spawnFlag = "spawn-shells"
	// untimed is how many commands go before a burst, to use up whatever was made ready during the pause.
	untimed = 5
	// sum shows that a way in really runs a shell.
	sum = "echo $((6*7))"
)

// burst returns the mean time of count runs in a row. A median would leave out work that is put off to every few runs.
func burst(untimed, count int, run func() error) (time.Duration, error) {
	var start time.Time
	for i := range untimed + count {
		if i == untimed {
			start = time.Now()
		}
		if err := run(); err != nil {
			return 0, err
		}
	}
	return time.Since(start) / time.Duration(count), nil
}

// sampler takes one sample for a series.
type sampler struct {
	who  string
	take func() (time.Duration, error)
}

func inBursts(who string, untimed, count int, run func() error) sampler {
	return sampler{who, func() (time.Duration, error) { return burst(untimed, count, run) }}
}

// takeTurns takes one sample from each in every round.
func (b *bench) takeTurns(ctx context.Context, row string, samplers ...sampler) error {
	for range b.rounds(15) {
		for _, s := range samplers {
			took, err := s.take()
			if err := errors.Join(err, pause(ctx, 50*time.Millisecond)); err != nil {
				return err
			}
			b.record(row, s.who, milliseconds(took))
		}
	}
	return nil
}

// warmCommands measures each way to run `true` in a sandbox that is up.
func (b *bench) warmCommands(ctx context.Context, p *pair, sandbox sandboxStatus) {
	peer := inBursts(dockerExec, 0, 3, func() error { return runUnpiped(ctx, nil, "docker", "exec", p.prefix+warm, "true") })
	b.attempt(func() error { return b.commandsByAPI(ctx, p, sandbox, peer) }, "exec-api")

	byProgram := func(row string, argv func(line string) []string) {
		b.attempt(func() error {
			if err := expect(ctx, "42", p.env, argv(sum)...); err != nil {
				return err
			}
			return b.takeTurns(ctx, row, inBursts(ours, untimed, 20, func() error { return runUnpiped(ctx, p.env, argv("true")...) }), peer)
		}, row)
	}
	byProgram("exec-cli", func(line string) []string { return p.viaCLI(warm, line) })
	// Hermes Agent runs each command in a bash of its own, and so do the other two rows. The peer starts none.
	byProgram("exec-docker", func(line string) []string {
		return []string{filepath.Join(b.bin, "docker"), "exec", standin.Target{Profile: p.gateway.profile, Task: warm}.ID(), "bash", "-c", line}
	})
}

func (b *bench) commandsByAPI(ctx context.Context, p *pair, sandbox sandboxStatus, peer sampler) error {
	self, err := os.ReadFile("/proc/self/exe")
	if err := errors.Join(err, os.WriteFile(filepath.Join(sandbox.Workspace, "bench"), self, 0o755), p.viaAPI(ctx, sum, "42\n")); err != nil {
		return err
	}
	const count = 60
	sent := 0
	send := func() error {
		sent++
		return p.viaAPI(ctx, "true", "")
	}
	shells := sampler{bareShell, func() (time.Duration, error) {
		text, err := output(ctx, nil, "docker", "exec", sandbox.ID, "/workspace/bench", "-"+spawnFlag, strconv.Itoa(count))
		if err != nil {
			return 0, err
		}
		return time.ParseDuration(text)
	}}
	// takeTurns has paused before this one.
	afterPause := inBursts(oursPaused, 0, 1, send)
	if err := b.takeTurns(ctx, "exec-api", inBursts(ours, untimed, count, send), afterPause, shells, peer); err != nil {
		return err
	}
	records, err := output(ctx, p.env, p.hermes, "-p", p.gateway.profile, "audit", "--task", warm, "--kind", "command", "--grep", "^true$", "--json")
	if found := len(strings.Split(records, "\n")); err == nil && found != sent {
		err = fmt.Errorf("the audit record has %d of the %d commands", found, sent)
	}
	return err
}

// runSpawner prints the mean time of `bash -c true`, started in the cheapest way: no pipes, and no copy of a parent.
func runSpawner(count int) error {
	bash, err := exec.LookPath("bash")
	if err != nil {
		return err
	}
	// Like our bash, it is spared looking up the user's shell.
	attr := &syscall.ProcAttr{Env: append(os.Environ(), "SHELL="+bash), Files: []uintptr{0, 1, 2}}
	took, err := burst(untimed, count, func() error {
		pid, err := syscall.ForkExec(bash, []string{"bash", "-c", "true"}, attr)
		var status syscall.WaitStatus
		if err == nil {
			_, err = syscall.Wait4(pid, &status, 0, nil)
		}
		if err == nil && status != 0 {
			err = fmt.Errorf("bash -c true ended with status %#x", status)
		}
		return err
	})
	fmt.Println(took)
	return err
}
