//go:build e2e

package agent

import (
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestTheAgentWorksUnderIsolation(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	c := example.start(t, harness.Options{Docker: true, Flags: harness.Isolated(), Files: map[string]string{
		"/etc/hermes/supervisor.d/60-isolation.yaml": "isolation: {env: [TERMINAL_DOCKER_IMAGE]}",
	}})
	agent(t, c, "profile", "create", "coder").OK()
	c.Data.Write(t, "profiles/coder/config.yaml", "terminal:\n  backend: docker\n")
	agent(t, c, "-p", "coder", "gateway", "start").OK()
	c.WaitLog(t, "gateway of coder is up as 10000")
	chat(t, c, "write:/workspace/f:one two", "patch:/workspace/f:two:2", "run:cat /workspace/f").Says("run exits 0: one 2")
	agent(t, c, "-p", "coder", "gateway", "stop").OK()
}
