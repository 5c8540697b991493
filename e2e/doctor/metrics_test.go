//go:build e2e

package doctor

import (
	"io"
	"net/http"
	"strconv"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/interop/metricstest"
)

func get(t *testing.T, url, password string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	harness.Must(t, err)
	if password != "" {
		req.SetBasicAuth("prometheus", password)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	harness.Must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	harness.Must(t, err)
	return resp.StatusCode, string(text)
}

func TestMetricsFollowWhatHappens(t *testing.T) {
	t.Parallel()
	const password = "long-enough-password"
	c := start(t, harness.Options{
		Docker: true, Network: true, Config: "services: {talker: {command: 'echo 123456789; exec sleep infinity'}}\ngateway: {health: null}",
		Env: []string{"HERMES_METRICS_ADDR=:9120", "HERMES_DASHBOARD=1", "HERMES_DASHBOARD_PASSWORD=" + password, "TERMINAL_DOCKER_NETWORK=false"},
	})
	server := c.WaitState(t, "metrics", "running")
	c.WaitState(t, "dashboard", "running")
	c.Exec(t, "stat", "-c", "%u", "/proc/"+strconv.Itoa(server.PID)).Prints("10000")
	ip := c.IP(t)
	// awaits scrapes the metrics service until it gives all of these values.
	awaits := func(want map[string]float64) {
		t.Helper()
		var got metricstest.Values
		defer func() {
			if t.Failed() {
				t.Logf("the last scrape: %v", got)
			}
		}()
		harness.Eventually(t, "the metrics are right", func() bool {
			if status, text := get(t, "http://"+ip+":9120/metrics", ""); status == http.StatusOK {
				got = metricstest.Parse(t, text)
			}
			return got.Has(want)
		})
	}

	c.Hermes(t, "sandbox", "exec", "--", "true").OK()
	harness.Docker(t, "kill", c.Sandboxes(t)[0].ID).OK()
	harness.Docker(t, "wait", c.Sandboxes(t)[0].ID).OK()
	c.Hermes(t, "sandbox", "exec", "--", "exit 4").Exits(4)
	c.Hermes(t, "service", "signal", "talker", "KILL").OK()
	awaits(map[string]float64{
		"hermes_service_up talker": 1, "hermes_service_restarts_total talker": 1, "hermes_service_processes talker": 1,
		"hermes_service_log_bytes_total talker": 20, "hermes_service_log_dropped_lines_total talker": 0,
		"hermes_commands_total default ok": 1, "hermes_commands_total default nonzero": 1, "hermes_command_duration_seconds default": 2,
		"hermes_sandboxes_created_total default": 1, "hermes_sandboxes_recovered_total default": 1, "hermes_sandboxes_reaped_total default": 0,
		"hermes_gateway_answering default": 1, "hermes_gateway_degraded default": 0,
	})

	printed := metricstest.Parse(t, c.Hermes(t, "metrics").Exits(0).Stdout)
	same(t, "the gateway's memory is measured", printed["hermes_service_memory_bytes gateway-default default"] > 1<<20, true)
	same(t, "its CPU is measured", printed["hermes_service_cpu_seconds_total gateway-default default"] > 0, true)

	status, _ := get(t, "http://"+ip+":9119/metrics", "")
	same(t, "the dashboard's status without a password", status, http.StatusUnauthorized)
	_, text := get(t, "http://"+ip+":9119/metrics", password)
	same(t, "the dashboard's metrics", metricstest.Parse(t, text)["hermes_service_up dashboard"], 1)

	c.Hermes(t, "service", "signal", "gateway-default", "STOP").OK()
	c.Hermes(t, "service", "stop", "talker").OK()
	awaits(map[string]float64{"hermes_gateway_answering default": 0, "hermes_service_up talker": 0, "hermes_service_wanted_up talker": 0})
	c.Hermes(t, "service", "signal", "gateway-default", "CONT").OK()
}
