//go:build e2e

package exec_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestTheSandboxComesBackFromWhatHappensInIt(t *testing.T) {
	bothWays(t, "container_pids: 80, container_memory: 128", func(b box, withGateway bool) {
		b.step("removal during a command is 125, and it is not run again", func(b box) {
			p, _ := b.begin("echo ran >>runs; echo started; sleep 1000")
			harness.Docker(b.t, "rm", "-f", b.id()).OK()
			p.Wait().Exits(125).Says("not run again")
			b.run("export A=1; cat runs").Says("was removed").Prints("ran")
		})
		id, gateway := b.id(), b.gatewayPID()
		b.step("the process limit is named", func(b box) {
			// dash gives up at the first failed fork, where bash would go on trying for half a minute.
			b.run("sh -c 'while :; do sleep 1000 & done'").Says("process limit", "terminal.container_pids")
			b.run("echo usable" + pidsOf("sleep 1000")).Prints("usable")
		})
		if withGateway {
			b.step("sandboxd serves while a job holds every process", serveAtTheProcessLimit)
		}
		b.step("the memory limit is named", func(b box) {
			b.run("tail /dev/zero").Exits(137).Says("memory limit", "terminal.container_memory")
			if got := b.run("true"); got.Code != 0 || got.Stderr != "" {
				b.t.Fatal(got)
			}
		})
		b.step("a killed sandboxd is put back, and its jobs reported", func(b box) {
			job := b.run("sleep 1000 | cat", "--background").OK()
			b.run("kill -9 $PPID; sleep 1000").Exits(125)
			b.run("echo $A"+pidsOf("sleep 1000")).Says("lost", job).Prints("1")
			b.verb("job", "wait", job).Exits(125).Says("lost")
		})
		b.step("a deleted sandboxd is put back", func(b box) {
			b.run("rm -rf /.hermes").OK()
			b.run("echo $A").Prints("1")
			b.run("rm -rf /.hermes/sandboxd; kill -9 $PPID; sleep 1000").Exits(125)
			b.run("echo $A").Prints("1")
		})
		b.step("a sandboxd of another version is replaced", func(b box) {
			b.run(`sed -i 's/sandboxd protocol [0-9]../sandboxd protocol old/' /.hermes/sandboxd; kill -9 $PPID; sleep 1000`).Exits(125)
			b.run("echo $A; grep -c 'protocol old' /.hermes/sandboxd /proc/$PPID/exe -h || :").Prints("1\n0\n0")
		})
		b.step("garbage on the stream breaks only that stream", func(b box) {
			// A command can open the pipes of an exec, and not a socket.
			harness.Must(b.t, os.RemoveAll(b.Data.Path(".sandbox-sockets")))
			b.run("kill -9 $PPID; sleep 1000").Exits(125)
			for _, garbage := range []string{"yes garbage", `printf '\0\0\0\0\0\0\0\1\377\377\377\377'`} {
				b.run("for p in " + pidsOf("/.hermes/sandboxd attach") + "; do " + garbage + " >/proc/$p/fd/1; done; sleep 1000").Exits(125)
				b.awaitNoSleepers()
			}
		})
		if b.id() != id || withGateway && b.gatewayPID() != gateway {
			b.t.Error("the container or the gateway was replaced")
		}
	})
}

func serveAtTheProcessLimit(b box) {
	server := b.run("head -c 5000000 /dev/zero >big; echo $PPID").OK()
	// After the limit is hit, the sleep that waits takes the place that the loop's shell gives up.
	job := b.run("exec 2>/dev/null; sh -c 'while :; do sleep 1000 & done'; sleep 1000 & echo full; wait", "--background").OK()
	b.Spawn(b.t, "hermes", "sandbox", "job", "logs", "-f", job).Expect("full")
	b.run("true").Exits(125).Says("process limit", "terminal.container_pids")
	b.Sh(b.t, "for i in $(seq 12); do hermes sandbox cp :big - | wc -c & done | sort -u").Prints("5001728")
	b.verb("job", "kill", job).Says("Killed")
	b.run("echo $PPID").Prints(server)
}

func TestTheGatewayKeepsNeitherSecretsNorOutput(t *testing.T) {
	b := start(t, true, "docker_forward_env: [TOKEN]", harness.Options{})
	b.step("a forwarded token", func(b box) {
		const token = "tok-5f1e0c77a9"
		b.Data.Write(b.t, ".env", "TOKEN="+token+"\nOTHER=private\n")
		b.run(`export URL=https://$TOKEN@host KEPT=yes; test $TOKEN = ` + token + ` && echo seen$OTHER`).Prints("seen")
		job := b.run(": "+token+"; sleep 1000", "--background").OK()
		id := b.id()
		b.WaitLog(b.t, ": ***; sleep 1000")
		for place, text := range map[string]string{
			"ps":          harness.Docker(b.t, "top", id, "-eo", "pid,args", "-ww").OK(),
			"inspect":     harness.Docker(b.t, "inspect", id).OK(),
			"logs":        b.Logs(b.t).String() + b.Data.Read(b.t, "logs/gateways/default/current"),
			"saved state": b.run(`cd /.hermes/state/0; cat shell.json jobs/*; grep -o '"value":"[^"]*' shell.json | cut -c10- | base64 -d`).Says("KEPT", "yes").Stdout,
			"jobs":        b.verb("jobs", "--json").Says(job).Stdout,
		} {
			if strings.Contains(text, token) {
				b.t.Errorf("the token is in %s: %s", place, text)
			}
		}
		b.Data.Write(b.t, ".env", "TOKEN=tok-renewed\n")
		b.run("echo $TOKEN $URL").Prints("tok-renewed")
	})
	b.step("400 MB of output", func(b box) { memoryStaysFlat(b, 4) })
	b.step("5 GB of output", func(b box) {
		harness.Slow(b.t)
		memoryStaysFlat(b, 52)
	})
}

// memoryStaysFlat has a command print so many times 100 MB.
func memoryStaysFlat(b box, parts int64) {
	// The reader starts late, so that output has the chance to pile up somewhere. It counts in parts,
	// so that on a busy machine only a stall reaches the timeout.
	const part = 100 << 20
	reader := b.Spawn(b.t, "sh", "-c", fmt.Sprintf(`hermes sandbox exec --timeout 0 -- 'head -c %d /dev/zero' |
		{ sleep 1; until [ "$n" = 0 ]; do n=$(head -c %d | wc -c); echo $n; done; }`, parts*part, part))
	for range parts {
		reader.Expect(fmt.Sprintln(part))
	}
	reader.Wait().Prints(strings.Repeat(fmt.Sprintln(part), int(parts)) + "0")
	const peak = `sed -n 's/^VmHWM:\s*\([0-9]*\) kB/\1/p' /proc/%v/status`
	for who, got := range map[string]harness.Result{
		"the gateway": b.Sh(b.t, fmt.Sprintf(peak, b.gatewayPID())), "sandboxd": b.run(fmt.Sprintf(peak, "$PPID")),
	} {
		if kB, err := strconv.Atoi(got.OK()); err != nil || kB > 64<<10 {
			b.t.Errorf("%s used %s kB at its peak", who, got.Stdout)
		}
	}
}
