//go:build e2e

// Package audit_test uses each front of the image, and reads what `hermes audit` then says.
package audit_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client/transport"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/interop/mcptest"
	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/testutil/check"
)

const (
	key   = "a-key-for-the-tests"
	token = "ghp_NotForTheRecord"
)

func records(t *testing.T, c *harness.Container, flags ...string) (all []audit.Record) {
	t.Helper()
	for line := range strings.Lines(c.Hermes(t, append([]string{"audit", "--json"}, flags...)...).OK()) {
		var r audit.Record
		check.Must(t, json.Unmarshal([]byte(line), &r))
		all = append(all, r)
	}
	return all
}

func only(t *testing.T, c *harness.Container, flags ...string) audit.Record {
	t.Helper()
	all := records(t, c, flags...)
	if len(all) != 1 {
		t.Fatalf("audit %q: want one record, got %+v", flags, all)
	}
	return all[0]
}

func TestEveryFrontIsOnRecord(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Docker: true, Network: true, Env: []string{"API_SERVER_ENABLED=true", "API_SERVER_HOST=0.0.0.0", "API_SERVER_KEY=" + key}})
	c.WaitState(t, "gateway-default", "running")
	api := apitest.New(t, "tcp", c.IP(t)+":8642").With("Authorization", "Bearer "+key)

	t.Run("a command, by the CLI", func(t *testing.T) {
		c.ExecInput(t, strings.NewReader("12345"), "hermes", "sandbox", "exec", "-i", "--", "cat; cd /tmp; echo by-cli; (exit 3)").Exits(3)
		r := only(t, c, "--grep", "by-cli")
		check.Equal(t, fmt.Sprintln(r.Kind, r.Task, r.Via, r.Cwd, *r.ExitCode, *r.StdinBytes, r.DurationMS != nil), "command default cli /workspace 3 5 true\n")
		check.Equal(t, only(t, c, "--kind", "sandbox").Action, "created")
	})
	t.Run("the other fronts", func(t *testing.T) {
		api.Sh(t, "echo by-api")
		c.Exec(t, "/opt/hermes/libexec/docker", "exec", standin.Target{Profile: "default", Task: "default"}.ID(), "echo", "by-docker").Prints("by-docker")
		mcp := mcptest.Connect(t, transport.NewStdio("docker", nil, "exec", "-i", c.Name, "hermes", "mcp"), "2025-06-18")
		mcp.OK(t, "terminal", `{"command": "echo by-mcp"}`)
		for _, via := range []audit.Via{audit.ViaAPI, audit.ViaDocker, audit.ViaMCP} {
			check.Equal(t, only(t, c, "--grep", "by-"+string(via)).Via, via)
		}
		mcp.OK(t, "write_file", `{"path": "/workspace/a.txt", "content": "one"}`)
		mcp.OK(t, "patch", `{"path": "/workspace/a.txt", "old_string": "one", "new_string": "two"}`)
		mcp.OK(t, "read_file", `{"path": "/workspace/a.txt"}`)
		api.Do(t.Context(), "DELETE /v1/files?path=/workspace/a.txt", "").Is(t, http.StatusNoContent)
		var done []string
		for _, r := range records(t, c, "--grep", `a\.txt`) {
			done = append(done, fmt.Sprint(r.Kind, " ", r.Via))
		}
		check.Equal(t, strings.Join(done, ", "), "file_write mcp, file_write mcp, file_delete api")
	})
	t.Run("a job's start and end, followed", func(t *testing.T) {
		follower := c.Spawn(t, "hermes", "audit", "-f", "--kind", "job_started,job_ended")
		id := c.Hermes(t, "sandbox", "exec", "--background", "--", "exit 4").OK()
		follower.Expect("job " + id + ", exited, exit 4")
		check.Equal(t, only(t, c, "--kind", "job_started").Job, id)
	})
	t.Run("secrets, controls and length", func(t *testing.T) {
		c.Data.Write(t, ".env", "GITHUB_TOKEN="+token+"\n")
		api.Sh(t, ": masked "+token+" "+key+" '\x1b[2J\nsecond line'")
		c.Hermes(t, "audit", "--grep", "masked").Says(`masked *** *** '\x1b[2J\nsecond line'`)
		c.Sh(t, "grep -r -e "+token+" -e "+key+" /opt/data/logs/audit").Exits(1)
		api.Sh(t, ": long "+strings.Repeat("x", 100<<10))
		r := only(t, c, "--grep", "^: long")
		check.Equal(t, fmt.Sprint(len(r.Command), r.Truncated), "65536 true")
	})
	t.Run("a command is there before it ends, and after its server is killed", func(t *testing.T) {
		running := api.Start(t.Context(), "touch /workspace/began; sleep 4242")
		harness.Eventually(t, "the command", func() bool { return c.Data.Exists("sandboxes/docker/default/workspace/began") })
		c.Hermes(t, "service", "signal", "gateway-default", "KILL").OK()
		<-running
		check.Equal(t, only(t, c, "--grep", "4242").Pending, true)
	})
	t.Run("wrong flags", func(t *testing.T) {
		c.Hermes(t, "audit", "--kind", "conect").Exits(2).Says("--kind", "connect")
		c.Hermes(t, "audit", "--since", "soon").Exits(2).Says("--since", "10m")
		c.Hermes(t, "-p", "nobody", "audit").Exits(1).Says("nobody")
		check.Equal(t, len(records(t, c, "--until", "1d"))+len(records(t, c, "--task", "other"))+len(records(t, c, "--denied")), 0)
	})
	t.Run("it follows the profile", func(t *testing.T) {
		c.Hermes(t, "profile", "create", "coder").OK()
		c.Hermes(t, "-p", "coder", "sandbox", "exec", "--", "echo as-coder").OK()
		c.Hermes(t, "profile", "rename", "coder", "writer").OK()
		only(t, c, "-p", "writer", "--grep", "as-coder")
		c.Hermes(t, "profile", "delete", "writer", "--yes").OK()
		c.Sh(t, "ls /opt/data/logs/audit").Prints("default")
		c.Hermes(t, "profile", "restore", "writer").OK()
		only(t, c, "-p", "writer", "--grep", "as-coder")
	})
	t.Run("no days is off", func(t *testing.T) {
		c.Hermes(t, "config", "set", "terminal.audit_days", "0").OK()
		c.Hermes(t, "sandbox", "exec", "--", "echo unseen").OK()
		c.Hermes(t, "audit", "--grep", "unseen").Says("terminal.audit_days is 0").Prints("")
	})
}

