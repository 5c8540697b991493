//go:build e2e

// Package agent runs a stand-in for Hermes Agent under the supervisor. The stand-in, in testdata,
// makes the calls that the real agent makes.
package agent

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// route is one way of putting the supervisor into the agent's image.
type route string

const (
	// example is examples/hermes-agent: the supervisor knows the profiles, and `hermes` is its shim.
	example route = "example"
	// overlay is the overlay alone, with the image's own entrypoint, boot hook and `hermes`.
	overlay route = "overlay"
)

// onBothRoutes runs a test once for each route, side by side.
func onBothRoutes(t *testing.T, test func(t *testing.T, r route)) {
	t.Parallel()
	for _, r := range []route{example, overlay} {
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

// standIn builds the agent's image. A file testdata/tools becomes the program behind `chat`.
func standIn(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	harness.Must(t, os.CopyFS(dir, os.DirFS("testdata")))
	if tools, err := os.ReadFile(filepath.Join(dir, "tools")); err == nil {
		harness.WriteFile(t, filepath.Join(dir, "root/opt/hermes/tools"), string(tools))
	}
	return harness.BuildFolder(t, dir, "BASE_IMAGE="+harness.DebianImage(t))
}

// images holds each route's image once it is built. Building costs more than most of the tests.
var images = struct {
	sync.Mutex
	tags map[route]string
}{tags: map[route]string{}}

func TestMain(m *testing.M) {
	m.Run()
	for _, tag := range images.tags {
		_ = exec.Command("docker", "rmi", "--no-prune", tag).Run() // One that stays has the tests' label.
	}
}

// image returns the agent's image with the supervisor in it.
func (r route) image(t *testing.T) string {
	t.Helper()
	images.Lock()
	defer images.Unlock()
	if images.tags[r] == "" {
		tag := "hermes-e2e:" + harness.Name() // The builder's own tag goes when this test ends.
		harness.Docker(t, "tag", r.build(t), tag).OK()
		images.tags[r] = tag
	}
	return images.tags[r]
}

func (r route) build(t *testing.T) string {
	t.Helper()
	if r == overlay {
		return harness.Build(t, "FROM "+standIn(t)+"\nCOPY --from="+harness.Image()+" /opt/hermes/overlay/ /\n", nil)
	}
	folder := filepath.Join(harness.Root(), "examples", "hermes-agent")
	return harness.BuildFolder(t, folder, "AGENT_IMAGE="+standIn(t), "SUPERVISOR_IMAGE="+harness.Image())
}

// options completes o for this route. The command is `gateway run` unless o has one.
func (r route) options(t *testing.T, o harness.Options) harness.Options {
	t.Helper()
	o.Image, o.ImageDropIns = r.image(t), true
	if o.Command == nil {
		o.Command = []string{"gateway", "run"}
	}
	return o
}

// start runs the agent's container, and waits for the default profile's gateway.
func (r route) start(t *testing.T, o harness.Options) *harness.Container {
	t.Helper()
	c := harness.Start(t, r.options(t, o))
	waitGateway(t, c, "default")
	return c
}

// agent runs the agent's own program as its user, as its dashboard does.
func agent(t *testing.T, c *harness.Container, args ...string) harness.Result {
	t.Helper()
	return c.Exec(t, append([]string{"/opt/hermes/docker/as-hermes", "/opt/hermes/.venv/bin/hermes"}, args...)...)
}

// waitGateway waits until a profile's gateway has set its signal handler, and returns its pid.
func waitGateway(t *testing.T, c *harness.Container, profile string) int {
	t.Helper()
	pid := c.WaitState(t, "gateway-"+profile, "running").PID
	c.WaitLog(t, fmt.Sprintf("gateway of %s is up as 10000, pid %d,", profile, pid))
	return pid
}
