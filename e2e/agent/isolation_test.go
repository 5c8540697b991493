//go:build e2e

package agent

import (
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestTheAgentWorksUnderIsolation(t *testing.T) {
	t.Parallel()
	c := example.start(t, harness.Options{Docker: true, Flags: harness.Isolated()})
	agent(t, c, "profile", "create", "coder").OK()
	c.Data.Write(t, "profiles/coder/config.yaml", "terminal:\n  backend: docker\n  docker_image: "+c.SandboxImage+"\n")
	agent(t, c, "-p", "coder", "gateway", "start").OK()
	c.WaitLog(t, "gateway of coder is up as 10000")
	chat(t, c, "write:/workspace/f:one two", "patch:/workspace/f:two:2", "run:cat /workspace/f").Says("run exits 0: one 2")
	agent(t, c, "-p", "coder", "gateway", "stop").OK()
}
