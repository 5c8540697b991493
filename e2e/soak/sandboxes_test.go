//go:build e2e

package soak_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote"
)

const (
	settings  = "terminal: {%s, container_disk: 0, docker_forward_env: [TOKEN], container_memory: %s}\n"
	noNetwork = "docker_network: false"
	// numberedCommand creates an empty file each time that it runs, which works even on a full disk. It is
	// slow enough for a fault to strike before or after that. It also exports a copy of the secret, which the
	// shell's saved state must not keep.
	numberedCommand = `sleep 0.1; : >/workspace/%d.$$.$RANDOM && export COPY="a $TOKEN" && sleep 0.2 && echo "$TOKEN"`
)

// box is a profile with a sandbox, in which one numbered command runs after another.
type box struct {
	profile, token, workspace string
	memory                    string

	mu sync.Mutex
	// outcomes has the result of each finished command, by number: nil for a success.
	outcomes        []error
	succeeded, lost int
}

func (s *soak) newBox(profile string) *box {
	b := &box{profile: profile, token: secret + profile, memory: "512"}
	b.workspace = s.Data.Path(inProfile(profile, "sandboxes/docker/default/workspace"))
	s.Data.Write(s.t, inProfile(profile, ".env"), "TOKEN="+b.token+"\nHIDDEN="+hiddenSecret+"\n")
	s.saveSettings(b)
	return b
}

func (s *soak) saveSettings(b *box) {
	draft := inProfile(b.profile, "draft")
	s.Data.Write(s.t, draft, fmt.Sprintf(settings, either(b.profile == s.site.profile, s.site.rules(), noNetwork), b.memory))
	harness.Must(s.t, os.Rename(s.Data.Path(draft), s.Data.Path(inProfile(b.profile, "config.yaml"))))
}

// noGateway is what a call reaches when the gateway does not listen.
type noGateway struct{ sandbox.Service }

var errNoGateway = errors.New("the gateway does not listen")

func (noGateway) Exec(context.Context, sandbox.Command, sandbox.Streams) (sandbox.Result, error) {
	return sandbox.Result{}, errNoGateway
}

func (noGateway) Reap(context.Context, sandbox.ReapOptions) ([]sandbox.Sandbox, error) {
	return nil, errNoGateway
}

func (noGateway) Status(context.Context, string) (sandbox.Status, error) {
	return sandbox.Status{}, errNoGateway
}

func (noGateway) CreateCheckpoint(context.Context, sandbox.CheckpointRequest) (sandbox.Checkpoint, error) {
	return sandbox.Checkpoint{}, errNoGateway
}

func (noGateway) RestoreCheckpoint(context.Context, sandbox.CheckpointRequest) (sandbox.Restored, error) {
	return sandbox.Restored{}, errNoGateway
}

func (noGateway) Checkpoints(context.Context, string) ([]sandbox.Checkpoint, error) {
	return nil, errNoGateway
}

func (l *containerRun) gateway(profile string) *remote.Client {
	return remote.NewClient(remote.Options{Socket: l.runDir.GatewaySocket(profile), Open: func() sandbox.Service { return noGateway{} }})
}

// run runs the next command. It is not cancelled when the container stops: a kill should catch it running.
func (b *box) run(t *testing.T, l *containerRun) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	var output strings.Builder
	number := b.ended()
	result, err := l.gateway(b.profile).Exec(ctx, sandbox.Command{Line: fmt.Sprintf(numberedCommand, number)}, sandbox.Streams{Stdout: &output, Stderr: &output})
	if errors.Is(err, context.DeadlineExceeded) || err == nil && (result.ExitCode != 0 || output.String() != b.token+"\n") {
		t.Errorf("command %d of %s printed %q and ended with %+v, %v", number, b.profile, output.String(), result, err)
	}
	noSecret(t, "the messages about a command", fmt.Sprint(result.Notices, err))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outcomes = append(b.outcomes, err)
}

func (b *box) ended() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.outcomes)
}

// checkSandboxesWork checks half of the sixth promise: whatever happened, a later command succeeds.
func (s *soak) checkSandboxesWork() {
	for _, b := range s.boxes {
		underWay := b.ended()
		s.await(func() error {
			b.mu.Lock()
			defer b.mu.Unlock()
			if last := len(b.outcomes) - 1; last <= underWay {
				return fmt.Errorf("no command of %s ends", b.profile)
			} else if err := b.outcomes[last]; err != nil {
				return fmt.Errorf("the sandbox of %s is not back: %w", b.profile, err)
			}
			return nil
		})
	}
}

