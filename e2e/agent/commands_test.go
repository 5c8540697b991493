//go:build e2e

package agent

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestTheContainersCommandFollowsTheInitScripts(t *testing.T) {
	harness.Slow(t)
	onBothRoutes(t, func(t *testing.T, r route) {
		data := harness.BindData(t)
		data.Write(t, "gateway_state.json", `{"desired_state": "stopped"}`)
		harness.Run(t, r.options(t, harness.Options{Data: data, Command: []string{"setup"}})).
			Exits(0).Says("setup as 10000 finds config.yaml skills/bundled, browser /opt/chromium")
		if !data.Exists("config.yaml") {
			t.Error("the volume was not seeded")
		}
	})
}

func TestCommandsOfTheExample(t *testing.T) {
	t.Parallel()
	c := example.start(t, harness.Options{Command: []string{"gateway"}})
	for _, name := range []string{"coder", "writer"} {
		c.Exec(t, "hermesctl", "profile", "create", name).OK()
	}

	t.Run("root's PATH has nothing of the volume", func(t *testing.T) {
		if path := c.Sh(t, "echo $PATH").OK(); strings.Contains(path, "/opt/data") {
			t.Errorf("it is %s", path)
		}
	})
	t.Run("gateway with no verb starts the supervised gateway", func(t *testing.T) {
		c.Hermes(t, "-p", "coder", "gateway").Exits(0).Says("The supervised gateway of profile coder was started", "hermesctl -p coder logs -f")
		waitGateway(t, c, "coder")
	})
	t.Run("the agent's flags are accepted", func(t *testing.T) {
		for _, line := range []string{"status --deep -l --system", "start --platform telegram", "run -vv -q --force --accept-hooks", "--accept-hooks", "restart --system"} {
			c.Hermes(t, strings.Fields("-p coder gateway "+line)...).OK()
		}
		c.Hermes(t, "gateway", "status", "--depe").Exits(2)
	})
	t.Run("the profile is chosen in order", func(t *testing.T) {
		c.Hermes(t, "profile", "use", "writer").OK()
		for settings, want := range map[string]string{
			"":                                     "writer",
			"HERMES_HOME=/opt/data/profiles/coder": "coder",
			"HERMES_PROFILE=default":               "default",
		} {
			c.Sh(t, settings+" hermes gateway status").Says("Profile: " + want)
		}
		c.Hermes(t, "-p", "coder", "gateway", "status").Says("Profile: coder")
		c.Hermes(t, "profile", "use", "gone").OK()
		c.Hermes(t, "gateway", "status").Exits(1).Says("/opt/data/active_profile", `no profile "gone"`)
		c.Sh(t, "rm /opt/data/active_profile").OK()
	})
	t.Run("advice names the command that reaches the supervisor", func(t *testing.T) {
		c.Hermes(t, "-p", "typo", "gateway", "start").Exits(1).Says("hermesctl profile create typo")
		c.Exec(t, "hermesctl", "logs", "--nope").Exits(2).Says("hermesctl logs --help")
		c.Exec(t, "hermesctl", "--help").Says("hermesctl profile create coder", "hermes -p coder gateway start")
		c.Exec(t, "hermesctl", "mcp", "--print-config").Says(`"hermesctl"`)
		c.Exec(t, "hermesctl", "profile", "delete", "writer", "--yes").Says("hermesctl profile restore writer")
	})
}
