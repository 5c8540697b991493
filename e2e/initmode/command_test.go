//go:build e2e

package initmode

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

const wantedUp = `{"desired_state": "running"}`

func TestGatewayRunStaysUpUntilASignal(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Command: []string{"hermes", "gateway", "run"}})
	c.WaitState(t, "gateway-default", "running")
	c.Hermes(t, "gateway", "stop").OK()

	c.Sh(t, "kill -HUP 1 && kill -USR1 1 && kill -USR2 1 && kill -WINCH 1").OK()
	harness.Eventually(t, "HUP has reloaded", func() bool { return strings.Contains(c.Hermes(t, "events").OK(), "reload") })

	for n, signal := range []string{"TERM", "INT", "QUIT"} {
		if n > 0 {
			c.Start(t)
		}
		harness.Docker(t, "kill", "--signal", signal, c.Name).OK()
		if code := c.Wait(t); code != 0 {
			t.Errorf("%s: exit code %d", signal, code)
		}
	}
}

func TestAnUnsupervisedGatewayIsTheMainCommand(t *testing.T) {
	t.Parallel()
	// Exit 75 would restart a service at once.
	own := harness.Options{Env: []string{"HERMES_GATEWAY_NO_SUPERVISE=1"}, Config: `gateway: {command: "echo $HERMES_PROFILE as $(id -u); exit 75"}`}
	if result := harness.Run(t, own).Exits(75); result.Stdout != "default as 10000\n" {
		t.Errorf("want one run: %v", result)
	}

	c := harness.Start(t, harness.Options{Command: []string{"gateway", "run", "--no-supervise"}})
	var pid int
	harness.Eventually(t, "the gateway records its pid", func() bool {
		_, rest, _ := strings.Cut(c.Data.Read(t, "gateway_state.json"), `"pid":`)
		_, err := fmt.Sscanf(rest, "%d", &pid)
		return err == nil && pid > 0
	})
	c.Sh(t, fmt.Sprint("kill -KILL ", pid)) // The container's end may cut this command short.
	if code := c.Wait(t); code != 137 {
		t.Errorf("exit code %d", code)
	}
}

func TestAVerbRunsOnceAndStartsNoGateway(t *testing.T) {
	t.Parallel()
	data := harness.BindData(t)
	data.Write(t, "gateway_state.json", wantedUp)
	run := func(command ...string) harness.Result {
		return harness.Run(t, harness.Options{Data: data, Command: command})
	}
	run("--help").Exits(0).Says("hermes profile create")
	run("hermes", "profile", "create", "coder").OK()
	run("-p", "coder", "config", "bogus").Exits(2)
	if uid, _ := data.Owner(t, "profiles/coder"); uid != 10000 {
		t.Errorf("the profile belongs to uid %d", uid)
	}
	if data.Exists("logs/gateways/default") || data.Read(t, "gateway_state.json") != wantedUp {
		t.Error("a gateway was started")
	}

	// One that is still running does not keep the volume from a container that boots after it.
	_, following := attach(t, harness.Options{Data: data, Command: []string{"logs", "--follow"}})
	data.Write(t, "logs/gateways/default/current", "2026-01-01T00:00:00.000000Z an old line\n")
	following.Expect("an old line")
	harness.Start(t, harness.Options{Data: data}).WaitState(t, "gateway-default", "running")
	run("profile", "list").Exits(0).Says("coder")
}

func TestAnyOtherCommandRunsBesideTheGateways(t *testing.T) {
	t.Parallel()
	data := harness.BindData(t)
	data.Write(t, "profiles/coder/gateway_state.json", wantedUp)
	c, p := attach(t, harness.Options{
		Data:    data,
		Config:  `services: {side: {command: "trap 'echo side stopped; exit' TERM; echo side up; while :; do sleep 0.1; done"}}`,
		Files:   map[string]string{"/srv/job.sh": "#!/bin/sh\necho \"$(id -un) $HOME $PWD\"; read -r code; exit $code\n"},
		Flags:   []string{"-w", "/srv"},
		Command: []string{"./job.sh"},
	})
	p.Expect("hermes /opt/data /srv")
	c.WaitState(t, "gateway-coder", "running")
	if state := c.Service(t, "gateway-default").State; state != "stopped" {
		t.Errorf("the default gateway is %s, though nothing asked for it", state)
	}
	c.WaitLog(t, "side up")
	p.Send("78\n")
	p.Wait().Exits(78).Says("side stopped")
	if state := data.Read(t, "profiles/coder/gateway_state.json"); !strings.Contains(strings.ReplaceAll(state, " ", ""), `"desired_state":"running"`) {
		t.Errorf("the intent is lost: %s", state)
	}
}

func TestTheServiceUserCanUseTheTerminal(t *testing.T) {
	t.Parallel()
	p := onTerminal(t, harness.Options{Command: []string{"bash", "-c", `id -un >/dev/stderr && read -r word </dev/tty && echo "$word$word" >"$(tty)"`}})
	p.Expect("hermes\r\n")
	p.Send("ab\n")
	p.Wait().Exits(0).Says("abab")
}

