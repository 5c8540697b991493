package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/cli/standin"
)

const (
	streamSize = 1_000_000_000
	// warm names the task, and ends the name of the plain container, that every row but "first" uses.
	warm = "warm"
)

// pair holds both sides of the comparison: our gateway's sandboxes, and plain containers of the same image.
type pair struct {
	*install
	gateway gateway
	image   string
	// prefix starts the name of each plain container.
	prefix string
	// tasks and containers list what must be removed at the end.
	tasks, containers []string
}

func (b *bench) sandboxes(ctx context.Context) (err error) {
	in, err := b.install(ctx, 1)
	if err != nil {
		return err
	}
	p := &pair{install: in, gateway: in.gateways[0], image: b.image, prefix: "hermes-bench-" + rand.Text()[:8] + "-"}
	defer func() { err = errors.Join(err, p.remove(context.WithoutCancel(ctx)), p.close()) }()

	if err := errors.Join(p.firstOfOurs(ctx, warm), p.firstOfDocker(ctx, warm)); err != nil {
		return err
	}
	const sum = "echo $((6*7))"
	if err := errors.Join(p.viaAPI(ctx, sum, "42\n"), expect(ctx, "42", p.env, p.viaCLI(warm, sum)...)); err != nil {
		return err
	}
	viaDocker := func() error { return runUnpiped(ctx, nil, "docker", "exec", p.prefix+warm, "true") }
	viaAPI := func() error { return p.viaAPI(ctx, "true", "") }
	viaCLI := func() error { return runUnpiped(ctx, p.env, p.viaCLI(warm, "true")...) }
	// Hermes Agent runs each command in a bash of its own, and so does the API's row. The peer starts none.
	standIn := []string{filepath.Join(b.bin, "docker"), "exec", standin.Target{Profile: p.gateway.profile, Task: warm}.ID(), "bash", "-c"}
	if err := expect(ctx, "42", p.env, append(standIn, sum)...); err != nil {
		return err
	}
	viaStandIn := func() error { return runUnpiped(ctx, p.env, append(standIn, "true")...) }
	const rest = 30 * time.Millisecond
	if err := b.timeInterleaved(60,
		trial{"exec-api", ours, viaAPI, 0}, trial{"exec-api", oursAgain, viaAPI, rest}, trial{"exec-api", dockerExec, viaDocker, rest},
		trial{"exec-cli", ours, viaCLI, rest}, trial{"exec-cli", dockerExec, viaDocker, rest},
		trial{"exec-docker", ours, viaStandIn, rest}, trial{"exec-docker", dockerExec, viaDocker, rest}); err != nil {
		return err
	}
	if b.wants("stream") || b.wants("stream-memory") {
		if err := b.streams(ctx, p); err != nil {
			return err
		}
	}
	return b.timeInterleaved(15,
		trial{"first", ours, func() error { return p.firstOfOurs(ctx, "first"+strconv.Itoa(len(p.tasks))) }, rest},
		trial{"first", dockerRun, func() error { return p.firstOfDocker(ctx, strconv.Itoa(len(p.containers))) }, rest})
}

func (p *pair) viaCLI(task, line string) []string {
	return []string{p.hermes, "-p", p.gateway.profile, "sandbox", "exec", "--task", task, "--", line}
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

func (p *pair) firstOfDocker(ctx context.Context, name string) error {
	name = p.prefix + name
	p.containers = append(p.containers, name)
	if err := runUnpiped(ctx, nil, "docker", "run", "-d", "--pull", "never", "--name", name, p.image, "sleep", forever); err != nil {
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

func (b *bench) streams(ctx context.Context, p *pair) error {
	resident, err := p.residentPIDs(ctx)
	if err != nil {
		return err
	}
	// dd writes as cat would, and keeps the engine's storage driver out of the figure.
	const produce = "dd if=/dev/zero bs=125000 count=8000 status=none"
	for range b.rounds(5) {
		var early, peak int64
		took, err := drain(ctx, p.env, p.viaCLI(warm, produce), func(cli int, read int64) {
			size := procBytes(procPath(cli, "status"), "RssAnon")
			for _, pid := range resident {
				size += procBytes(procPath(pid, "status"), "RssAnon")
			}
			if peak = max(peak, size); read <= streamSize/4 {
				early = peak
			}
		})
		if err != nil {
			return err
		}
		b.record("stream", ours, megabytesPerSecond(streamSize, took))
		b.record("stream-memory", streamStart, mebibytes(early))
		b.record("stream-memory", wholeStream, mebibytes(peak))

		if took, err = drain(ctx, nil, append([]string{"docker", "exec", p.prefix + warm}, strings.Fields(produce)...), func(int, int64) {}); err != nil {
			return err
		}
		b.record("stream", dockerExec, megabytesPerSecond(streamSize, took))
	}
	return nil
}

// residentPIDs returns the gateway and the processes in its warm sandbox.
func (p *pair) residentPIDs(ctx context.Context) ([]int, error) {
	status, err := callAPI[struct {
		ID string `json:"container_id"`
	}](ctx, p.gateway, http.MethodGet, "/v1/sandbox?task="+warm, nil)
	if err != nil {
		return nil, err
	}
	list, err := output(ctx, nil, "docker", "top", status.ID, "-o", "pid")
	pids := []int{p.gateway.pid}
	for word := range strings.FieldsSeq(list) {
		if pid, err := strconv.Atoi(word); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// drain reads a command's output, which must be streamSize bytes, and calls sample after each hundredth.
func drain(ctx context.Context, env, argv []string, sample func(pid int, read int64)) (time.Duration, error) {
	cmd := command(ctx, env, argv...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	var read int64
	for buffer := make([]byte, 64<<10); err == nil; {
		var n int
		n, err = out.Read(buffer)
		const step = streamSize / 100
		if read += int64(n); read%step < int64(n) {
			sample(cmd.Process.Pid, read)
		}
	}
	if exit := cmd.Wait(); exit != nil || !errors.Is(err, io.EOF) || read != streamSize {
		return 0, fmt.Errorf("%s gave %d of %d bytes: %w", strings.Join(argv, " "), read, streamSize, errors.Join(err, exit))
	}
	return time.Since(start), nil
}
