//go:build e2e

package doctor

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/admin/doctor"
	"hermes-supervisor/internal/testutil/check"
)

const ailing = `services:
  looper: {command: "test -e /tmp/mended && exec sleep infinity; echo no database at $DB_PASSWORD for $DB_TOKEN; exit 3", env: {DB_TOKEN: from-the-yaml}}
  refuser: {command: "test -e /tmp/mended && exec sleep infinity; echo no licence; exit 78"}
`

func TestFaultsOfServicesAndPorts(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	c := start(t, harness.Options{Docker: true, Config: ailing, Env: []string{"DB_PASSWORD=hunter2hunter2", "HERMES_METRICS_ADDR=9120"}})

	t.Run("a crash loop and a failed service", func(t *testing.T) {
		loop, failed := c.names(t, "services", doctor.Broken, "looper is in a crash loop"), c.names(t, "services", doctor.Broken, "refuser has failed")
		check.Contains(t, loop.Message, "no database at *** for ***")
		check.Contains(t, failed.Message, "no licence")
		c.Sh(t, command(t, failed, "logs")).Says("no licence")
		c.Sh(t, "touch /tmp/mended; "+command(t, loop, "restart")+" & "+command(t, failed, "restart")+"; wait").OK()
		c.clears(t, "services")
	})
	t.Run("a paused service", func(t *testing.T) {
		c.Hermes(t, "service", "signal", "looper", "STOP").OK()
		c.follow(t, c.names(t, "services", doctor.Warning, "looper is paused"), "CONT")
		c.clears(t, "services")
	})
	t.Run("an edit that is not applied", func(t *testing.T) {
		c.WriteConfig(t, ailing+"  web: {comand: x}\n")
		c.Sh(t, command(t, c.names(t, "config", doctor.Broken, `unknown key "comand"`), "--check")).Exits(78)
		c.WriteConfig(t, ailing)
		c.clears(t, "config")
	})

	const api = "API_SERVER_ENABLED=true\nAPI_SERVER_KEY=long-enough\n"
	c.Hermes(t, "profile", "create", "coder").OK()
	t.Run("an API with no key, and one on loopback", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/.env", "API_SERVER_ENABLED=true\n")
		check.Contains(t, c.names(t, "ports", doctor.Broken, "no API_SERVER_KEY").Fix, "secret set API_SERVER_KEY")
		c.Data.Write(t, "profiles/coder/.env", api)
		check.Contains(t, c.names(t, "ports", doctor.Warning, "127.0.0.1:8642, a loopback").Fix, "API_SERVER_HOST=0.0.0.0 in /opt/data/profiles/coder/.env")
		c.Data.Write(t, "profiles/coder/.env", api+"API_SERVER_HOST=0.0.0.0\n")
		c.clears(t, "ports")
	})
	t.Run("two on one port", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/.env", api+"API_SERVER_HOST=0.0.0.0\nAPI_SERVER_PORT=9120\n")
		c.names(t, "ports", doctor.Warning, "the metrics service and the API of coder are both set to port 9120, so they cannot run at once")

		c.Data.Write(t, ".env", api+"API_SERVER_HOST=0.0.0.0\n")
		c.WaitLog(t, "the API listens on")
		c.Data.Write(t, "profiles/coder/.env", api+"API_SERVER_HOST=0.0.0.0\n")
		c.Hermes(t, "-p", "coder", "gateway", "start").Exits(1)
		f := c.names(t, "ports", doctor.Broken, "the API of default and the API of coder are both set to port 8642")
		check.Contains(t, f.Fix, "API_SERVER_PORT in /opt/data/profiles/coder/.env")
		c.Data.Write(t, "profiles/coder/.env", api+"API_SERVER_HOST=0.0.0.0\nAPI_SERVER_PORT=8643\n")
		c.follow(t, f, "gateway start")
		same(t, "healthy", c.clears(t, "ports").Healthy, true)
	})
	t.Run("a gateway that is degraded for a reason of its own", func(t *testing.T) {
		c.Data.Write(t, ".env", api+"API_SERVER_HOST=192.0.2.1\nAPI_SERVER_PORT=8644\n") // The container has no such address to bind.
		check.Contains(t, c.names(t, "services", doctor.Broken, "gateway-default is degraded").Fix, "API_SERVER_HOST")
		c.Data.Write(t, ".env", api+"API_SERVER_HOST=0.0.0.0\n")
		c.clears(t, "services")
	})
	t.Run("a dashboard with no sign-in", func(t *testing.T) {
		with := func(variables ...string) doctor.Report {
			return report(t, c.ExecWith(t, strings.Fields("-e HERMES_DASHBOARD=1 -e "+strings.Join(variables, " -e ")), "hermes", "doctor", "--json"))
		}
		check.Contains(t, has(t, with("HERMES_DASHBOARD_INSECURE=0"), "ports", doctor.Broken, "dashboard cannot start").Fix, "HERMES_DASHBOARD_PASSWORD")
		has(t, with("HERMES_DASHBOARD_INSECURE=1"), "ports", doctor.Warning, "no sign-in")
		has(t, with("HERMES_DASHBOARD_PASSWORD=long-enough-too"), "ports", doctor.OK, "4 ports")
	})
}

func TestServicesThatAreUnhealthyOrBlocked(t *testing.T) {
	t.Parallel()
	c := start(t, harness.Options{Docker: true, Config: `services:
  sick: {command: sleep infinity, health: {exec: "test -e /tmp/mended", interval: 1s, failures: 1000}}
  migrate: {type: oneshot, command: "test -e /tmp/mended"}
  web: {command: sleep infinity, needs: [migrate]}
  late: {command: sleep infinity, ready: {exec: "test -e /tmp/mended", timeout: 1h}}
`})
	c.names(t, "services", doctor.Warning, "sick is unhealthy")
	c.names(t, "services", doctor.Warning, "web cannot start: needs migrate")
	c.names(t, "services", doctor.Warning, "late has started, but is still not ready")
	c.Sh(t, "touch /tmp/mended").OK()
	c.follow(t, c.names(t, "services", doctor.Broken, "migrate has failed"), "restart")
	c.clears(t, "services")
}

func TestASupervisorThatHangs(t *testing.T) {
	t.Parallel()
	c := start(t, harness.Options{Env: []string{"TERMINAL_ENV=local"}})
	harness.Docker(t, "kill", "--signal", "STOP", c.Name).OK()
	f := has(t, c.examine(t), "supervisor", doctor.Broken, "did not answer within")
	check.Contains(t, f.Fix, "restart the container")
	c.Kill(t)
	c.Start(t)
	c.clears(t, "supervisor")
}
