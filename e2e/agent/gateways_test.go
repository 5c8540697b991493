//go:build e2e

package agent

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

// restart presses the agent's Restart, and waits for the new gateway.
func restart(t *testing.T, c *harness.Container, profile string) control.Service {
	t.Helper()
	old := waitGateway(t, c, profile)
	agent(t, c, "-p", profile, "gateway", "restart").OK()
	return c.WaitService(t, "gateway-"+profile, func(s control.Service) bool { return s.State == "running" && s.PID != old })
}

func TestTheAgentControlsItsGateways(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, r route) {
		// The agent's user owns a new named volume, so its hook repairs no owner there.
		c := r.start(t, harness.Options{Data: harness.VolumeData(t)})
		c.Exec(t, "cat", "/proc/1/comm").Prints("s6-svscan")
		c.WaitLog(t, "browser /opt/chromium")

		agent(t, c, "profile", "create", "coder").OK()
		c.WaitState(t, "gateway-coder", "stopped")
		agent(t, c, "-p", "coder", "gateway", "start").OK()
		waitGateway(t, c, "coder")
		agent(t, c, "-p", "coder", "gateway", "status").Exits(0).Says("up (pid ")
		c.Sh(t, "tr '\\0' ' ' </proc/$(/command/s6-svstat -p /run/service/gateway-coder)/cmdline").Says("-p coder gateway run")

		// Three exits in a row would be a crash loop, if nobody had asked for them.
		for range 3 {
			if s := restart(t, c, "coder"); s.Restarts != 0 || s.CrashLoop {
				t.Fatalf("a restart counted as a crash: %+v", s)
			}
		}
		c.Exec(t, "hermesctl", "health").OK()

		agent(t, c, "gateway", "stop").OK()
		c.WaitState(t, "gateway-default", "stopped")
		agent(t, c, "gateway", "start").OK()
		waitGateway(t, c, "default")

		agent(t, c, "profile", "create", "idle").OK()
		c.WaitState(t, "gateway-idle", "stopped")
		agent(t, c, "-p", "idle", "gateway", "start").OK()
		waitGateway(t, c, "idle")
		agent(t, c, "-p", "idle", "gateway", "stop").OK()
		c.WaitState(t, "gateway-idle", "stopped")
		c.Kill(t)
		c.Start(t)
		waitGateway(t, c, "coder")
		if s := c.WaitState(t, "gateway-idle", "stopped"); s.Wanted != "down" {
			t.Errorf("the boot undid a stop: %+v", s)
		}

		agent(t, c, "profile", "delete", "coder").OK()
		c.WaitService(t, "gateway-coder", func(s control.Service) bool { return s.PID == 0 })
		harness.Eventually(t, "its folder goes", func() bool { return c.Exec(t, "test", "-e", "/run/service/gateway-coder").Code == 1 })
		if logs := c.Logs(t); strings.Contains(logs.Stdout+logs.Stderr, "has a gateway already") {
			t.Error("two gateways raced for one profile")
		}
		if check := c.Exec(t, "/init", "--check").Exits(0); strings.Contains(check.Stdout, "not provided") {
			t.Errorf("the boot hook is said to need more of s6: %s", check)
		}
		agent(t, c, "profile", "create", "coder").OK()
		c.WaitState(t, "gateway-coder", "stopped")
		agent(t, c, "-p", "coder", "gateway", "start").OK()
		waitGateway(t, c, "coder")
		c.Exec(t, "hermesctl", "logs", "--service", "supervisor").Exits(0).Says("gateway-coder: started")
	})
}

func TestAStopWaitsForTheDrain(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	c := example.start(t, harness.Options{})
	c.Data.Write(t, "drain", "")
	agent(t, c, "gateway", "stop").OK()
	// The agent's work outlasts the built-in gateway's stop timeout of 25 s.
	c.Sh(t, "sleep 27; rm /opt/data/drain").OK()
	if s := c.WaitState(t, "gateway-default", "stopped"); s.LastExit.Code != 0 {
		t.Errorf("the gateway was cut short: %+v", s.LastExit)
	}
}

func TestNewerVersionsServeAllProfilesFromOneGateway(t *testing.T) {
	harness.Slow(t)
	onBothRoutes(t, func(t *testing.T, r route) {
		data := harness.BindData(t)
		data.Write(t, "multiplex", "")
		data.Write(t, "profiles/coder/SOUL.md", "")
		data.Write(t, "profiles/coder/gateway_state.json", `{"gateway_state": "running", "pid": 7}`)
		c := r.start(t, harness.Options{Data: data})

		c.WaitService(t, "gateway-coder", func(s control.Service) bool { return s.ServedBy == "default" })
		c.Exec(t, "hermesctl", "-p", "coder", "gateway", "status").Exits(0).Says("the default profile's gateway serves this profile")
		harness.Eventually(t, "the container is healthy", func() bool { return c.Exec(t, "hermesctl", "health").Code == 0 })
		if r == example {
			// A restart that was asked for follows even the exit code that means "stay down".
			data.Write(t, "exit-code", "0")
			restart(t, c, "default")
			pid := waitGateway(t, c, "default")
			c.Sh(t, "kill "+strconv.Itoa(pid)).OK()
			c.WaitState(t, "gateway-default", "done")
			harness.Must(t, os.Remove(data.Path("exit-code")))
		} else {
			agent(t, c, "gateway", "stop").OK()
			c.WaitState(t, "gateway-default", "stopped")
		}
		c.Exec(t, "hermesctl", "health").Exits(1).Says("gateway-coder is failed")
	})
}

func TestOwnersControlOnlyTheirServices(t *testing.T) {
	t.Parallel()
	c := overlay.start(t, harness.Options{})
	as := func(user string, argv ...string) harness.Result { return c.ExecWith(t, []string{"-u", user}, argv...) }

	// The boot hook has given main-hermes's supervise/ to the agent's user.
	as("hermes", "/command/s6-svc", "-wD", "-d", "/run/service/main-hermes").OK()
	as("hermes", "/command/s6-svc", "-wu", "-u", "/run/s6-rc/servicedirs/main-hermes").OK()
	c.Sh(t, "chown root /run/s6-rc/servicedirs/main-hermes/supervise").OK()
	as("hermes", "/command/s6-svc", "-d", "/run/service/main-hermes").Exits(111).Says("only root")
	as("hermes", "/run/s6/basedir/bin/halt").Exits(111).Says("only root")
	as("nobody", "/command/s6-svc", "-d", "/run/service/gateway-default").Exits(111).Says("only root")
	as("nobody", "/command/s6-svscanctl", "-a", "/run/service").Exits(111).Says("only root")
	c.Exec(t, "/command/s6-svstat", "-u", "/run/service/main-hermes").Prints("true")
	c.Sh(t, "find /opt/data -user root").Prints("")
}
