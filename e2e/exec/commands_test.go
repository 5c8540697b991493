//go:build e2e

package exec_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
)

func TestEveryVerbWorks(t *testing.T) {
	bothWays(t, "", func(b box, withGateway bool) {
		b.step("looking makes no sandbox", func(b box) {
			b.verb("status").Exits(0).Says("absent")
			b.verb("jobs", "--json").Prints("[]")
			b.verb("job", "wait", "12345678").Exits(125).Says("no job")
			b.verb("list", "--json").Prints("[]")
		})
		b.step("streams and exit codes", streamsAndExitCodes)
		b.step("the shell's state carries over", func(b box) {
			b.run("mkdir app && cd app && export A=1").OK()
			b.run("echo $PWD $A", "-w", "/tmp", "-e", "A=once").Prints("/tmp once")
			if withGateway {
				b.Hermes(b.t, "gateway", "restart").OK()
			}
			b.run("echo $PWD $A; cd /workspace").Prints("/workspace/app 1")
		})
		b.step("a command's whole tree is ended", wholeTreeIsEnded)
		b.step("jobs", func(b box) { jobsOutliveTheirCaller(b, withGateway) })
		b.step("the interactive shell", interactiveShell)
		b.step("cp", copyBothWays)
		b.step("status, list, reap and reset", lookAfter)
		if logged := strings.Contains(b.Logs(b.t).Stdout, "mkdir app"); logged != withGateway {
			b.t.Errorf("a gateway logged the commands: %v", logged)
		}
	})
}

func streamsAndExitCodes(b box) {
	data := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	got := b.ExecInput(b.t, strings.NewReader(string(data)), "hermes", "sandbox", "exec", "-i", "--", `cat; printf '\377' >&2; exit 3`)
	if got.Code != 3 || got.Stdout != string(data) || got.Stderr != "\xff" {
		b.t.Fatalf("exit %d, %d bytes, stderr %q", got.Code, len(got.Stdout), got.Stderr)
	}
	b.ExecInput(b.t, strings.NewReader("not for it"), "hermes", "sandbox", "exec", "--", "cat; echo eof").Prints("eof")
	b.verb("exec", "--", "printf", "[%s]", "$HOME", "a b").Prints("[$HOME][a b]")
	b.run("true", "-w", "/missing").Exits(126).Says("/missing")
	b.verb("exec").Exits(2).Says("no command")
	b.Sh(b.t, "hermes sandbox exec -- yes | head -1").Prints("y")
	// No single argument may be this long, so a megabyte reaches the command line as ten.
	b.Sh(b.t, `a=$(head -c 104858 /dev/zero | tr '\0' x); hermes sandbox exec -- printf %s $a $a $a $a $a $a $a $a $a $a | wc -c`).Prints("1048580")
}

func wholeTreeIsEnded(b box) {
	const tree = "setsid sleep 1000 & setpriv --reuid 65534 sleep 1000 & echo started; sleep 1000 | cat"
	b.run(tree, "--timeout", "2").Exits(124).Says("started", "timed out")
	b.run("echo " + pidsOf("sleep 1000")).Prints("")
	for signal, code := range map[string]int{"INT": 130, "KILL": 137} {
		p, caller := b.begin(tree)
		b.run("echo side by side").Prints("side by side")
		b.Sh(b.t, "kill -"+signal+" "+caller).OK()
		p.Wait().Exits(code)
		b.awaitNoSleepers()
	}
	b.run(": >ticks; while [ ! -e stop ] && head -c 100000 /dev/zero; do echo >>ticks; sleep 0.02; done &").OK()
	b.run(`: >ticks; until [ $(wc -l <ticks) -gt 10 ]; do sleep 0.05; done; touch stop`).OK()
}

func jobsOutliveTheirCaller(b box, withGateway bool) {
	id := b.run("echo one; until [ -e go ]; do sleep 0.05; done; echo two >&2; exit 4", "--background").OK()
	endless := b.run("sleep 1000 | cat", "--background").OK()
	if withGateway {
		pid := b.gatewayPID()
		b.Sh(b.t, fmt.Sprint("kill -9 ", pid)).OK()
		harness.Eventually(b.t, "a new gateway", func() bool {
			now := b.Service(b.t, "gateway-default")
			return now.PID != pid && now.State == "running"
		})
	}
	follower := b.Spawn(b.t, "hermes", "sandbox", "job", "logs", "-f", id)
	follower.Expect("one")
	b.verb("jobs").Says(id, endless, "running", "sleep 1000 | cat")
	b.Data.Write(b.t, workspace+"go", "")
	follower.Wait().Prints("one\ntwo")
	b.verb("job", "wait", id).Exits(4)
	b.verb("job", "kill", endless).Exits(0).Says("Killed")
	b.run("echo " + pidsOf("sleep 1000")).Prints("")
}

