//go:build e2e

package api_test

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestAReadEndsNoWorkAndAnEditSaysWhatItWillEnd(t *testing.T) {
	g := start(t, harness.Options{Docker: true})
	status := func() sandbox.Status { return apitest.Get[sandbox.Status](t, g.api, "/v1/sandbox") }
	startJob := func() string {
		return g.api.Exec(t, httpapi.ExecRequest{Command: "sleep 1001", Background: true}).Job.ID
	}
	first := g.api.Exec(t, httpapi.ExecRequest{Command: "echo kept > /installed"})
	check.Equal(t, strings.Contains(first.Notice, "container_disk"), false)
	job, container := startJob(), status().ContainerID
	read := func(state sandbox.JobState) {
		t.Helper()
		check.Equal(t, g.api.Do(t.Context(), "GET /v1/files?path=/installed", "").Is(t, 200), "kept\n")
		check.Equal(t, apitest.Get[sandbox.Job](t, g.api, "/v1/jobs/"+job).State, state)
		check.Equal(t, status().ContainerID, container)
	}

	g.api.Do(t.Context(), "GET /v1/files?path=.&task=tpyo", "").Refuses(t, 404, sandbox.CodeNotFound, "tpyo")
	g.Hermes(t, "sandbox", "cp", "--task", "tpyo", ":.", "-").Says("no task")
	check.Equal(t, len(g.Sandboxes(t)), 1)

	check.Equal(t, g.Hermes(t, "config", "set", "terminal.container_pids", "200").Exits(0).Stderr, "")
	g.Hermes(t, "config", "set", "terminal.docker_extra_args", "[--hostname, new]").Exits(0).Says("will replace", job, "sleep 1001")
	check.Equal(t, g.Hermes(t, "config", "unset", "terminal.docker_extra_args").Exits(0).Stderr, "")
	g.Sh(t, `echo '["--hostname", "new"]' | hermes secret set TERMINAL_DOCKER_EXTRA_ARGS`).Exits(0).Says("will replace", job)
	read(sandbox.JobRunning)
	g.Hermes(t, "gateway", "restart").OK()
	read(sandbox.JobRunning)
	harness.Docker(t, "pause", container).OK()
	read(sandbox.JobRunning)

	harness.Docker(t, "stop", container).OK()
	g.WaitLog(t, "exit_code=125 job="+job)
	check.Equal(t, status().State, "exited")
	read(sandbox.JobLost)

	replaced := g.api.Exec(t, httpapi.ExecRequest{Command: "cat /etc/hostname"})
	check.Equal(t, replaced.Stdout, "new\n")
	check.Contains(t, replaced.Notice, "replaced")

	job = startJob()
	g.Hermes(t, "config", "set", "terminal.docker_extra_args", "[--hostname, new]").OK()
	check.Equal(t, g.Hermes(t, "secret", "unset", "TERMINAL_DOCKER_EXTRA_ARGS").Exits(0).Stderr, "")
	g.Hermes(t, "config", "unset", "terminal.docker_extra_args").Exits(0).Says("will replace", job)
}

func TestAWritableFileInAnUnwritableFolderCanBeWritten(t *testing.T) {
	g := start(t, harness.Options{Docker: true})
	g.Hermes(t, "config", "set", "terminal.docker_run_as_host_user", "true").OK() // Root may write anywhere.
	g.api.Exec(t, httpapi.ExecRequest{Command: "mkdir closed && echo a longer text > closed/old && chmod 555 closed"})
	g.api.Do(t.Context(), "PUT /v1/files?path=closed/old", "new\n").Is(t, 200)
	g.api.Do(t.Context(), "PUT /v1/files?path=closed/other", "new\n").Refuses(t, 403, sandbox.CodePermission, "closed/other")
	check.Equal(t, g.api.Exec(t, httpapi.ExecRequest{Command: "cat closed/old; ls -A closed; chmod 755 closed"}).Stdout, "new\nold\n")
}
