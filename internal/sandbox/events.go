package sandbox

import "time"

// EventKind says what happened to a sandbox.
type EventKind string

// The kinds of event. The message of a recovery, a waking, a replacement or a warning is also a notice
// for the caller of the next command.
const (
	EventCreated   EventKind = "created"
	EventRecovered EventKind = "recovered"
	EventReplaced  EventKind = "replaced"
	EventReaped    EventKind = "reaped"
	EventRemoved   EventKind = "removed" // By a reset, or because it was not to be persisted.
	EventSlept     EventKind = "slept"
	EventWoken     EventKind = "woken"
	EventWarning   EventKind = "warning"
	EventProgress  EventKind = "progress" // Goes to Streams.Progress only.
)

// Event is something that happened to a sandbox.
type Event struct {
	Kind        EventKind
	Task        string
	ContainerID string
	// Message is one line that stands by itself.
	Message string
}

// CommandRecord is a finished command, fit for a log.
type CommandRecord struct {
	Task string
	// Command is its first 200 characters, with forwarded secrets masked.
	Command  string
	Duration time.Duration
	// ExitCode is ExitCode(Err) when there is an error.
	ExitCode int
	// Job is the id of the background job that it started. The record is then only of the start, and
	// the exit code comes to Hooks.Job.
	Job string
	Err error
}

// Hooks lets the owner of a Pool log and count. Any may be nil; all are called concurrently.
type Hooks struct {
	Command func(CommandRecord)
	// Listener returns the TCP address on which the owner serves links. Without it none can be made.
	Listener func() (string, error)
	// Revoked is called for each link that is revoked, so that the owner can end its connections.
	Revoked func(Link)
	// Job is called with a job as it starts, in the state JobRunning, and once more when it has ended.
	Job   func(Job)
	Event func(Event)
}
