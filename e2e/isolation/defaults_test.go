//go:build e2e

package isolation

import (
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
)

func TestDefaultsAndTheSharedPortBesideAnAgent(t *testing.T) {
	t.Parallel()
	const onDemand = "sandbox_server: on-demand\n"
	r := rig{harness.Start(t, withAgent(t, harness.Options{
		Docker: true, Network: true, Flags: harness.Isolated(), Env: []string{"HERMES_API_ADDR=8640"}, Config: onDemand + "terminal: {timeout: 111}",
	}))}
	r.addProfiles(t, "coder")
	r.WaitState(t, "hermes-api", "running")
	coder := r.gateway("coder")
	coder.can(t, "hermesctl config get terminal.timeout", "111", "default at")
	r.WriteConfig(t, agentConfig+onDemand+"terminal: {timeout: 222}")
	r.Hermes(t, "service", "reload").OK()
	coder.can(t, "hermesctl config get terminal.timeout", "222")
	coder.cannot(t, denied, "echo {} > /run/hermes/defaults/terminal.json")
	coder.cannot(t, "permission denied", "hermesctl -p default api-key create")

	port := apitest.New(t, "tcp", r.IP(t)+":8640")
	port.Do(t.Context(), "GET /p/coder/health", "").Is(t, 503) // Only a key starts the server.
	key := r.Hermes(t, "-p", "coder", "api-key", "create", "--quiet").OK()
	port.With("Authorization", "Bearer "+key).Do(t.Context(), "GET /p/coder/v1/tasks", "").Is(t, 200)
}

func TestDefaultsHoldWithoutASupervisor(t *testing.T) {
	t.Parallel()
	harness.Run(t, harness.Options{
		Config: "terminal: {docker_network: false}", Flags: []string{"--entrypoint", "/opt/hermes/libexec/hermesctl"},
		Command: []string{"config", "get", "terminal.docker_network"},
	}).Exits(0).Says("false", "50-test.yaml:1")
}