func TestACommandThatIgnoresTermIsKilledAtTheTimeout(t *testing.T) {
	t.Parallel()
	c, p := attach(t, harness.Options{Command: []string{"sh", "-c", "trap '' TERM; echo ready; exec sleep 1000"}})
	p.Expect("ready")
	// Unlike docker stop, this sends no KILL of its own.
	harness.Docker(t, "kill", "--signal", "TERM", c.Name).OK()
	p.Wait().Exits(137)
}

func TestWithNoGatewayKeyThereAreNoVerbs(t *testing.T) {
	t.Parallel()
	harness.Run(t, harness.Options{Config: "gateway: null", Command: []string{"profile", "list"}}).Exits(127).Says("profile")
}

func TestRestrictedRuntimes(t *testing.T) {
	t.Parallel()
	const fiveCapabilities = "--cap-drop ALL --cap-add CHOWN --cap-add SETUID --cap-add SETGID --cap-add KILL --cap-add DAC_OVERRIDE"
	for name, test := range map[string]struct {
		flags string
		uid   int
	}{
		"an unknown user with no capability": {"--user 1234:1234 --cap-drop ALL --read-only", 1234},
		"a uid alone":                        {"--user 1234", 1234},
		"five capabilities, noexec run":      {fiveCapabilities + " --security-opt no-new-privileges --read-only --tmpfs /run:noexec", 10000},
		"read-only, with no run folder":      {"--read-only", 10000},
		"under Docker's init":                {"--init", 10000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Options{Data: harness.VolumeData(t), Flags: strings.Fields(test.flags)})
			first := c.WaitState(t, "gateway-default", "running")
			c.Hermes(t, "service", "signal", "gateway-default", "KILL").OK()
			c.WaitService(t, "gateway-default", func(s control.Service) bool { return s.State == "running" && s.PID != first.PID })
			c.Hermes(t, "health").OK()
			if code := c.Stop(t); code != 0 {
				t.Errorf("exit code %d", code)
			}
			for _, file := range []string{"gateway_state.json", "logs/gateways/default/current"} {
				if uid, _ := c.Data.Owner(t, file); uid != test.uid {
					t.Errorf("%s belongs to uid %d", file, uid)
				}
			}
		})
	}
}

func TestAMissingCapabilityIsNamed(t *testing.T) {
	t.Parallel()
	for _, capability := range []string{"SETUID", "SETGID", "KILL"} {
		harness.Run(t, harness.Options{Flags: []string{"--cap-drop", capability}}).Exits(78).Says("--cap-add " + capability)
	}
}

// A shell is PID 1 here, as a platform's own agent would be, and has a child of its own.
func TestUnderAnotherPID1ItMindsOnlyItsOwnTree(t *testing.T) {
	t.Parallel()
	const script = `sleep 1000 & other=$!
		/init sh -c 'orphan=$(setsid sleep 1000 >/dev/null & echo $!); echo $orphan >/tmp/orphan
			[ "$(cut -d" " -f4 /proc/$orphan/stat)" = $PPID ] && echo adopted; exit 9'
		echo "exit $?"
		[ "$(cut -d" " -f3 /proc/$other/stat)" = S ] && echo the other lives
		[ -e /proc/$(cat /tmp/orphan) ] || echo the orphan is gone`
	harness.Run(t, harness.Options{Flags: []string{"--entrypoint", "sh"}, Command: []string{"-c", script}}).
		Prints("adopted\nexit 9\nthe other lives\nthe orphan is gone")
}

// This is --pid=host with a stand-in for the host, so that a fault harms nothing real.
func TestInASharedPIDNamespaceItSignalsNothingElse(t *testing.T) {
	t.Parallel()
	host, neighbour := attach(t, harness.Options{
		Flags:   []string{"--entrypoint", "sh", "--user", "10000"},
		Command: []string{"-c", "sleep 1000 & echo ready; read -r line; cut -d' ' -f3 /proc/$!/stat"},
	})
	neighbour.Expect("ready")
	c := harness.Start(t, harness.Options{Flags: []string{"--pid", "container:" + host.Name}})
	c.WaitState(t, "gateway-default", "running")
	if code := c.Stop(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
	neighbour.Send("\n")
	neighbour.Wait().Prints("ready\nS")
}

// Both containers run as a uid of their own with no capability, so that even a broken /init
// could signal nothing on this machine but the neighbour.
func TestInTheHostsPIDNamespaceItSignalsNothingElse(t *testing.T) {
	t.Parallel()
	flags := []string{"--pid=host", "--user", "43217:43217", "--cap-drop", "ALL"}
	_, neighbour := attach(t, harness.Options{
		Flags:   append([]string{"--entrypoint", "sh"}, flags...),
		Command: []string{"-c", "sleep 1000 & echo ready; read -r line; cut -d' ' -f3 /proc/$!/stat; kill $!"},
	})
	neighbour.Expect("ready")
	c := harness.Start(t, harness.Options{Data: harness.VolumeData(t), Flags: flags})
	c.WaitState(t, "gateway-default", "running")
	c.Hermes(t, "gateway", "restart").OK()
	if code := c.Stop(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
	neighbour.Send("\n")
	neighbour.Wait().Prints("ready\nS")
}
