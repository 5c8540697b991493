// Package control is the supervisor's control API as its callers see it: the JSON that
// crosses the socket, and a client.
package control

import "time"

// Manager is how status output names this supervisor.
const Manager = "hermes-supervisor (container supervisor)"

// Service is the status of one service.
type Service struct {
	Name string `json:"name"`
	// Profile is set for a gateway.
	Profile string `json:"profile,omitempty"`
	// Type is longrun or oneshot.
	Type string `json:"type"`
	// State is waiting, starting, running, stopping, backoff, stopped, scheduled, done or failed.
	State string `json:"state"`
	// Wanted is up or down.
	Wanted string `json:"wanted"`
	// Enabled says whether the configuration starts it at boot.
	Enabled bool `json:"enabled"`
	// PID is 0 when no process runs. It is also the id of the service's process group.
	PID      int `json:"pid"`
	Restarts int `json:"restarts"`
	// Since is when State was entered.
	Since time.Time `json:"since"`
	// Started is when the present process was started.
	Started  time.Time `json:"started,omitzero"`
	LastExit *Exit     `json:"last_exit"`
	Reason   string    `json:"reason"`
	// Healthy is false while a health check is missing.
	Healthy bool `json:"healthy"`
	// CrashLoop is true while it keeps exiting soon after each start.
	CrashLoop bool `json:"crash_loop"`
	// Paused is true between a STOP and a CONT sent through this API.
	Paused bool `json:"paused,omitempty"`
	// ProfilePaused is true while the profile that it belongs to is paused.
	ProfilePaused bool `json:"profile_paused,omitempty"`
	// Once is true when it will not be restarted after its next exit.
	Once bool `json:"once,omitempty"`
	// Finishing is true while PID is that of its finish command.
	Finishing bool `json:"finishing,omitempty"`
	// ReadyCheck is true when it has to show that it is ready.
	ReadyCheck bool `json:"ready_check,omitempty"`
	// IntentUnsaved is true for a gateway while the disk refuses the record of what is wanted.
	IntentUnsaved bool `json:"intent_unsaved,omitempty"`
	// ServedBy names the profile whose gateway does this gateway's work, so that it needs no process.
	ServedBy string `json:"served_by,omitempty"`
	// Schedule is set for a service that has one. NextRun is zero while that is stopped.
	Schedule string    `json:"schedule,omitempty"`
	NextRun  time.Time `json:"next_run,omitzero"`
	LastRun  *Run      `json:"last_run,omitempty"`
	// Workdir is its working folder, if it has one of its own.
	Workdir      string `json:"workdir,omitempty"`
	LogBytes     uint64 `json:"log_bytes"`
	DroppedLines uint64 `json:"dropped_lines"`
}

// Up reports whether the service has reached what "up" means for its type.
func (s Service) Up() bool {
	return s.State == "running" || s.State == "done" || s.State == "scheduled"
}

// RunFailed reports whether the service has a schedule that is on, and whose last run failed.
func (s Service) RunFailed() bool { return s.Wanted == "up" && s.LastRun != nil && s.LastRun.Failed }

// Run is how a run of a scheduled service went.
type Run struct {
	Started time.Time `json:"started"`
	// Ended is zero if the supervisor ended first.
	Ended  time.Time `json:"ended,omitzero"`
	Code   int       `json:"code"`
	Failed bool      `json:"failed"`
	// Outcome completes "the run …".
	Outcome string `json:"outcome"`
}

// Exit is how a process ended.
type Exit struct {
	// Code is the exit code, or 128+N after signal N.
	Code   int       `json:"code"`
	Signal string    `json:"signal,omitempty"`
	At     time.Time `json:"at"`
}

// Exits is the answer of GET /v1/services/{name}/exits: the recent exits of a service, the oldest first.
type Exits struct {
	Exits []Exit `json:"exits"`
}

// Status is the answer of GET /v1/status.
type Status struct {
	Manager string    `json:"manager"`
	Version string    `json:"version"`
	PID     int       `json:"pid"`
	Since   time.Time `json:"since"`
	// ConfigError says why the last edit of the configuration was not applied.
	ConfigError string `json:"config_error,omitempty"`
	// Standby says who holds the data volume, while this supervisor waits for it.
	Standby string `json:"standby,omitempty"`
	// Restoring is true during boot, while Services may lack some gateways.
	Restoring bool `json:"restoring,omitempty"`
	// Isolation is true when agents are confined. IsolationProblem says why none can start.
	Isolation        bool      `json:"isolation"`
	IsolationProblem string    `json:"isolation_problem,omitempty"`
	Services         []Service `json:"services"`
}

// Health is the answer of GET /v1/health.
type Health struct {
	Healthy  bool     `json:"healthy"`
	Problems []string `json:"problems"`
}

// Event is one line of GET /v1/events.
type Event struct {
	Seq     uint64    `json:"seq"`
	Time    time.Time `json:"time"`
	Service string    `json:"service,omitempty"`
	// Kind is start, ready, exit, restart, stop, unhealthy, added, removed, reload, skipped, a kind of Problem, or recovered.
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
	PID    int    `json:"pid,omitempty"`
	Exit   *Exit  `json:"exit,omitempty"`
}

// Action is something that an operator asks of a service.
type Action string

// The actions, each the last part of POST /v1/services/{name}/{action}.
const (
	Start   Action = "start"
	Stop    Action = "stop"
	Restart Action = "restart"
	// Once starts the service and does not restart it when it exits.
	Once Action = "once"
)

// Error is the body of every answer that is not a success.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Log holds the last lines of a service that failed to start.
	Log []string `json:"log,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// The values of Error.Code.
const (
	CodeBadRequest     = "bad_request"
	CodeForbidden      = "forbidden"
	CodeUnknown        = "unknown_service"
	CodeNotRunning     = "not_running"
	CodeStartFailed    = "start_failed"
	CodeIntentNotSaved = "intent_not_saved"
	CodeBadConfig      = "bad_config"
	CodeProfilePaused  = "profile_paused"
	CodeStandby        = "standby"
	CodeShuttingDown   = "shutting_down"
	CodeFailed         = "failed"
)
