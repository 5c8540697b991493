//go:build e2e

// Package api_test drives the built-in gateway in the image: as a service, over HTTP and over MCP.
package api_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

const key = "a-key-for-the-tests"

// gateway is a container whose default profile serves the API over TCP.
type gateway struct {
	*harness.Container
	// api and keyless use TCP, with and without the key; socket uses the unix socket.
	api, keyless, socket apitest.Client
}

func start(t *testing.T, o harness.Options) gateway {
	t.Parallel()
	runDir, err := os.MkdirTemp("", "run") // The path of t.TempDir is too long for a socket.
	check.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(runDir) })
	check.Must(t, os.Chmod(runDir, 0o755))
	o.Flags, o.Network = append(o.Flags, "-v", runDir+":"+paths.UsualRunDir), true
	o.Env = append(o.Env, "API_SERVER_ENABLED=true", "API_SERVER_HOST=0.0.0.0", "API_SERVER_KEY="+key)
	g := gateway{Container: harness.Start(t, o), socket: apitest.New(t, "unix", paths.RunDir(runDir).GatewaySocket("default"))}
	g.WaitState(t, "gateway-default", "running")
	g.keyless = apitest.New(t, "tcp", g.IP(t)+":8642")
	g.api = g.keyless.With("Authorization", "Bearer "+key)
	return g
}

func (g gateway) stats(t *testing.T) httpapi.Stats {
	return apitest.Get[httpapi.Stats](t, g.socket, "/v1/stats")
}

func (g gateway) signal(t *testing.T, signal string) {
	g.Hermes(t, "service", "signal", "gateway-default", signal).OK()
}

func (g gateway) awaitSuccessor(t *testing.T, pid int) {
	g.WaitService(t, "gateway-default", func(s control.Service) bool { return s.State == "running" && s.PID != pid })
}

// sleepers counts the processes in the sandbox that run `sleep seconds`.
func (g gateway) sleepers(t *testing.T, seconds int) string {
	return g.socket.Sh(t, fmt.Sprintf(`cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o 'slee[p] %d ' | wc -l`, seconds))
}

func (g gateway) awaitSleepers(t *testing.T, seconds int, count string) {
	t.Helper()
	check.Eventually(t, fmt.Sprintf("%s of sleep %d", count, seconds), func() bool { return g.sleepers(t, seconds) == count })
}

func stateOf(t *testing.T, c *harness.Container, folder string) (state profiles.State) {
	check.Must(t, json.Unmarshal([]byte(c.Data.Read(t, folder+"gateway_state.json")), &state))
	return state
}

func TestWithoutDockerTheGatewayIsDegradedAndHealthy(t *testing.T) {
	g := start(t, harness.Options{})
	check.Eventually(t, "degraded", func() bool { return stateOf(t, g.Container, "").Gateway == "degraded" })
	health := apitest.Get[httpapi.Health](t, g.keyless, "/health")
	check.Equal(t, health.Status, "degraded")
	check.Contains(t, health.Reason, "-v /var/run/docker.sock")
	(<-g.api.Start(t.Context(), "touch /opt/data/ran")).Refuses(t, 503, sandbox.CodeNoEngine, "docker.sock")
	check.Equal(t, g.Data.Exists("ran"), false)
	g.Hermes(t, "health").OK()
}

func TestAGatewayThatHangsIsRestarted(t *testing.T) {
	g := start(t, harness.Options{Config: "gateway: {health: {interval: 500ms, timeout: 3s, failures: 2}, stop: {timeout: 1s}}"})
	pid := g.Service(t, "gateway-default").PID
	g.Sh(t, fmt.Sprint("kill -STOP ", pid)).OK()
	g.awaitSuccessor(t, pid)
	g.keyless.Do(t.Context(), "GET /health", "").Is(t, 200)
}

func TestAnUnusableConfigurationFailsTheStartWithItsReason(t *testing.T) {
	g := start(t, harness.Options{})
	g.Hermes(t, "profile", "create", "coder").OK()
	for env, reason := range map[string]string{
		"API_SERVER_ENABLED=true\nAPI_SERVER_KEY=short":       "shorter than 8",
		"API_SERVER_ENABLED=true":                             "no API_SERVER_KEY",
		"API_SERVER_ENABLED=true\nAPI_SERVER_KEY=long-enough": `profile "default" has port 8642`,
		"TERMINAL_TIMEOUT=soon":                               "TERMINAL_TIMEOUT",
		`TERMINAL_DOCKER_EXTRA_ARGS=["--no-such-flag"]`:       "TERMINAL_DOCKER_EXTRA_ARGS in /opt/data/profiles/coder/.env): the flag … is not supported",
	} {
		g.Data.Write(t, "profiles/coder/.env", env)
		g.Hermes(t, "-p", "coder", "gateway", "start").Exits(1).Says("78", reason)
		check.Equal(t, g.Service(t, "gateway-coder").State, "failed")
		check.Contains(t, stateOf(t, g.Container, "profiles/coder/").Reason, reason)
	}

	g.Data.Write(t, "profiles/coder/.env", "")
	g.Hermes(t, "-p", "coder", "gateway", "start").OK()
	g.Data.Write(t, "profiles/coder/.env", "API_SERVER_ENABLED=true\nAPI_SERVER_KEY=coders-own\nAPI_SERVER_HOST=0.0.0.0\nAPI_SERVER_PORT=8643")
	coder := apitest.New(t, "tcp", g.IP(t)+":8643").With("Authorization", "Bearer "+key)
	check.Eventually(t, "the edit to apply", func() bool { return coder.Do(t.Context(), "GET /v1/stats", "").Status == 401 })
	check.Equal(t, apitest.Get[httpapi.Stats](t, coder.With("Authorization", "Bearer coders-own"), "/v1/stats").Profile, "coder")
	if logs := g.Logs(t); strings.Contains(logs.Stdout+logs.Stderr, key) || strings.Contains(logs.Stdout+logs.Stderr, "coders-own") ||
		strings.Contains(logs.Stdout+logs.Stderr, "no-such-flag") {
		t.Errorf("a value from .env is in the log:\n%s", logs)
	}
}

