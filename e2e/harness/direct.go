package harness

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/paths"
)

// Starting the docker CLI and runc would take most of the suite's time. So the most frequent operations use
// the engine's API, or go straight to the control socket.

var connect = sync.OnceValues(func() (*client.Client, error) {
	return client.NewClientWithOpts(client.FromEnv, client.WithAPIVersionNegotiation())
})

func engine(t testing.TB) *client.Client {
	t.Helper()
	api, err := connect()
	Must(t, err)
	return api
}

// withTimeout returns a context that ends after Timeout. Unlike t.Context, it also works during clean-up.
func withTimeout(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

func (c *Container) start(t testing.TB) {
	t.Helper()
	Must(t, engine(t).ContainerStart(withTimeout(t), c.Name, container.StartOptions{}))
}

func removeContainer(t testing.TB, name string) {
	_ = engine(t).ContainerRemove(withTimeout(t), name, container.RemoveOptions{Force: true, RemoveVolumes: true}) // The test may have removed it.
}

// execOverAPI makes the same API calls as `docker exec`. Like the CLI, it reports an engine error as exit
// code 1.
func (c *Container) execOverAPI(t testing.TB, argv []string) Result {
	t.Helper()
	ctx := withTimeout(t)
	var stdout, stderr strings.Builder
	code, err := runExec(ctx, engine(t), c.Name, argv, &stdout, &stderr)
	if err != nil {
		code = 1
		fmt.Fprintln(&stderr, err)
	}
	return c.execResult(ctx, t, argv, code, stdout.String(), stderr.String())
}

func (c *Container) execResult(ctx context.Context, t testing.TB, argv []string, code int, stdout, stderr string) Result {
	t.Helper()
	r := Result{Code: code, Stdout: stdout, Stderr: stderr, t: t, command: "docker " + strings.Join(c.execArgs(nil, argv), " ")}
	if ctx.Err() != nil {
		t.Fatalf("still running after %v: %v", Timeout, r)
	}
	return r
}

func runExec(ctx context.Context, api *client.Client, name string, argv []string, stdout, stderr *strings.Builder) (int, error) {
	made, err := api.ContainerExecCreate(ctx, name, container.ExecOptions{Cmd: argv, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return 0, err
	}
	streams, err := api.ContainerExecAttach(ctx, made.ID, container.ExecAttachOptions{})
	if err != nil {
		return 0, err
	}
	defer streams.Close()
	defer context.AfterFunc(ctx, streams.Close)()
	if _, err := stdcopy.StdCopy(stdout, stderr, streams.Reader); err != nil {
		return 0, err
	}
	for { // The output can end before the process does.
		state, err := api.ContainerExecInspect(ctx, made.ID)
		if err != nil || !state.Running {
			return state.ExitCode, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// statusFromHost queries the container's control socket through /proc. It returns false if no supervisor
// answers in the usual run folders.
func (c *Container) statusFromHost(t testing.TB) (status control.Status, ok bool) {
	if c.viaCLI {
		return status, false
	}
	ctx := withTimeout(t)
	found, err := engine(t).ContainerInspect(ctx, c.Name)
	if err != nil || !found.State.Running {
		return status, false
	}
	for _, dir := range []string{paths.UsualRunDir, paths.FallbackRunDir} {
		socket := paths.RunDir(fmt.Sprintf("/proc/%d/root%s", found.State.Pid, dir)).ControlSocket()
		if _, err := os.Lstat(socket); err == nil {
			status, err = control.NewClient(socket).Status(ctx)
			return status, err == nil
		}
	}
	return status, false
}
