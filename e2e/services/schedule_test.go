//go:build e2e

package services

import (
	"strings"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

func TestSchedules(t *testing.T) {
	t.Parallel()
	data := harness.BindData(t)
	// What a container that was last up two years ago left behind.
	data.Write(t, "logs/supervisor/schedules.json", `{"version": 1, "services": {"yearly": {"schedule": "@yearly (Asia/Kolkata)", "through": "`+
		time.Now().AddDate(-2, 0, 0).Format(time.RFC3339)+`"}}}`)
	c := harness.Start(t, harness.Options{Data: data, Flags: []string{"--tmpfs", "/usr/share/zoneinfo"}, Config: `
services:
  often: {schedule: "@every 1s", command: "echo looking; test -e /opt/data/mended"}
  yearly: {schedule: "@yearly", timezone: Asia/Kolkata, catch_up: true, command: "echo ran >>/opt/data/runs; exit 4"}
`})
	ended := func(s control.Service) bool { return s.State == "scheduled" && s.LastRun != nil }

	yearly := c.WaitService(t, "yearly", ended)
	if got := yearly.NextRun.Format("01-02 15:04"); got != "12-31 18:30" {
		t.Errorf("the new year in India begins at %s UTC", got)
	}
	c.WaitService(t, "often", control.Service.RunFailed)
	c.WaitState(t, "gateway-default", "running")
	c.Hermes(t, "health").OK()
	c.Hermes(t, "status").Says("the last run exited with code 4; next run at")
	c.Hermes(t, "service", "status", "yearly").Exits(0).Says("Schedule: @yearly (Asia/Kolkata)", "Next run: ", "Last run: ")
	c.Hermes(t, "doctor").Exits(1).Says("often failed its last scheduled run", "looking")

	data.Write(t, "mended", "")
	c.WaitService(t, "often", func(s control.Service) bool { return !s.RunFailed() })
	c.Hermes(t, "service", "restart", "yearly").Exits(1).Says("exited with code 4")

	c.Restart(t)
	if last := c.WaitService(t, "yearly", ended).LastRun; !last.Failed || last.Code != 4 {
		t.Errorf("after a restart, the last run is %+v", last)
	}
	c.Hermes(t, "events").Says("schedule_failed yearly: its run exited with code 4")
	if runs := strings.Count(data.Read(t, "runs"), "ran"); runs != 2 {
		t.Errorf("it ran %d times, want the missed run and the one asked for", runs)
	}
}
