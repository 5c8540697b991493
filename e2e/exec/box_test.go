//go:build e2e

// Package exec_test runs commands in real sandboxes, through a gateway and without one.
package exec_test

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// box is the default profile's sandbox, in a container of its own.
type box struct {
	*harness.Container
	t *testing.T
}

func start(t *testing.T, withGateway bool, terminal string, options harness.Options) box {
	t.Helper()
	t.Parallel()
	options.Docker, options.Data = true, harness.BindData(t)
	options.Data.Write(t, "config.yaml", "terminal: {docker_network: false, container_disk: 0, "+terminal+"}\n")
	if !withGateway {
		options.Data.Write(t, "gateway_state.json", `{"desired_state": "stopped"}`)
	}
	b := box{harness.Start(t, options), t}
	b.WaitState(t, "gateway-default", map[bool]string{true: "running", false: "stopped"}[withGateway])
	return b
}

// bothWays runs a test through a gateway, and again with the command line doing the work.
func bothWays(t *testing.T, terminal string, test func(box, bool)) {
	t.Parallel()
	for name, withGateway := range map[string]bool{"gateway": true, "no gateway": false} {
		t.Run(name, func(t *testing.T) {
			if !withGateway {
				harness.Slow(t)
			}
			test(start(t, withGateway, terminal, harness.Options{}), withGateway)
		})
	}
}

// step runs a part of a test on the shared container.
func (b box) step(name string, part func(b box)) {
	b.t.Run(name, func(t *testing.T) { part(box{b.Container, t}) })
}

func (b box) verb(args ...string) harness.Result {
	b.t.Helper()
	return b.Hermes(b.t, append([]string{"sandbox"}, args...)...)
}

func (b box) run(line string, flags ...string) harness.Result {
	b.t.Helper()
	return b.verb(append(append([]string{"exec"}, flags...), "--", line)...)
}

// begin starts a command, and returns it with the pid of its caller once it has printed "started".
func (b box) begin(line string) (*harness.Process, string) {
	b.t.Helper()
	p := b.Spawn(b.t, "sh", "-c", `echo $$; exec hermes sandbox exec -- "$0"`, line)
	p.Expect("started")
	pid, _, _ := strings.Cut(p.Output(), "\n")
	return p, pid
}

func (b box) id() string {
	b.t.Helper()
	list := b.Sandboxes(b.t)
	if len(list) != 1 {
		b.t.Fatalf("want one sandbox, have %+v", list)
	}
	return list[0].ID
}

func (b box) gatewayPID() int { return b.Service(b.t, "gateway-default").PID }

const workspace = "sandboxes/docker/default/workspace/"

// pidsOf is a shell expression for the processes whose command line starts with text.
func pidsOf(text string) string {
	return fmt.Sprintf(`$(grep -laP '^%s' /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3)`, strings.ReplaceAll(text, " ", `\x00`))
}

func (b box) awaitNoSleepers() {
	b.t.Helper()
	b.run(`while [ -n "`+pidsOf("sleep 1000")+`" ]; do sleep 0.05; done`, "--timeout", "60").OK()
}
