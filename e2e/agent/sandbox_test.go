//go:build e2e

package agent

import (
	"os"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/control"
)

const (
	standInDocker = "/opt/hermes/libexec/docker"
	workspace     = "profiles/coder/sandboxes/docker/default/workspace/"
)

// withCoder starts the agent with the engine's socket, and a profile coder that uses the docker backend.
func (r route) withCoder(t *testing.T, settings string) *harness.Container {
	t.Helper()
	o := harness.Options{Docker: true, Env: []string{"HERMES_DASHBOARD=1", "HERMES_DASHBOARD_HOST=0.0.0.0"}}
	if r == overlay {
		o.Env = append(o.Env, "HERMES_DOCKER_BINARY="+standInDocker)
	}
	c := r.start(t, o)
	agent(t, c, "profile", "create", "coder").OK()
	c.Data.Write(t, "profiles/coder/config.yaml", "terminal:\n  backend: docker\n"+settings)
	c.WaitState(t, "gateway-coder", "stopped")
	return c
}

func chat(t *testing.T, c *harness.Container, calls ...string) harness.Result {
	t.Helper()
	return agent(t, c, append([]string{"-p", "coder", "chat"}, calls...)...)
}

// docker calls the stand-in as the agent does.
func docker(t *testing.T, c *harness.Container, args ...string) harness.Result {
	t.Helper()
	return c.ExecWith(t, []string{"-u", "hermes"}, append([]string{standInDocker}, args...)...)
}

func onlySandbox(t *testing.T, c *harness.Container) harness.Sandbox {
	t.Helper()
	all := c.Sandboxes(t)
	if len(all) != 1 {
		t.Fatalf("want one sandbox, got %+v", all)
	}
	return all[0]
}

func TestTheAgentsToolsUseOurSandbox(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, r route) {
		c := r.withCoder(t, "")
		c.Data.Write(t, "profiles/coder/skills/greet/SKILL.md", "a skill")
		chat(t, c, "write:/workspace/f:one two", "run:cat /root/.hermes/skills/greet/SKILL.md; echo $SESSION >&2; exit 3").
			Prints("write exits 0: \nrun exits 3: a skill1")
		first := onlySandbox(t, c)
		c.Exec(t, "hermesctl", "-p", "coder", "sandbox", "exec", "--", "cat f").Prints("one two")

		// The notice of the recovery must not be read as a part of the file.
		id := standin.Target{Profile: "coder", Task: "default"}.ID()
		harness.Docker(t, "rm", "-f", first.ID).OK()
		c.Sh(t, standInDocker+" exec "+id+" bash -c 'cat /workspace/f' 2>&1").Prints("one two")
		chat(t, c, "patch:/workspace/f:two:2").Prints("patch exits 0:")
		if got := c.Data.Read(t, workspace+"f"); got != "one 2" {
			t.Errorf("the file on the volume holds %q", got)
		}

		second := onlySandbox(t, c)
		docker(t, c, "stop", "-t", "10", id).OK()
		docker(t, c, "rm", "-f", id).OK()
		if now := onlySandbox(t, c); now.ID != second.ID || now.State != "running" {
			t.Errorf("stop and rm affected a persistent sandbox: %+v", now)
		}
		harness.Docker(t, "stop", second.ID).OK()
		chat(t, c, "run:cat f").Prints("run exits 0: one 2")
		if now := onlySandbox(t, c); now.ID != second.ID {
			t.Error("the agent reaped our sandbox")
		}
		if r == example {
			c.Exec(t, "hermesctl", "logs", "--service", "sandbox:coder", "-n", "all").Says("the sandbox was removed, so a new one was made")
		} else {
			// With no sandbox server, nothing could hold such a sandbox from one command to the next.
			c.Data.Write(t, "profiles/coder/config.yaml", "terminal: {backend: docker, docker_persist_across_processes: false}")
			docker(t, c, "run", "-d", "--label", "hermes-profile=coder", c.SandboxImage, "sleep", "infinity").
				Exits(125).Says("no sandbox server", "docker_persist_across_processes true")
		}
	})
}

