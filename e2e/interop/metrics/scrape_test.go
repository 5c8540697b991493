// These tests read a scrape with Prometheus's own parser and linter. They need no Docker.
package metrics_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/e2e/interop/metricstest"
	"hermes-supervisor/internal/admin/metrics"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func newRunDir(t *testing.T) paths.RunDir {
	dir, err := os.MkdirTemp("", "run") // The path of t.TempDir is too long for a socket.
	check.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	check.Must(t, os.Mkdir(paths.RunDir(dir).Gateways(), 0o700))
	return paths.RunDir(dir)
}

func listen(t *testing.T, socket string) net.Listener {
	listener, err := net.Listen("unix", socket)
	check.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func answer[T control.Status | httpapi.Stats](t *testing.T, socket string, value T) {
	handler := func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(value) }
	go http.Serve(listen(t, socket), http.HandlerFunc(handler)) //nolint:errcheck // It ends with the listener.
}

func TestHungGatewaysHoldUpNeitherTheScrapeNorTheOthers(t *testing.T) {
	runDir := newRunDir(t)
	status := control.Status{Version: "a \"quoted\"\nversion"}
	for _, profile := range append(strings.Fields("own well"), strings.Fields(strings.Repeat("hung ", 100))...) {
		if profile == "hung" {
			profile = fmt.Sprint("hung", len(status.Services))
			listen(t, runDir.GatewaySocket(profile))
		}
		status.Services = append(status.Services, control.Service{Name: paths.GatewayService(profile), Profile: profile, State: "running", PID: 1 << 30, DroppedLines: 7})
	}
	answer(t, runDir.ControlSocket(), status)
	answer(t, runDir.GatewaySocket("well"), httpapi.Stats{
		Health: httpapi.Health{Status: httpapi.StatusDegraded}, Commands: httpapi.CommandCounts{TimedOut: 2}, Sandboxes: httpapi.SandboxCounts{Reaped: 5},
		Latency: httpapi.Histogram{Count: 3, Sum: 9.5, Buckets: []httpapi.Bucket{{UpTo: 0.5, Count: 1}, {UpTo: 5, Count: 2}}},
	})

	text, err := metrics.New(runDir).Text(t.Context())
	check.Must(t, err)
	got := metricstest.Parse(t, string(text))
	if !got.Has(metricstest.Values{
		"hermes_build_info " + status.Version: 1, "hermes_service_log_dropped_lines_total gateway-own own": 7,
		"hermes_gateway_answering hung2": 0, "hermes_gateway_answering hung101": 0, "hermes_gateway_answering well": 1,
		"hermes_gateway_degraded well": 1, "hermes_commands_total well timed_out": 2, "hermes_sandboxes_reaped_total well": 5,
	}) {
		t.Errorf("got %v", got)
	}
	check.Contains(t, string(text), `_bucket{profile="well",le="0.5"} 1`, `_bucket{profile="well",le="+Inf"} 3`, `_sum{profile="well"} 9.5`)
	if _, asked := got["hermes_gateway_answering own"]; asked {
		t.Error("a gateway that is someone's own program counts as not answering")
	}
}

func TestAScrapeWithNoSupervisorFails(t *testing.T) {
	w := httptest.NewRecorder()
	metrics.New(newRunDir(t)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	check.Equal(t, w.Code, http.StatusServiceUnavailable)
	check.Contains(t, w.Body.String(), "the supervisor is not running")
}
