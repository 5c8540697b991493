//go:build e2e

package services

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestAlerts(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var heard []string
	hook := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var m struct {
			Kind   string
			Alerts []struct {
				Kind, Service string
				Recovered     bool
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		if m.Kind == "test" {
			heard = append(heard, "test")
		}
		for _, alert := range m.Alerts {
			heard = append(heard, map[bool]string{false: "+", true: "-"}[alert.Recovered]+alert.Kind+" "+alert.Service)
		}
	}))
	hook.Start()
	t.Cleanup(hook.Close)
	hears := func(want ...string) {
		t.Helper()
		var got []string
		harness.Eventually(t, "the alerts "+strings.Join(want, ", "), func() bool {
			mu.Lock()
			defer mu.Unlock()
			got, heard = append(got, heard...), nil
			return len(got) >= len(want)
		})
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("heard %q, want %q", got, want)
		}
	}
	_, port, err := net.SplitHostPort(hook.Listener.Addr().String())
	harness.Must(t, err)
	c := harness.Start(t, harness.Options{
		NoData: true, Network: true, Flags: []string{"--network", "host", "--tmpfs", "/opt/data:size=16m"},
		Env: []string{"ALERT_URL=http://127.0.0.1:" + port + "/s3cret"}, Config: `
notify:
  - url: ${ALERT_URL}
    on: [crash_loop, failed, schedule_failed, disk_low]
  - command: echo "$HERMES_ALERT_TEXT" >>/opt/data/alerts
    on: degraded
services:
  loop: {command: "exit 1"}
  broken: {command: "test -e /opt/data/mended && exec sleep infinity; exit 78"}
  often: {schedule: "@every 1s", command: "test -e /opt/data/mended"}
`})
	c.Sh(t, "head -c 15000000 /dev/zero >/opt/data/large").OK()
	hears("+crash_loop loop", "+disk_low ", "+failed broken", "+schedule_failed often")
	// With no engine, the gateway cannot run commands.
	harness.Eventually(t, "the command hears of the gateway", func() bool {
		return c.Sh(t, "grep 'gateway-default: degraded' /opt/data/alerts").Code == 0
	})

	c.Hermes(t, "service", "restart", "notify").OK()
	c.Hermes(t, "notify", "test").Exits(0).Says("Sent to http://127.0.0.1:"+port, "Sent to the command")
	hears("test")

	c.Sh(t, "rm /opt/data/large; touch /opt/data/mended; hermes service stop loop; hermes service start broken").OK()
	hears("-crash_loop loop", "-disk_low ", "-failed broken", "-schedule_failed often")
	c.Hermes(t, "events", "--since", "1h").Says("crash_loop", "disk_low", "degraded", "schedule_failed", "recovered")
	c.Hermes(t, "events", "--since", "2200-01-01").Prints("")
	c.Sh(t, "hermes status --json >/opt/data/out; hermes doctor >>/opt/data/out; cat /proc/[0-9]*/cmdline >>/opt/data/out; grep -rl s3cre[t] /opt/data").Exits(1)
}