func interactiveShell(b box) {
	b.verb("shell").Exits(2).Says("docker exec -it")
	p := b.Terminal(b.t, "hermes", "sandbox", "shell")
	p.Expect("/workspace# ")
	p.Resize(40, 120)
	p.Send(`sh -c 'until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; echo re""sized$A; exec sleep 1000'` + "\r")
	p.Expect("resized1")
	p.Send("\x03")
	p.Expect("/workspace# ")
	p.Send("exit 5\r")
	p.Wait().Exits(5)
}

func copyBothWays(b box) {
	b.Data.Write(b.t, "in/sub/tool", "#!/bin/sh\necho ran\n")
	b.verb("cp", "/opt/data/in", ":/tmp").OK()
	b.run("/tmp/in/sub/tool; ln -s /opt/data/config.yaml /tmp/in/link").Prints("ran")
	b.Sh(b.t, "hermes sandbox cp :/tmp/in - | hermes sandbox cp - :again && hermes sandbox cp :again/in /opt/data/out && /opt/data/out/sub/tool").Prints("ran")
	if uid, _ := b.Data.Owner(b.t, "out/sub/tool"); uid != 10000 {
		b.t.Errorf("the copy belongs to %d", uid)
	}
	// The link leads to a file of this container, which the sandbox does not have.
	b.verb("cp", ":/tmp/in/link", "/tmp/leak").Exits(1).Says("no such file")
	// Nor is such a link followed when the workspace is named from this side.
	const planted = "/opt/data/sandboxes/docker/default/workspace/planted"
	b.run("ln -s /opt/data/out /workspace/planted").OK()
	b.verb("cp", planted+"/sub/tool", ":/tmp/leak").Exits(1).Says("not followed")
	b.verb("cp", planted+"/../out/sub/tool", ":/tmp/leak").Exits(1).Says("not followed")
	b.verb("cp", ":/tmp/in", planted).Exits(1).Says("not followed")
	b.run("rm /workspace/planted").OK()
	b.verb("cp", "a", "b").Exits(2).Says("':'")
}

func lookAfter(b box) {
	status := harness.JSON[sandbox.Status](b.verb("status", "--json"))
	if !strings.HasPrefix(status.ContainerID, b.id()) || status.State != "running" || status.Profile != "default" {
		b.t.Fatalf("%+v", status)
	}
	b.verb("list").Says(status.ContainerID[:12], "running")
	b.verb("reap", "--all", "--older-than", "0").Prints("Nothing to reap.")
	p, _ := b.begin("echo started; sleep 1000")
	b.verb("reset").OK()
	p.Wait().Exits(125)
	b.run("echo $A; ls -d app").Prints("app")
	b.verb("reset", "--purge").OK()
	if b.Data.Exists(workspace+"app") || len(b.Sandboxes(b.t)) > 0 {
		b.t.Error("the purge left something")
	}
}

func TestAnImageWithOnlyBusyboxRunsCommands(t *testing.T) {
	b := start(t, false, "docker_image: '"+harness.BusyboxImage(t)+"'", harness.Options{NoSandboxImage: true})
	b.run(`command -v bash; mkdir app; cd app; export A="it's"; exit 3`).Exits(3)
	b.run(`echo "$PWD $A"`).Prints("/workspace/app it's")
	b.run("sleep 1000 | cat", "--timeout", "0.2").Exits(124)
	b.run("pidof sleep cat").Exits(1)
}

func TestTheLocalBackendRunsHereOnlyWhenAllowed(t *testing.T) {
	b := start(t, false, "backend: local", harness.Options{Env: []string{"PRIVATE=1"}})
	b.run("true").Exits(125).Says("HERMES_ALLOW_LOCAL_BACKEND=1")
	local := func(args ...string) harness.Result {
		return b.ExecWith(b.t, []string{"-e", "HERMES_ALLOW_LOCAL_BACKEND=1"}, append([]string{"hermes", "sandbox"}, args...)...)
	}
	local("exec", "--", "export A=1; sleep 1000 &").OK()
	local("exec", "--", "echo $(id -u) $A $PRIVATE $PWD").Prints("10000 1 /opt/data/sandboxes/local/default/workspace")
	local("status").Says("no sandbox")
	local("reset").OK()
	harness.Eventually(b.t, "sandboxd to end", func() bool {
		return b.Sh(b.t, "echo "+pidsOf("/opt/hermes/libexec/sandboxd")).OK() == ""
	})
	if len(b.Sandboxes(b.t)) > 0 {
		b.t.Error("it made a container")
	}
}
