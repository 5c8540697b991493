//go:build e2e

package dashboard_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

func TestTheDashboardIsRegisteredAndOffUnlessAskedFor(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	if s := c.Service(t, "dashboard"); s.State != "stopped" || s.Wanted != "down" {
		t.Errorf("got %+v", s)
	}
}

func TestWithNoSignInTheDashboardFailsClosedAndGatewaysRun(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Env: []string{"HERMES_DASHBOARD=Yes"}})
	if s := c.WaitState(t, "dashboard", "failed"); s.LastExit.Code != 78 {
		t.Errorf("it exited with %d", s.LastExit.Code)
	}
	c.WaitLog(t, "set HERMES_DASHBOARD_PASSWORD")
	c.WaitState(t, "gateway-default", "running")
}

func TestAnInsecureDashboardWarnsAndRunsUnderAnAgentsOwnProgram(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "app: /bin/false", Env: []string{"HERMES_DASHBOARD=1", "HERMES_DASHBOARD_INSECURE=1"}})
	c.WaitState(t, "dashboard", "running")
	c.WaitLog(t, "THE DASHBOARD HAS NO SIGN-IN")
	c.Sh(t, fmt.Sprintf("stat -c %%u /proc/%d", c.Service(t, "dashboard").PID)).Prints("10000")
	c.Sh(t, "cat /usr/share/doc/hermes-supervisor/licenses/github.com/charmbracelet/x/vt/LICENSE").Says("MIT License")
}

func TestThePageStaysUsableWithAThousandProfilesAndALogFlood(t *testing.T) {
	harness.Slow(t)
	c, address := startAgents(t, append(numbered(999), "researcher")...)
	for i := 99; i < 1000; i += 100 { // On a busy disk, waiting for all profiles at once would exceed the timeout.
		c.WaitState(t, fmt.Sprintf("gateway-agent-%03d", i), "running")
	}
	c.WriteConfig(t, agentConfig+"services: {flood: {command: [seq, '1000000000000'], logs: {console: false}}}")
	c.WaitState(t, "flood", "running")
	b := openBrowser(t)
	b.signIn(address)
	b.requireCrashOnFirstScreen()
	b.shows("#profiles", "1–50 of 1001")
	b.keys("/agent-999")
	b.press("#row-gateway-agent-999 [formaction=stop]")
	b.shows("#row-gateway-agent-999", "Stopped")

	b.visit(address + "?service=flood")
	b.shows("#lines", "came too fast")
	before := c.Service(t, "flood").LogBytes
	c.WaitService(t, "flood", func(s control.Service) bool { return s.LogBytes > before+50<<20 })
	if lines := run(b, chromedp.Evaluate[int](find("#lines")+".childElementCount")); lines > 1500 {
		t.Errorf("the page holds %d lines", lines)
	}
	b.press("#heading [formaction=stop]")
	b.shows("#heading", "Stopped")
	if dropped := c.Service(t, "flood").DroppedLines; dropped != 0 {
		t.Errorf("%d lines were dropped", dropped)
	}
}