func TestWithNoSupervisorEachProcessWritesItsOwn(t *testing.T) {
	t.Parallel()
	c := harness.Create(t, harness.Options{Flags: []string{"--entrypoint", "sleep"}, Command: []string{"infinity"}, Env: localBackend()})
	harness.Docker(t, "start", c.Name).OK()
	c.Sh(t, "chown hermes /opt/data; hermes sandbox exec -- true; for i in $(seq 10); do hermes sandbox exec -- echo n$i & done; wait").OK()
	all := records(t, c, "--grep", "^echo n")
	check.Equal(t, len(all), 10)
	check.Equal(t, slices.ContainsFunc(all, func(r audit.Record) bool { return r.Pending || r.Via != audit.ViaCLI }), false)

	id := c.Hermes(t, "sandbox", "exec", "--background", "--", "until [ -e /tmp/go ]; do sleep 0.1; done; exit 4").OK()
	c.Sh(t, "touch /tmp/go").OK()
	harness.Eventually(t, "the job's end", func() bool { return strings.Contains(c.Hermes(t, "sandbox", "jobs").OK(), "exited") })
	c.Hermes(t, "sandbox", "jobs").OK()
	ended := only(t, c, "--kind", "job_ended")
	check.Equal(t, fmt.Sprint(ended.Job, " ", *ended.ExitCode), id+" 4")
}

func localBackend() []string {
	return []string{"TERMINAL_BACKEND=local", "HERMES_ALLOW_LOCAL_BACKEND=1"}
}

func TestAFullDiskStopsNoCommandAndTheLossIsShown(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Env: localBackend(), Flags: []string{"--tmpfs", "/opt/data/logs/audit:size=256k,uid=10000,mode=700"}})
	c.WaitState(t, "gateway-default", "running")
	c.Hermes(t, "sandbox", "exec", "--", "echo before").OK()
	c.Sh(t, "cat /dev/zero >/opt/data/logs/audit/filler").Says("No space left")
	for range 2 {
		c.Hermes(t, "sandbox", "exec", "--", "echo ran # "+strings.Repeat("x", 8<<10)).Prints("ran")
	}
	const shown = "4 of the audit record's lines were lost"
	c.Hermes(t, "audit").Exits(0).Says("echo before", shown)
	c.Hermes(t, "metrics").Says(`hermes_audit_lost_lines_total{profile="default"} 4`)
	c.WaitLog(t, "audit records are being lost")

	c.Hermes(t, "gateway", "restart").OK()
	c.Sh(t, "rm /opt/data/logs/audit/filler").OK()
	c.Hermes(t, "sandbox", "exec", "--", "echo after").OK()
	c.Hermes(t, "audit", "--kind", "command").Says("echo before", "echo after", shown)
}
