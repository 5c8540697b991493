// Package services holds the service specs and the state machine that keeps each service in
// the state that is wanted of it. It starts no process itself and knows nothing of profiles.
package services

import (
	"reflect"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/identity"
)

// Spec is all that makes one service differ from another. It is never changed once applied.
type Spec struct {
	Name string
	// Oneshot services run to completion, and are up once they have exited with 0. One with
	// no command is up at once.
	Oneshot bool
	// Schedule, if set, says when a oneshot runs. Nothing needs such a service.
	Schedule *Schedule
	Process  Process
	// Needs names the services that are up before this one starts, and stop after it.
	Needs []string
	// After is only an order. If these are wanted up, they have been up before this one starts,
	// and in a shutdown they stop after it. Starting or stopping one leaves the other alone.
	After []string
	// PipeTo names the service whose standard input gets this one's standard output. That one is
	// Piped, and is in After.
	PipeTo string
	Piped  bool
	// Enabled is whether it is wanted up when it is first registered.
	Enabled bool
	// Essential services end the supervisor when they fail for good.
	Essential bool
	Restart   Restart
	Ready     Ready
	Health    *Health
	Stop      Stop
	Finish    *Finish
	Logs      Logs
}

// Process is how a service's commands are run.
type Process struct {
	Command []string
	User    identity.Identity
	Dir     string
	// Env holds NAME=value entries, which win over EnvFile and the supervisor's environment.
	Env     []string
	EnvFile string
	// EnvFileAsRoot is set when only root can have chosen or changed EnvFile.
	EnvFileAsRoot bool
	// Withhold lists prefixes of the supervisor's variables that the service does not inherit.
	Withhold []string
	// CleanEnv makes Env and EnvFile the whole environment.
	CleanEnv bool
	// KeepGroup spares what is left of the process group when the main process ends, until the shutdown.
	KeepGroup bool
	// Proxied is set when the main process only passes signals on to its child. KILL and STOP cannot be
	// passed on, so they go to the whole group, as does the CONT that undoes a STOP.
	Proxied bool
	// Guard, if set, is asked before each start of the command or of its finish command.
	Guard Guard
	// Origin and Profile decide, while isolation is on, whether it is an agent and whose. Profile is set
	// for a gateway, a sandbox server, and a service with the key `profile`.
	Origin  Origin
	Profile string
}

// Origin says who chose a command.
type Origin int

// The origins. The least trusted is the zero value.
const (
	FromElsewhere Origin = iota
	// FromConfig is root's configuration.
	FromConfig
	// FromCommandLine is the container's command.
	FromCommandLine
)

// A Guard can forbid a start. It may block, and is compared by value.
type Guard interface{ Check() error }

// Policy says which exits are followed by a restart.
type Policy string

// The restart policies.
const (
	Always    Policy = "always"
	OnFailure Policy = "on-failure"
	Never     Policy = "never"
)

// Restart is what happens when a service exits unasked. A code of 0 means there is none.
type Restart struct {
	Policy Policy
	// AgainCode asks for a restart without backoff.
	AgainCode int
	// GiveUpCode fails the service until an operator starts it.
	GiveUpCode int
	// GiveUpAfter, unless 0, is the number of failures in a row that does the same.
	GiveUpAfter int
}

// Check is one question to a running service. Only one of TCP, HTTP and Exec is set.
type Check struct {
	TCP  string
	HTTP string
	// Socket is the unix socket through which HTTP is asked.
	Socket string
	Exec   []string
}

// Ready is how a started service shows that it is up. With neither Check nor NotifyFD, it is
// up as soon as it is started.
type Ready struct {
	Check *Check
	// NotifyFD is the descriptor on which the service writes a newline.
	NotifyFD int
	// Timeout, unless 0, bounds the wait for readiness, or for a oneshot's end.
	Timeout time.Duration
}

// Awaited reports whether the service has to show that it is ready.
func (r Ready) Awaited() bool { return r.Check != nil || r.NotifyFD != 0 }

// Health is a check that a running service must keep passing.
type Health struct {
	Check    Check
	Interval time.Duration
	Timeout  time.Duration
	Failures int
}

// Stop is how a service is asked to end.
type Stop struct {
	Signal  syscall.Signal
	Timeout time.Duration
	// LeftoverTimeout, unless 0, is a shorter limit for what the main process leaves behind.
	LeftoverTimeout time.Duration
	// Last keeps it up in a shutdown until all others have stopped, but for those that it holds.
	Last bool
}

// Finish is a clean-up command. A longrun's runs after each exit, and is given the exit code
// (256 after a signal) and the signal's number. A oneshot's runs when it is stopped after success.
type Finish struct {
	Command []string
	// More are arguments that follow the exit code and the signal.
	More []string
	// Timeout, unless 0, is when it is killed.
	Timeout time.Duration
	// GiveUpCode, unless 0, is the exit code with which it forbids a restart.
	GiveUpCode int
}

// Logs is where a service's output goes. Without Dir there is no file.
type Logs struct {
	Dir       string
	MaxSizeMB int
	Keep      int
	Console   bool
}

// sameRun reports whether a process started under a can carry on under b.
func sameRun(a, b Spec) bool {
	if a.Schedule != nil && b.Schedule != nil {
		return true // A run ends as it began, and the next one has the new spec.
	}
	a.Enabled, a.Logs = b.Enabled, b.Logs
	return reflect.DeepEqual(a, b)
}