func TestGatewayRunNeverMakesASecondGateway(t *testing.T) {
	g := start(t, harness.Options{})
	pid := g.stats(t).PID
	g.Hermes(t, "gateway", "run", "--replace").Exits(0).Says("already running")
	g.Hermes(t, "gateway", "run", "--no-supervise").Exits(0).Says("already running")
	g.ExecWith(t, []string{"-e", "HERMES_SUPERVISED_CHILD=1"}, "hermes", "gateway", "run").Exits(1).Says(fmt.Sprint("pid ", pid), "--replace")
	g.ExecWith(t, []string{"-e", "HERMES_DOCKER_EXEC_AS_ROOT=1"}, "hermes", "gateway", "run").Exits(78).Says("HERMES_ALLOW_ROOT_GATEWAY=1")
	check.Equal(t, g.stats(t).PID, pid)
	check.Equal(t, stateOf(t, g.Container, "").PID, pid)

	g.Hermes(t, "profile", "create", "coder").OK()
	g.Hermes(t, "-p", "coder", "gateway", "run").Exits(0).Says("was started")
	check.Equal(t, g.Service(t, "gateway-coder").State, "running")
}

func TestAnUnsupervisedGatewayIsNotReplacedByGatewayRun(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Command: []string{"gateway", "run", "--no-supervise"}})
	c.WaitLog(t, "gateway is serving")
	c.Hermes(t, "gateway", "run").Exits(0).Says("already running")
	check.Equal(t, c.Stop(t), 0)
	check.Equal(t, stateOf(t, c, "").Gateway, "stopped")
}

func TestWithNoSupervisorItRunsInTheForeground(t *testing.T) {
	t.Parallel()
	script := `hermes gateway run 2>/tmp/first & first=$!
		until grep -qs serving /tmp/first; do sleep 0.05; done
		hermes gateway run --replace 2>/tmp/second &
		wait $first; echo "first: $?"
		until grep -qs serving /tmp/second; do sleep 0.05; done; cat /tmp/second`
	harness.Run(t, harness.Options{NoData: true, Flags: []string{"--entrypoint", "sh", "--user", "10000"}, Command: []string{"-c", script}}).
		Exits(0).Says("first: 0", paths.FallbackRunDir)
}

func TestCommandsAcrossAStopAndACrash(t *testing.T) {
	g := start(t, harness.Options{Docker: true, Config: "gateway: {stop: {timeout: 12s}}"})
	job := g.api.Exec(t, httpapi.ExecRequest{Command: "sleep 1001", Background: true}).Job.ID
	g.api.Sh(t, "mkdir app; cd app; export A=kept")
	container := apitest.Get[sandbox.Status](t, g.api, "/v1/sandbox").ContainerID

	pid, long := g.stats(t).PID, g.api.Start(t.Context(), "sleep 1002")
	g.awaitSleepers(t, 1002, "1")
	finishing := g.api.Start(t.Context(), "sleep 6; echo finished")
	g.awaitSleepers(t, 6, "1")
	g.signal(t, "TERM")
	check.Contains(t, (<-finishing).Is(t, 200), "finished")
	g.WaitLog(t, "timeout=9s")
	(<-long).Refuses(t, 500, sandbox.CodeLost, "gateway stopped")
	g.awaitSuccessor(t, pid)
	check.Equal(t, g.Service(t, "gateway-default").LastExit.Code, 0)
	g.awaitSleepers(t, 1002, "0")

	pid, typed := g.stats(t).PID, g.Spawn(t, "hermes", "sandbox", "exec", "--", "echo x >> runs; echo started; sleep 1003")
	typed.Expect("started")
	const once = "echo x >> keyed; sleep 1004"
	g.api.With("Idempotency-Key", "k").Start(t.Context(), once)
	g.awaitSleepers(t, 1004, "1")
	g.signal(t, "KILL")
	typed.Wait().Exits(125).Says("not run again")
	g.awaitSuccessor(t, pid)
	g.awaitSleepers(t, 1003, "0")
	(<-g.api.With("Idempotency-Key", "k").Start(t.Context(), once)).Refuses(t, 500, sandbox.CodeLost, "not run again")
	check.Equal(t, g.api.Sh(t, "cat keyed"), "x")

	check.Equal(t, g.api.Sh(t, "echo $PWD $A; cat runs"), "/workspace/app kept\nx")
	check.Equal(t, apitest.Get[sandbox.Status](t, g.api, "/v1/sandbox").ContainerID, container)
	check.Equal(t, apitest.Get[sandbox.Job](t, g.api, "/v1/jobs/"+job).State, sandbox.JobRunning)
	g.api.Do(t.Context(), "DELETE /v1/jobs/"+job, "").Is(t, 200)
	g.WaitLog(t, "exit_code=137 job="+job)
}
