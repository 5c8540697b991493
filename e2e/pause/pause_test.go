//go:build e2e

// Package pause tests pausing, sleeping and usage on the real engine, with isolation on.
package pause

import (
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sandbox"
)

// The app runs its last argument as the agent of the profile.
const app = "#!/bin/bash\nexec bash -c \"${@: -1}\"\n"

const config = `
app: /usr/local/bin/agent
gateway:
  command: [sleep, infinity]
services:
  often: {type: oneshot, profile: coder, schedule: "@every 2s", command: "true"}
`

type rig struct{ *harness.Container }

func (r rig) ctl(t *testing.T, line string, more ...string) harness.Result {
	t.Helper()
	return r.Exec(t, slices.Concat([]string{"hermesctl"}, strings.Fields(line), more)...)
}

func (r rig) run(t *testing.T, task, script string) harness.Result {
	t.Helper()
	return r.ctl(t, "-p coder sandbox exec --task "+task+" --", script)
}

func (r rig) agent(t *testing.T, profile, script string) harness.Result {
	t.Helper()
	return r.Hermes(t, "-p", profile, "run", script)
}

func (r rig) state(t *testing.T, task string) string {
	t.Helper()
	for _, box := range r.Sandboxes(t) {
		if box.Task == task {
			return box.State
		}
	}
	return sandbox.StateAbsent
}

func (r rig) wantState(t *testing.T, task, want string) {
	t.Helper()
	if got := r.state(t, task); got != want {
		t.Fatalf("the sandbox of %s is %s, want %s", task, got, want)
	}
}

func TestPauseSleepAndUsage(t *testing.T) {
	t.Parallel()
	r := rig{harness.Start(t, harness.Options{
		Docker: true, Flags: harness.Isolated(), Config: config, Env: []string{"HERMES_API_ADDR=127.0.0.1:8640"},
		Files: map[string]string{"/usr/local/bin/agent": app},
	})}
	r.ctl(t, "profile create coder").OK()
	r.Data.Write(t, "profiles/coder/config.yaml", "terminal: {container_cpu: 0.5, container_memory: 256, container_pids: 99}\n")
	r.ctl(t, "-p coder gateway start").OK()
	r.run(t, "work", "echo package >/usr/local/installed; head -c 8000000 /dev/urandom >/workspace/big").OK()
	r.ctl(t, "-p coder sandbox exec --task work --background --", "while :; do :; done").OK()
	_ = t.Run("usage", r.usage) && t.Run("pause", r.pause) && t.Run("sleep", r.sleep) && t.Run("default", r.pauseDefault)
}

func (r rig) usage(t *testing.T) {
	var u sandbox.Usage
	harness.Eventually(t, "a whole count of its files", func() bool {
		list := harness.JSON[[]sandbox.Sandbox](r.ctl(t, "-p coder sandbox list --json").Exits(0))
		if len(list) != 1 || list[0].Usage == nil {
			t.Fatalf("listed %+v", list)
		}
		u = *list[0].Usage
		return !u.DiskPartial
	})
	if u.CPU <= 0 || u.CPUSeconds <= 0 || u.Memory <= 0 || u.Processes < 3 || u.Disk < 8e6 || u.CPULimit != 0.5 || u.MemoryLimit != 256<<20 || u.ProcessLimit != 99 {
		t.Errorf("a busy sandbox uses %+v", u)
	}
	t.Log(r.ctl(t, "-p coder sandbox list").Says("%/50%", "/256.0M", "/99").Stdout)
	// A scrape leaves out what a busy engine does not tell in time.
	harness.Eventually(t, "the sandbox's metrics", func() bool {
		return strings.Contains(r.ctl(t, "metrics").OK(), `hermes_sandbox_process_limit{profile="coder",task="work"} 99`)
	})
}

