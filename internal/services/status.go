package services

import (
	"fmt"
	"syscall"
	"time"

	"hermes-supervisor/internal/text/parse"
)

// State is what a service is, as opposed to what is wanted of it.
type State string

// The states.
const (
	Waiting  State = "waiting"
	Starting State = "starting"
	Running  State = "running"
	Stopping State = "stopping"
	Backoff  State = "backoff"
	Stopped  State = "stopped"
	Done     State = "done"
	Failed   State = "failed"
	// Scheduled is a scheduled service between its runs.
	Scheduled State = "scheduled"
)

// Exit is how a process ended, or why it never began.
type Exit struct {
	// Code is the exit code, or 128+N after signal N.
	Code   int
	Signal syscall.Signal
	// Problem says why the process could not be started.
	Problem string
	At      time.Time
}

func (e Exit) String() string {
	switch {
	case e.Problem != "":
		return "could not start: " + e.Problem
	case e.Signal != 0:
		return "was killed by signal " + parse.SignalName(e.Signal)
	}
	return fmt.Sprintf("exited with code %d", e.Code)
}

// Status is a copy of one service's state.
type Status struct {
	Spec     *Spec
	State    State
	Since    time.Time
	Reason   string
	WantedUp bool
	PID      int
	Started  time.Time
	LastExit *Exit
	// Restarts counts the restarts that nobody asked for.
	Restarts int
	// Failures counts the exits that nobody asked for, and missed checks that ended a process.
	Failures int
	// Blocked is set while it waits for a service that is not on its way up.
	Blocked   bool
	Healthy   bool
	CrashLoop bool
	Paused    bool
	// CameUp is set once it has been up, for as long as it stays wanted.
	CameUp bool
	// Once is set when its next exit is its last.
	Once bool
	// Finishing is set while PID is that of its finish command.
	Finishing bool
	// NextRun and LastRun are for a scheduled service. NextRun is zero while that is stopped.
	NextRun time.Time
	LastRun *Result
}

// Up reports whether the service has reached what "up" means for its kind.
func (s Status) Up() bool { return s.State == Running || s.State == Done || s.State == Scheduled }

func (s *service) status(now time.Time) Status {
	return Status{
		Spec: s.spec, State: s.state, Since: s.since, Reason: s.reason, WantedUp: s.wanted,
		PID: s.process.pid, Started: s.process.started, LastExit: s.lastExit,
		Restarts: s.restarts, Failures: s.failures, Blocked: s.blocked,
		Healthy:   s.process.misses == 0,
		CrashLoop: s.crashLooping(now),
		Paused:    s.process.paused,
		CameUp:    s.cameUp, Once: s.once, Finishing: s.process.finishing,
		NextRun: s.plan.next, LastRun: s.plan.last,
	}
}
