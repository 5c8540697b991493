//go:build e2e

// Package checkpoints_test takes and restores checkpoints of real sandboxes.
package checkpoints_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
)

// box is one task of one profile.
type box struct {
	*harness.Container
	t             *testing.T
	profile, task string
	install       string
}

func start(t *testing.T, terminal string, options harness.Options) box {
	t.Helper()
	t.Parallel()
	b := box{t: t, profile: "default", task: "default"}
	// This runs last, when the containers that use the images are gone.
	t.Cleanup(func() {
		for _, id := range b.images() {
			harness.Docker(t, "rmi", "--force", "--no-prune", id)
		}
	})
	options.Docker = true
	if options.Data == nil {
		options.Data = harness.BindData(t)
	}
	options.Data.Write(t, "config.yaml", "terminal: {docker_network: false, container_disk: 0, "+terminal+"}\n")
	b.Container = harness.Start(t, options)
	b.WaitState(t, "gateway-default", "running")
	b.sh("true")
	b.install = b.Sandboxes(t)[0].Install
	return b
}

// images lists those of this install's checkpoints, newest first.
func (b box) images() []string {
	if b.install == "" {
		return nil
	}
	return strings.Fields(harness.Docker(b.t, "images", "--all", "--quiet", "--filter", "label=hermes-checkpoint", "--filter", "label=hermes-install="+b.install).OK())
}

func (b box) step(name string, part func(b box)) {
	b.t.Run(name, func(t *testing.T) {
		b.t = t
		part(b)
	})
}

func (b box) in(profile, task string) box {
	b.profile, b.task = profile, task
	return b
}

// verb runs `hermes sandbox`, with the words of command, in the task.
func (b box) verb(command string, args ...string) harness.Result {
	b.t.Helper()
	return b.Hermes(b.t, slices.Concat([]string{"-p", b.profile, "sandbox"}, strings.Fields(command), []string{"--task", b.task}, args)...)
}

func (b box) sh(line string) string {
	b.t.Helper()
	return b.verb("exec", "--", line).OK()
}

// state has find and sha256sum say all that a checkpoint is to keep.
func (b box) state() string {
	b.t.Helper()
	return b.sh(`(export LC_ALL=C; find /workspace /root -xdev \( -name .hermes -o -name mounted \) -prune -o \( -type d -printf '%p/ %m %U:%G %T@\n' \) -o \
		-printf '%p %y %m %U:%G %T@ %n %s %l\n' \( -type f -readable -size -99M -exec sha256sum {} + \) | sort)`)
}

func (b box) list() []sandbox.Checkpoint {
	b.t.Helper()
	return harness.JSON[[]sandbox.Checkpoint](b.verb("checkpoints --json"))
}

func (b box) restore(args ...string) sandbox.Restored {
	b.t.Helper()
	return harness.JSON[sandbox.Restored](b.verb("checkpoint restore --json", args...))
}

func (b box) container() string {
	b.t.Helper()
	return harness.JSON[sandbox.Status](b.verb("status --json")).ContainerID
}

// long runs a checkpoint command that may take minutes.
func (b box) long(args ...string) harness.Result {
	b.t.Helper()
	return b.Spawn(b.t, append([]string{"hermes", "sandbox", "checkpoint"}, args...)...).WaitUpTo(10 * time.Minute)
}