func (r rig) pause(t *testing.T) {
	running := r.Spawn(t, "hermesctl", "-p", "coder", "sandbox", "exec", "--task", "work", "--", "echo begun; sleep 600")
	running.Expect("begun")
	t.Log(r.ctl(t, "profile pause coder").Exits(0).Says("will be lost", "Paused profile coder").Stdout)
	running.Wait().Exits(125)
	r.wantState(t, "work", "exited")

	r.ctl(t, "-p coder gateway start").Exits(1).Says("is paused")
	r.ctl(t, "service start sandbox:coder").Exits(1).Says("is paused")
	r.run(t, "new", "true").Exits(125).Says("is paused")
	r.ctl(t, "-p coder sandbox checkpoint create --task work").Says("is paused")
	r.agent(t, "coder", "hermesctl sandbox exec -- true").Exits(125).Says("is paused")
	r.agent(t, "coder", "hermesctl profile resume coder").Exits(1).Says("no agent may")
	r.agent(t, "coder", "rm /opt/data/.paused/coder").Exits(1).Says("Permission denied")
	r.Exec(t, "bash", "-c", `key=$(hermesctl -p coder api-key create | grep -om1 'Bearer [A-Za-z0-9_-]*'); exec 3<>/dev/tcp/127.0.0.1/8640
		printf 'GET /p/coder/v1/jobs HTTP/1.0\r\nAuthorization: %s\r\n\r\n' "$key" >&3; cat <&3`).Says(" 409 ", `"profile_paused"`)
	r.ctl(t, "-p coder sandbox reap --all --older-than 0 --json").Prints("[]")

	r.Restart(t)
	gateway := r.WaitService(t, "gateway-coder", func(s control.Service) bool { return s.ProfilePaused })
	if gateway.State != "stopped" {
		t.Errorf("after a boot the gateway is %s", gateway.State)
	}
	harness.Eventually(t, "a skipped run", func() bool {
		return r.Service(t, "often").State == "scheduled" && strings.Contains(r.ctl(t, "events").OK(), "the profile coder is paused")
	})
	r.WaitState(t, "gateway-default", "running")
	r.ctl(t, "health").OK()
	r.ctl(t, "profile show coder --json").Says(`"profile_paused": true`)
	r.run(t, "work", "true").Exits(125).Says("is paused")
	r.wantState(t, "work", "exited")
	r.wantState(t, "new", sandbox.StateAbsent)

	r.ctl(t, "profile resume coder").Exits(0).Says("gateway-coder is running")
	r.ctl(t, "-p coder sandbox reap --older-than 0 --json").Prints("[]")
	r.run(t, "work", "cat /usr/local/installed; wc -c </workspace/big").Prints("package\n8000000")
}

func (r rig) sleep(t *testing.T) {
	r.run(t, "busy", "setsid sleep 600 >/dev/null 2>&1 & echo $! >/workspace/pid").OK()
	r.run(t, "work", "export KEPT=yes").OK()
	r.ctl(t, "-p coder config set terminal.idle_stop 2s").OK()
	asleep := func(task string) {
		t.Helper()
		harness.Eventually(t, task+" sleeps", func() bool { return r.state(t, task) == "exited" })
	}
	asleep("work")
	r.ctl(t, "-p coder sandbox reap --older-than 0 --json").Prints("[]")
	r.ctl(t, "-p coder sandbox status --task work").Says("sleeping")
	// A command that outlasts the period is not cut off.
	r.run(t, "work", "sleep 3; echo $KEPT; cat /usr/local/installed").Says("was started again").Prints("yes\npackage")
	r.wantState(t, "busy", "running")
	r.run(t, "busy", "kill $(cat /workspace/pid)").OK()
	asleep("busy")
}

func (r rig) pauseDefault(t *testing.T) {
	r.ctl(t, "profile pause default").OK()
	r.agent(t, "default", "rm /opt/data/.paused/default; hermesctl gateway start").Exits(1).Says("is paused")
	harness.Eventually(t, "the record is back", func() bool { return r.Data.Exists(".paused/default") })
	r.ctl(t, "gateway stop").OK()
	r.ctl(t, "profile resume default").OK()
	if gateway := r.Service(t, "gateway-default"); gateway.Wanted != "down" || gateway.ProfilePaused {
		t.Errorf("a gateway that was stopped is %+v after a resume", gateway)
	}
}