// checkCommands checks the fifth promise: a command that succeeded ran once, a lost one at most
// once, and any other not at all.
func (s *soak) checkCommands() {
	for _, b := range s.boxes {
		b.mu.Lock()
		outcomes := b.outcomes
		b.mu.Unlock()
		files, err := os.ReadDir(b.workspace)
		harness.Must(s.t, err)
		runs := map[string]int{}
		for _, file := range files {
			number, _, _ := strings.Cut(file.Name(), ".")
			runs[number]++
		}
		b.succeeded, b.lost = 0, 0
		for number, err := range outcomes {
			count := runs[fmt.Sprint(number)]
			if err == nil {
				b.succeeded++
			} else if sandbox.CodeOf(err) == sandbox.CodeLost {
				b.lost++
			}
			if count > 1 || (count == 1) != (err == nil) && sandbox.CodeOf(err) != sandbox.CodeLost {
				s.t.Errorf("command %d of %s ran %d times; its error was: %v", number, b.profile, count, err)
			}
		}
	}
}

// hitSandbox may find no container, if an earlier fault has just removed it.
func (s *soak) hitSandbox() {
	b, verb := pick(s.random, s.boxes), pick(s.random, []string{"rm --force", "kill", "stop", "pause"})
	s.note("docker %s the sandbox of %s", verb, b.profile)
	for _, container := range s.Sandboxes(s.t) {
		switch {
		case container.Profile != b.profile:
		case verb == "pause":
			s.note("the pause hit: %t", harness.PauseAttached(s.t, container.ID))
		default:
			harness.Docker(s.t, append(strings.Fields(verb), container.ID)...)
		}
	}
}

// editSettings breaks a profile's config.yaml, and then repairs it with another memory limit.
func (s *soak) editSettings() {
	b, memory := pick(s.random, s.boxes), pick(s.random, []string{"256", "512", "1g"})
	if s.disk.full {
		return
	}
	s.note("break and repair the settings of %s", b.profile)
	b.memory = "plenty"
	s.saveSettings(b)
	if _, err := s.containerRun.gateway(b.profile).Exec(s.requestContext(), sandbox.Command{Line: "true"}, sandbox.Streams{}); err == nil {
		s.t.Errorf("a command of %s ran in spite of its settings", b.profile)
	}
	b.memory = memory
	s.saveSettings(b)
	s.command(b.profile, control.Restart) // A gateway that started with the broken file stays down until it is restarted.
}

// reap reaps all that it can, in the profile that has the same name as the bystander's.
func (s *soak) reap() {
	s.note("reap the sandboxes of %s", s.boxes[0].profile)
	// This fails if another fault has hit the gateway. What matters is what it leaves alone.
	_, _ = s.containerRun.gateway(s.boxes[0].profile).Reap(s.requestContext(), sandbox.ReapOptions{All: true, OlderThan: new(time.Duration)})
}

// bystander is another install's sandboxes on the same engine: one running, and one that its owner could reap.
type bystander struct {
	ids  []string
	want string
}

func newBystander(t *testing.T) (b bystander) {
	data := harness.BindData(t)
	data.Write(t, "config.yaml", fmt.Sprintf(settings, noNetwork, "512"))
	c := harness.Create(t, harness.Options{Docker: true, Data: data, Command: []string{
		"sh", "-c", "hermes sandbox exec -- true && hermes sandbox exec --task old -- true",
	}})
	harness.Docker(t, "start", "--attach", c.Name).OK()
	for _, container := range c.Sandboxes(t) {
		b.ids = append(b.ids, container.ID)
		if container.Task == "old" {
			harness.Docker(t, "stop", container.ID).OK()
		}
	}
	if len(b.ids) != 2 {
		t.Fatalf("the bystander has the sandboxes %v, want two", b.ids)
	}
	b.want = b.state(t)
	return b
}

func (b bystander) state(t *testing.T) string {
	const format = "{{.Name}} {{.State.Status}} {{.State.StartedAt}} {{.State.FinishedAt}} {{.HostConfig.Memory}}"
	return harness.Docker(t, append([]string{"inspect", "--format", format}, b.ids...)...).Stdout
}

// check checks the other half of the sixth promise.
func (b bystander) check(t *testing.T) {
	if got := b.state(t); got != b.want {
		t.Errorf("another install's sandboxes went from\n%sto\n%s", b.want, got)
	}
}
