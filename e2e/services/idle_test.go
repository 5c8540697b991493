//go:build e2e

package services

import (
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

// The kernel counts each time that a thread goes to sleep, so a busy machine cannot fail this test, and any
// poll of up to 10 s does.
func TestAnIdleSupervisorSleepsAndStillSeesChanges(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	const config = `
sandbox_server: on-demand
gateway: {command: [sleep, infinity]}
services:
  plain: {command: [sleep, infinity]}
  yearly: {schedule: "0 0 1 7 *", command: "true"}
`
	c := harness.Start(t, harness.Options{
		NoData: true, Config: config, Flags: []string{"--tmpfs", "/opt/data:size=1024g,nr_inodes=0"},
	})
	c.WaitState(t, "gateway-default", "running")
	sleeps := func() string { return c.Sh(t, "grep ^voluntary_ctxt /proc/1/task/*/status").OK() }
	// The boot's last work and the runtime's one wake-up a minute may each spoil a try.
	for try := 1; ; try++ {
		before := sleeps()
		time.Sleep(11 * time.Second)
		after := sleeps()
		if after == before {
			break
		} else if try == 4 {
			t.Fatalf("PID 1 keeps waking; before:\n%s\nafter:\n%s", before, after)
		}
	}

	c.Sh(t, `echo '{"gateway_state": "degraded"}' >/opt/data/new && mv /opt/data/new /opt/data/gateway_state.json`).OK()
	c.WaitLog(t, "gateway-default: "+control.Degraded)
	c.Sh(t, "install -d -o hermes -g hermes /opt/data/profiles /opt/data/profiles/late").OK()
	c.WaitState(t, "gateway-late", "stopped")
	c.WriteConfig(t, config+"  added: {command: [sleep, infinity]}\n")
	c.WaitState(t, "added", "running")
}