func TestCallsOfTheStandIn(t *testing.T) {
	t.Parallel()
	c := example.withCoder(t, "  timeout: 1\n  docker_network: false\n")
	id := standin.Target{Profile: "coder", Task: "default"}.ID()
	filters := []string{"ps", "-a", "--filter", "label=hermes-profile=coder", "--filter", "label=hermes-task-id=profile_coder", "--filter", "label=hermes-egress=off", "--format", `{{.ID}}\t{{.State}}`}
	docker(t, c, filters...).Prints("")
	chat(t, c).OK()

	t.Run("the calls of newer versions", func(t *testing.T) {
		docker(t, c, filters...).Prints(id + "\trunning")
		docker(t, c, "inspect", "--format", "{{.HostConfig.NetworkMode}}", id).Prints("none")
		docker(t, c, "run", "--rm", "--cpus", "0.5", "--memory", "64m", "--pids-limit", "32", "any", "sleep", "0").Prints("")
		c.Sh(t, "TOKEN=t0k "+standInDocker+" exec -e TOKEN "+id+" bash -c 'echo $TOKEN'").Prints("t0k")
		onlySandbox(t, c)
	})
	t.Run("doctor names a working folder that is not kept, and leaves the agent's dashboard alone", func(t *testing.T) {
		c.Exec(t, "hermesctl", "doctor").Exits(0).Says("terminal.cwd names no folder", "no API, dashboard or metrics port")
	})
	t.Run("no timeout and no shell state of ours", func(t *testing.T) {
		c.Hermes(t, "-p", "coder", "sandbox", "exec", "--", "cd /tmp; export MINE=1").OK()
		docker(t, c, "exec", id, "bash", "-c", "sleep 1.5; echo $PWD ${MINE:-unset}; cd /; export MINE=2").Prints("/workspace unset")
		c.Hermes(t, "-p", "coder", "sandbox", "exec", "--", "echo $PWD $MINE").Prints("/tmp 1")
	})
	t.Run("merged streams keep their order", func(t *testing.T) {
		script := "for n in $(seq 200); do echo o; echo e >&2; done"
		c.Sh(t, standInDocker+" exec "+id+" bash -c '"+script+"' 2>&1").Prints(strings.TrimSpace(strings.Repeat("o\ne\n", 200)))
		if apart := docker(t, c, "exec", id, "bash", "-c", "echo o; echo e >&2"); apart.Stdout != "o\n" || apart.Stderr != "e\n" {
			t.Errorf("separate streams were mixed: %v", apart)
		}
	})
	t.Run("killing the client ends the command", func(t *testing.T) {
		c.Sh(t, standInDocker+" exec "+id+" bash -c 'sleep 1000 & echo $! >pid; wait' >/dev/null 2>&1 & until [ -s /opt/data/"+workspace+"pid ]; do sleep 0.05; done; kill -9 $!").OK()
		harness.Eventually(t, "the command's child has ended", func() bool {
			return docker(t, c, "exec", id, "bash", "-c", "kill -0 $(cat pid)").Code == 1
		})
	})
	t.Run("an unknown call is one line, and nothing runs", func(t *testing.T) {
		for line, named := range map[string]string{
			"pull debian": "docker pull", "exec -t " + id + " touch ran": "-t", "exec other touch ran": "other",
			"run -d --privileged debian sleep infinity": "--privileged", "run -d debian touch ran": "sleep infinity",
			"ps --format {{.Names}}": "{{.Names}}", "--host tcp://x ps": "--host", "image rm debian": "image rm",
		} {
			if refusal := docker(t, c, strings.Fields(line)...).Exits(125).Says(named); refusal.Stdout != "" || strings.Count(refusal.Stderr, "\n") != 1 {
				t.Errorf("%s: %v", line, refusal)
			}
		}
		if onlySandbox(t, c); c.Data.Exists(workspace + "ran") {
			t.Error("a refused call ran")
		}
	})
	t.Run("a command that loses its sandbox is not run again", func(t *testing.T) {
		turn := c.Spawn(t, "hermes", "-p", "coder", "chat", "run:echo once >>count; sleep 1000")
		harness.Eventually(t, "the command runs", func() bool { return c.Data.Exists(workspace + "count") })
		harness.Docker(t, "rm", "-f", onlySandbox(t, c).ID).OK()
		turn.Wait().Says("run exits 125: docker (hermes-supervisor): ")
		if got := c.Data.Read(t, workspace+"count"); got != "once\n" {
			t.Errorf("it ran %q", got)
		}
	})
	t.Run("a task's extras hold for every caller", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/token.json", "skill-token")
		image := harness.Build(t, "FROM "+harness.DebianImage(t)+"\nENV OWN=image", nil)
		c.ExecWith(t, []string{"-e", "TASK=own", "-e", "TASK_IMAGE=" + image, "-e", "SKILL_FILE=token.json"}, "hermes", "-p", "coder", "chat", "run:touch /marker").Prints("run exits 0:")
		c.Hermes(t, "-p", "coder", "sandbox", "exec", "--task", "own", "--", "ls /marker; echo $OWN; cat ~/.hermes/token.json").Prints("/marker\nimage\nskill-token")
		c.Sh(t, "hermesctl profile export coder -o - | tar tz | grep -c coder/token.json").Exits(1)

		docker(t, c, "run", "-d", "--label", "hermes-profile=coder", "--label", "hermes-task-id=own", "-v", "/opt/data:/all", image, "sleep", "infinity").Exits(125).Says("docker_volumes")
		c.Hermes(t, "-p", "coder", "sandbox", "exec", "--task", "own", "--", "ls /marker").Prints("/marker")
		c.Hermes(t, "-p", "coder", "sandbox", "reset", "--task", "own", "--purge").OK()
		if c.Data.Exists("profiles/coder/sandboxes/extras/own.json") {
			t.Error("a purge kept the task's extras")
		}
	})
	t.Run("rm removes a sandbox that is not persisted", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/config.yaml", "terminal: {backend: docker, docker_persist_across_processes: false}")
		brief := docker(t, c, "run", "-d", "--label", "hermes-profile=coder", "--label", "hermes-task-id=brief", c.SandboxImage, "sleep", "infinity").OK()
		before := len(c.Sandboxes(t))
		docker(t, c, "rm", "-f", brief).OK()
		if after := len(c.Sandboxes(t)); after != before-1 {
			t.Errorf("%d sandboxes became %d", before, after)
		}
	})
}

