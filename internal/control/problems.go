package control

import (
	"context"
	"net/http"
	"time"
)

// The kinds of problem, which are kinds of event too.
const (
	CrashLoop      = "crash_loop"
	Failed         = "failed"
	Degraded       = "degraded"
	ScheduleFailed = "schedule_failed"
	DiskLow        = "disk_low"
	LogsDropped    = "logs_dropped"
)

// Recovered is the kind of event that ends a problem.
const Recovered = "recovered"

// ProblemKinds returns every kind of problem.
func ProblemKinds() []string {
	return []string{CrashLoop, Failed, Degraded, ScheduleFailed, DiskLow, LogsDropped}
}

// Problem is something that is wrong now, and that an operator should hear of.
type Problem struct {
	Kind string `json:"kind"`
	// Service is "" for a problem of the whole container.
	Service string    `json:"service,omitempty"`
	Reason  string    `json:"reason"`
	Since   time.Time `json:"since"`
}

// Same reports whether two sightings are of one problem.
func (p Problem) Same(other Problem) bool { return p.Kind == other.Kind && p.Service == other.Service }

// Problems is the answer of GET /v1/problems.
type Problems struct {
	// Since is when the supervisor started.
	Since    time.Time `json:"since"`
	Problems []Problem `json:"problems"`
}

// Problems returns what is wrong now.
func (c *Client) Problems(ctx context.Context) (Problems, error) {
	return call[Problems](ctx, c, http.MethodGet, "/v1/problems")
}

// NotifyService is the service that sends alerts, and NotifyVariable gives it its Receivers as JSON.
const (
	NotifyService  = "notify"
	NotifyVariable = "SUPERVISOR_NOTIFY"
)

// Receiver is an entry of `notify`. It has a URL, which is a secret, or a command.
type Receiver struct {
	URL     string   `json:"url,omitempty"`
	Command []string `json:"command,omitempty"`
	// On lists the kinds of problem that it hears of.
	On []string `json:"on"`
}
