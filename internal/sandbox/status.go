package sandbox

import "time"

// Two states of a sandbox. The others are the engine's words: created, paused, exited, dead.
const (
	StateAbsent  = "absent"
	StateRunning = "running"
)

// Sandbox is one container, or one task of the local backend.
type Sandbox struct {
	ContainerID string    `json:"container_id"`
	Name        string    `json:"name,omitempty"`
	State       string    `json:"state"`
	Image       string    `json:"image"`
	Task        string    `json:"task"`
	Profile     string    `json:"profile"`
	CreatedAt   time.Time `json:"created_at,omitzero"`
	// Sleeping marks one that was stopped for being idle, or by a pause. It is not reaped.
	Sleeping bool `json:"sleeping,omitempty"`
	// Usage is set only by Service.Usage, and where the backend can measure.
	Usage *Usage `json:"usage,omitempty"`
	// Foreign marks one that this install did not make, and so never uses or reaps.
	Foreign bool `json:"foreign,omitempty"`
}

// Condition is State in the words that people are shown.
func (s Sandbox) Condition() string {
	if s.Sleeping {
		return "sleeping"
	}
	return s.State
}

// Status is a sandbox and what its owner should know about it.
type Status struct {
	Sandbox
	Backend string `json:"backend"`
	// Transport is how sandboxd is reached, on a backend that has more than one way: "socket" or "exec".
	Transport string `json:"transport,omitempty"`
	// Workspace is where the sandbox's workspace is kept, seen from the gateway.
	Workspace     string `json:"workspace,omitempty"`
	ProfilePaused bool   `json:"profile_paused,omitempty"`
	// ReplacePending is set when the next command will replace the sandbox, since the settings have changed.
	ReplacePending bool `json:"replace_pending,omitempty"`
	// Notices name changes that wait for a reset, limits that were skipped, a stand-in image.
	Notices []string `json:"notices,omitempty"`
	// Defaults maps each setting that comes from supervisor.yaml to its file and line.
	Defaults map[string]string `json:"defaults,omitempty"`
	// MissingEnv lists the variables that skills require and that are not forwarded.
	MissingEnv []string `json:"missing_env,omitempty"`
}

// ReapOptions chooses what Reap removes.
type ReapOptions struct {
	DryRun bool `json:"dry_run,omitempty"`
	// OlderThan nil is the reaper's age.
	OlderThan *time.Duration `json:"older_than,omitempty"`
	// All includes the default task's persisted sandbox.
	All bool `json:"all,omitempty"`
}