func TestTheSandboxServerBesideAnAgent(t *testing.T) {
	t.Parallel()
	c := example.withCoder(t, "  lifetime_seconds: 1\n")
	exec := func(args ...string) harness.Result {
		return c.Hermes(t, append([]string{"-p", "coder", "sandbox", "exec"}, args...)...)
	}
	c.WaitState(t, "sandbox:default", "running")
	c.WaitState(t, "sandbox:coder", "stopped")
	c.Sh(t, "ls /run/service | grep -c sandbox").Exits(1)

	// It starts on first use, and ends when nothing needs it.
	exec("--", "true").OK()
	c.WaitService(t, "sandbox:coder", func(s control.Service) bool { return s.State == "stopped" && strings.Contains(s.Reason, "idle") })
	if c.Data.Exists("profiles/coder/gateway.lock") || c.Data.Exists("profiles/coder/gateway_state.json") {
		t.Error("the server took the agent's files")
	}

	// It starts with the gateway, and a caller waits through its crash.
	agent(t, c, "-p", "coder", "gateway", "start").OK()
	old := c.WaitState(t, "sandbox:coder", "running")
	job := exec("--background", "--", "until [ -e end ]; do sleep 0.05; done; exit 7").OK()
	waiting := c.Spawn(t, "hermes", "-p", "coder", "sandbox", "job", "wait", job)
	c.Hermes(t, "service", "signal", "sandbox:coder", "KILL").OK()
	c.WaitService(t, "sandbox:coder", func(s control.Service) bool { return s.PID != old.PID })
	exec("--", "touch end").OK()
	waiting.Wait().Exits(7)
	c.WaitLog(t, "touch end")
	c.Exec(t, "hermesctl", "metrics").Says(`hermes_commands_total{profile="coder",result="ok"} 1`)
	c.ExecWith(t, []string{"-u", "5000"}, "hermesctl", "-p", "coder", "sandbox", "exec", "--", "true").Exits(125).Says("uid 5000 may not use the sandbox server")

	// The agent renames a profile by moving its folder.
	waitGateway(t, c, "coder")
	c.Sh(t, "mv /opt/data/profiles/coder /opt/data/profiles/writer").OK()
	waitGateway(t, c, "writer")
	c.WaitState(t, "sandbox:writer", "running")

	// At shutdown it serves an agent that is still draining.
	c.Data.Write(t, "profiles/writer/drain", "")
	stopping := harness.Spawn(t, "docker", "stop", c.Name)
	c.WaitState(t, "gateway-writer", "stopping")
	c.Hermes(t, "-p", "writer", "sandbox", "status").OK()
	c.WaitState(t, "sandbox:writer", "running")
	harness.Must(t, os.Remove(c.Data.Path("profiles/writer/drain")))
	stopping.Wait().OK()
}
