//go:build e2e

package doctor

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/testutil/check"
)

const finish = `services:
  busy: {command: "while :; do :; done", enabled: false}
  slow: {command: "exec sleep infinity", enabled: false, ready: {exec: "test -e /tmp/ready"}}
`

func TestTheCommandLineOnAndOffATerminal(t *testing.T) {
	t.Parallel()
	c := start(t, harness.Options{Config: finish})
	c.Hermes(t, "profile", "create", "coder").OK()
	row := func(t *testing.T, name string) []string {
		for line := range strings.Lines(c.Hermes(t, "status").OK()) {
			if cells := strings.Fields(line); len(cells) > 0 && cells[0] == name {
				return cells
			}
		}
		t.Fatalf("status has no row for %s", name)
		return nil
	}

	t.Run("status shows CPU, memory and a degraded gateway", func(t *testing.T) {
		same(t, "the header", strings.Join(row(t, "SERVICE"), " "), "SERVICE STATE WANTED PID FOR RESTARTS CPU MEMORY REASON")
		same(t, "a metrics service without its variable", c.Service(t, "metrics").Name, "")
		harness.Eventually(t, "it is degraded", func() bool { return row(t, "gateway-default")[1] == "degraded" })
		c.Hermes(t, "status").Says("cannot reach Docker")
		c.Hermes(t, "service", "start", "--no-wait", "busy").OK()
		harness.Eventually(t, "busy uses CPU", func() bool { cpu := row(t, "busy")[6]; return cpu != "0%" && strings.HasSuffix(cpu, "%") })
		c.Hermes(t, "service", "stop", "busy").OK()

		type service struct {
			Name, State, Degraded string
			CPU                   float64 `json:"cpu_seconds"`
			Memory                int     `json:"memory_bytes"`
		}
		all := harness.JSON[struct{ Services []service }](c.Hermes(t, "status", "--json")).Services
		same(t, "a stopped service", all[0], service{Name: "busy", State: "stopped"})
		gateway := all[3]
		check.Contains(t, gateway.Name+" "+gateway.State+" "+gateway.Degraded, "gateway-default running cannot reach Docker")
		same(t, "it is measured", gateway.CPU > 0 && gateway.Memory > 1<<20, true)
	})
	t.Run("colour", func(t *testing.T) {
		for _, verb := range []string{"status", "doctor"} {
			coloured := func(r harness.Result) bool { return strings.Contains(r.Stdout, "\x1b[3") }
			same(t, verb+" on a terminal", coloured(c.Terminal(t, "hermes", verb).Wait()), true)
			same(t, verb+" with NO_COLOR", coloured(c.Terminal(t, "env", "NO_COLOR=1", "hermes", verb).Wait()), false)
			same(t, verb+" in a pipe", coloured(c.Hermes(t, verb)), false)
		}
	})
	t.Run("progress", func(t *testing.T) {
		piped := c.Spawn(t, "hermes", "service", "start", "slow")
		c.WaitState(t, "slow", "starting")
		watched := c.Terminal(t, "hermes", "service", "start", "slow")
		watched.Expect("Waiting for slow to start (")
		c.Sh(t, "touch /tmp/ready").OK()
		watched.Expect("\r\x1b[Kslow is ")
		watched.Wait().Exits(0)
		same(t, "stderr off a terminal", piped.Wait().Exits(0).Stderr, "")
	})
	t.Run("completions", func(t *testing.T) {
		for typed, want := range map[string]string{
			`-p ""`:                   "default coder :4",
			`profile delete ""`:       "default coder :4",
			`service restart busy ""`: "dashboard gateway-coder gateway-default slow :4",
			`status ""`:               ":4",
			`profile import ""`:       ":0",
		} {
			same(t, typed, strings.Join(strings.Fields(c.Sh(t, "hermes __completeNoDesc "+typed).OK()), " "), want)
		}
		c.Sh(t, "hermes completion bash | bash -n && hermes completion bash").Exits(0).Says("__start_hermes")
	})
}
