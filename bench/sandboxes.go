package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"
)

// warm names the task, and ends the name of the plain container, that every row but "first" uses.
const warm = "warm"

// pair holds both sides of the comparison: our gateway's sandboxes, and plain containers of the same image.
type pair struct {
	*install
	gateway gateway
	image   string
	// prefix starts the name of each plain container.
	prefix string
	// tasks and containers list what must be removed at the end.
	tasks, containers []string
	// folder is what the warm plain container has at /workspace.
	folder string
}

// sandboxStatus describes our warm sandbox.
type sandboxStatus struct {
	ID string `json:"container_id"`
	// Workspace is the folder that it has at /workspace.
	Workspace string `json:"workspace"`
}

func (b *bench) sandboxes(ctx context.Context) (err error) {
	in, err := b.install(ctx, 1)
	if err != nil {
		return err
	}
	p := &pair{install: in, gateway: in.gateways[0], image: b.image, prefix: "hermes-bench-" + rand.Text()[:8] + "-"}
	defer func() { err = errors.Join(err, p.remove(context.WithoutCancel(ctx)), p.close()) }()

	if p.folder, err = os.MkdirTemp(b.disk, "workspace"); err != nil {
		return err
	}
	if err := errors.Join(p.firstOfOurs(ctx, warm), p.firstOfDocker(ctx, warm, "-v", p.folder+":/workspace")); err != nil {
		return err
	}
	status, err := p.status(ctx)
	if err != nil {
		return err
	}
	b.warmCommands(ctx, p, status)
	b.streams(ctx, p, status)
	const rest = 100 * time.Millisecond
	b.attempt(func() error {
		return b.timeInterleaved(11,
			trial{"first", ours, func() error { return p.firstOfOurs(ctx, "first"+strconv.Itoa(len(p.tasks))) }, rest},
			trial{"first", dockerRun, func() error { return p.firstOfDocker(ctx, strconv.Itoa(len(p.containers))) }, rest})
	}, "first")
	return nil
}

func (p *pair) status(ctx context.Context) (sandboxStatus, error) {
	return callAPI[sandboxStatus](ctx, p.gateway, http.MethodGet, "/v1/sandbox?task="+warm, nil)
}

func (p *pair) viaCLI(task, line string, flags ...string) []string {
	return slices.Concat([]string{p.hermes, "-p", p.gateway.profile, "sandbox", "exec", "--task", task}, flags, []string{"--", line})
}

func (p *pair) viaAPI(ctx context.Context, line, want string) error {
	result, err := callAPI[struct {
		ExitCode *int   `json:"exit_code"`
		Stdout   string `json:"stdout"`
	}](ctx, p.gateway, http.MethodPost, "/v1/exec", fmt.Appendf(nil, `{"task": %q, "command": %q}`, warm, line))
	if err == nil && (result.ExitCode == nil || *result.ExitCode != 0 || result.Stdout != want) {
		err = fmt.Errorf("%s failed through the API, or printed %q", line, result.Stdout)
	}
	return err
}

func (p *pair) firstOfOurs(ctx context.Context, task string) error {
	p.tasks = append(p.tasks, task)
	return expect(ctx, "up", p.env, p.viaCLI(task, "echo up")...)
}

func (p *pair) firstOfDocker(ctx context.Context, name string, flags ...string) error {
	name = p.prefix + name
	p.containers = append(p.containers, name)
	run := slices.Concat([]string{"docker", "run", "-d", "--pull", "never", "--name", name}, flags, []string{p.image, "sleep", forever})
	if err := runUnpiped(ctx, nil, run...); err != nil {
		return err
	}
	return expect(ctx, "up", nil, "docker", "exec", name, "echo", "up")
}

func (p *pair) remove(ctx context.Context) (failures error) {
	for _, task := range p.tasks {
		_, err := callAPI[struct{}](ctx, p.gateway, http.MethodDelete, "/v1/sandbox?task="+task, nil)
		failures = errors.Join(failures, err)
	}
	_, err := output(ctx, nil, append([]string{"docker", "rm", "--force"}, p.containers...)...)
	return errors.Join(failures, err)
}
