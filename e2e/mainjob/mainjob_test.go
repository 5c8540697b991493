//go:build e2e

// Package mainjob follows an operator through the product's main job, on the built image.
package mainjob

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

func TestMainJob(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]struct {
		data  func(testing.TB) *harness.Data
		flags []string
	}{
		"bind mount":   {data: harness.BindData},
		"named volume": {data: harness.VolumeData},
		"isolated":     {harness.BindData, harness.Isolated()},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "bind mount" { // The isolated one has that too.
				harness.Slow(t)
			}
			t.Parallel()
			c := harness.Start(t, harness.Options{Docker: true, Healthcheck: true, ViaCLI: true, Data: setup.data(t), Flags: append(setup.flags, "--health-interval", "2s")})
			harness.Eventually(t, "the container is healthy", func() bool { return c.Inspect(t, "{{.State.Health.Status}}") == "healthy" })
			o := operator{t: t, c: c}
			o.createAndStart()
			sandbox := o.work()
			o.surviveRestarts(sandbox)
			o.recoverFromRemoval(sandbox)
			o.delete()
		})
	}
}

type operator struct {
	t *testing.T
	c *harness.Container
}

func (o operator) coder(args ...string) harness.Result {
	o.t.Helper()
	return o.c.Hermes(o.t, append([]string{"-p", "coder"}, args...)...)
}

func (o operator) exec(line string) harness.Result {
	o.t.Helper()
	return o.coder("sandbox", "exec", "--", line)
}

func (o operator) createAndStart() {
	t, c := o.t, o.c
	o.coder("gateway", "start").Exits(1).Says("hermes profile create coder")
	for _, name := range []string{"coder", "idle"} {
		c.Hermes(t, "profile", "create", name).OK()
		c.Hermes(t, "-p", name, "gateway", "status").Exits(3)
		c.Hermes(t, "-p", name, "gateway", "start").OK()
	}
	c.Hermes(t, "gateway", "stop", "-p", "idle").OK()
	o.coder("gateway", "status").Exits(0).Says("Manager: hermes-supervisor (container supervisor)", "running")
	c.Hermes(t, "status").Exits(0).Says("gateway-coder    running", "gateway-default  running", "gateway-idle     stopped")
	c.Exec(t, "stat", "-c", "%u:%g", fmt.Sprint("/proc/", c.Service(t, "gateway-coder").PID), "/opt/data/profiles/coder/config.yaml").Prints("10000:10000\n10000:10000")
}

// work runs the first commands, and returns the id of their sandbox.
func (o operator) work() string {
	t, c := o.t, o.c
	follower := c.Spawn(t, "hermes", "-p", "coder", "logs", "-f")
	o.exec("mkdir -p app && cd app && export A=1 && echo hi > f").OK()
	o.exec("pwd; echo $A; cat f").Prints("/workspace/app\n1\nhi")
	follower.Expect("pwd; echo $A; cat f")
	c.WaitLog(t, "pwd; echo $A; cat f")
	if got := c.Data.Read(t, "profiles/coder/sandboxes/docker/default/workspace/app/f"); got != "hi\n" {
		t.Errorf("the volume has %q in the workspace's file", got)
	}
	return o.onlySandbox()
}

func (o operator) onlySandbox() string {
	o.t.Helper()
	sandboxes := o.c.Sandboxes(o.t)
	if len(sandboxes) != 1 || sandboxes[0].Profile != "coder" || sandboxes[0].Task != "default" {
		o.t.Fatalf("the sandboxes are %+v, want one for coder", sandboxes)
	}
	return sandboxes[0].ID
}

func (o operator) surviveRestarts(sandbox string) {
	t, c := o.t, o.c
	for _, upset := range []struct {
		what  string
		cause func()
	}{
		{"gateway restart", func() { o.coder("gateway", "restart").OK() }},
		{"kill -9 of the gateway", func() {
			killed := c.Service(t, "gateway-coder").PID
			c.Sh(t, fmt.Sprint("kill -9 ", killed)).OK()
			c.WaitService(t, "gateway-coder", func(s control.Service) bool { return s.Restarts == 1 && s.LastExit.Signal == "KILL" })
		}},
		{"docker restart", func() { c.Restart(t) }},
		{"docker kill", func() { c.Kill(t); c.Start(t) }},
	} {
		upset.cause()
		c.WaitState(t, "gateway-coder", "running")
		c.Hermes(t, "-p", "idle", "gateway", "status").Exits(3)
		o.exec("pwd; echo $A; cat f").Prints("/workspace/app\n1\nhi")
		if o.onlySandbox() != sandbox {
			t.Errorf("the sandbox was replaced after %s", upset.what)
		}
	}
	boots := c.Data.Read(t, "logs/container-boot.log")
	for _, line := range []string{"profile=coder prior_state=running action=started", "profile=idle prior_state=stopped action=registered"} {
		if strings.Count(boots, line) != 2 {
			t.Errorf("the boot log should have %q twice:\n%s", line, boots)
		}
	}
}

func (o operator) recoverFromRemoval(sandbox string) {
	harness.Docker(o.t, "rm", "-f", sandbox).OK()
	result := o.exec("cat /workspace/app/f")
	if result.Prints("hi"); result.Stderr == "" || o.onlySandbox() == sandbox {
		o.t.Errorf("there is no new sandbox, or no notice of it: %s", result)
	}
}

func (o operator) delete() {
	t, c := o.t, o.c
	c.Hermes(t, "profile", "delete", "coder").OK()
	if left := c.Sandboxes(t); len(left) > 0 || c.Data.Exists("profiles/coder") || strings.Contains(c.Hermes(t, "status").OK(), "coder") {
		t.Errorf("the profile, its service or its sandboxes are left: %+v", left)
	}
	if code := c.Stop(t); code != 0 {
		t.Errorf("docker stop gave exit code %d", code)
	}
}

func TestWithoutTheDockerSocketACommandFailsWithTheFix(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.WaitState(t, "gateway-default", "running")
	c.Hermes(t, "sandbox", "exec", "--", "touch /opt/data/ran").Exits(125).Says("-v /var/run/docker.sock:/var/run/docker.sock")
	harness.Eventually(t, "status says why", func() bool { return strings.Contains(c.Hermes(t, "gateway", "status").OK(), "degraded") })
	if c.Hermes(t, "health").OK(); c.Data.Exists("ran") {
		t.Error("the command ran outside a sandbox")
	}
}
