package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"

	"hermes-supervisor/internal/sandbox/remote/frame"
)

const statsPath = "/v1/stats"

// The values of Health.Status.
const (
	StatusOK       = "ok"
	StatusDegraded = "degraded"
)

// Health is the answer of GET /health.
type Health struct {
	Status string `json:"status"`
	// Reason says why it is degraded, and what to do.
	Reason  string `json:"reason,omitempty"`
	Profile string `json:"profile"`
}

// Stats is the answer of GET /v1/stats. Its counts start with the gateway's process.
type Stats struct {
	Health
	Version   string    `json:"version"`
	PID       int       `json:"pid"`
	StartedAt time.Time `json:"started_at"`
	// Listen is the TCP address that it serves, if any.
	Listen     string        `json:"listen,omitempty"`
	Goroutines int           `json:"goroutines"`
	Running    int           `json:"running_commands"`
	Commands   CommandCounts `json:"commands"`
	Latency    Histogram     `json:"command_seconds"`
	// JobsStarted counts background jobs. Each is counted in Commands when it ends.
	JobsStarted uint64        `json:"jobs_started"`
	Sandboxes   SandboxCounts `json:"sandboxes"`
	Audit       AuditCounts   `json:"audit"`
}

// AuditCounts counts the lines that could not be written to the audit record.
type AuditCounts struct {
	Lost int64 `json:"lost"`
	// Unsaved is those of them that the record's folder does not tell of yet.
	Unsaved int64 `json:"unsaved"`
}

// CommandCounts counts commands by how they ended.
type CommandCounts struct {
	OK          uint64 `json:"ok"`
	NonZero     uint64 `json:"nonzero"`
	TimedOut    uint64 `json:"timed_out"`
	Interrupted uint64 `json:"interrupted"`
	// Failed is for failures of the sandbox, and Refused for commands over the limit.
	Failed  uint64 `json:"failed"`
	Refused uint64 `json:"refused"`
}

// SandboxCounts counts what happened to sandboxes.
type SandboxCounts struct {
	Created   uint64 `json:"created"`
	Recovered uint64 `json:"recovered"`
	Replaced  uint64 `json:"replaced"`
	Reaped    uint64 `json:"reaped"`
}

// Histogram has the shape of a Prometheus histogram: its buckets are cumulative.
type Histogram struct {
	Count   uint64   `json:"count"`
	Sum     float64  `json:"sum"`
	Buckets []Bucket `json:"buckets"`
}

// Bucket counts the values up to a bound.
type Bucket struct {
	UpTo  float64 `json:"le"`
	Count uint64  `json:"count"`
}

// FetchStats asks the gateway that serves this unix socket.
func FetchStats(ctx context.Context, socket string) (Stats, error) {
	var stats Stats
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://gateway"+statsPath, nil)
	if err != nil {
		return stats, err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return frame.Dial(ctx, socket)
	}}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return stats, fmt.Errorf("no gateway answers at %s: %w", socket, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return stats, fmt.Errorf("the gateway at %s answered %s", socket, resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&stats)
	return stats, err
}
