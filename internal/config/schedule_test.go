package config

import (
	"strings"
	"testing"
	"time"
)

func TestSchedule(t *testing.T) {
	c := mustParse(t, "\ufeffdata_dir: /d\r\nservices:\r\n  a: {command: x, Schedule: ' 30  2 * * * ', TimeZone: asia/tokyo, catch-up: Yes, profile: Coder}\r\n"+
		"  b: {type: oneshot, command: x, schedule: '@EVERY 1h30m'}\r\n")
	a, b := c.services[0], c.services[1]
	same(t, a.Schedule.Text, "30 2 * * * (Asia/Tokyo)")
	same(t, a.Schedule.Calendar.Next(time.Unix(0, 0)).UTC().Format(time.Kitchen), "5:30PM")
	same(t, []bool{a.Oneshot, a.Schedule.CatchUp, b.Schedule.CatchUp}, []bool{true, true, false})
	same(t, a.Process.Profile, "coder")
	same(t, b.Schedule.Every, 90*time.Minute)
}

func TestScheduleMistakesNameTheirLine(t *testing.T) {
	const start = "services:\n  a:\n    command: x\n"
	for keys, want := range map[string]string{
		"schedule: 61 * * * *":                           ":4: schedule",
		"schedule: '@every 10ms'":                        ":4: schedule",
		"schedule: @daily":                               "quote a value",
		"schedule: */5 * * * *":                          "quote a value",
		"schedule: '@daily'\n    timezone: Mars/Olympus": `:5: timezone: "Mars/Olympus" is not a time zone`,
		"schedule: '@daily'\n    catch_up: true":         ":5: catch_up: the time of the last run is kept in the data folder",
		"schedule: '@daily'\n    type: longrun":          ":4: schedule: only a service that ends",
		"schedule: '@daily'\n    essential: true":        ":5: essential",
		"schedule: '@daily'\n    finish: x":              ":5: finish",
		"timezone: UTC":                                  ":4: timezone: it goes with a schedule",
		"profile: ../x":                                  ":4: profile",

		"schedule: '@daily'\n  b: {command: x, needs: a}": ":5: b would wait for a",
	} {
		if _, err := parseFiles(start + "    " + keys); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", keys, err, want)
		}
	}
}
