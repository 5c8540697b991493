package services

import (
	"syscall"
	"time"
)

// Run names one process of one service. Events about an earlier run are ignored.
type Run struct {
	Name string
	Seq  uint64
}

// Event is something that the machine is told.
type Event interface{ event() }

type (
	// Apply registers or updates services and removes others, in one step.
	Apply struct {
		Specs  []*Spec
		Remove []string
		// Reason explains why a new service is up or down, in place of the default.
		Reason string
	}
	// Want is an operator's request.
	Want struct {
		Name   string
		Action Action
		Reason string
	}
	// Send asks for a signal to a service's main process.
	Send struct {
		Name   string
		Signal syscall.Signal
		// Restart says that the signal is meant to end the process, so that a new one starts.
		Restart bool
	}
	// Recall gives the schedules their records from the last boot. None runs by itself before this.
	Recall struct{ Records map[string]Record }
	// PauseProfile says whether the runs of a profile's schedules are skipped.
	PauseProfile struct {
		Profile string
		Paused  bool
	}
	// Shutdown stops every service, for good.
	Shutdown struct{}
	// ClockSet says that the wall clock may have jumped.
	ClockSet struct{}
	// Tick says only that time has passed.
	Tick struct{}
	// Spawned says that a Spawn effect made a process.
	Spawned struct {
		Run Run
		PID int
	}
	// Exited says that the process has ended, or could not be made.
	Exited struct {
		Run  Run
		Exit Exit
	}
	// Checked is the result of a readiness or health check. Problem is empty when it passed.
	Checked struct {
		Run     Run
		Problem string
	}
)

// Action is what an operator can ask of a service.
type Action int

// The actions.
const (
	ActionUp Action = iota
	ActionDown
	ActionRestart
	// ActionOnce is ActionUp until the next exit.
	ActionOnce
)

func (Apply) event()        {}
func (Want) event()         {}
func (Send) event()         {}
func (Recall) event()       {}
func (PauseProfile) event() {}
func (Shutdown) event()     {}
func (ClockSet) event()     {}
func (Tick) event()         {}
func (Spawned) event()      {}
func (Exited) event()       {}
func (Checked) event()      {}

// Effect is something that the machine wants done.
type Effect interface{ effect() }

type (
	// Spawn asks for a process. The answer is Spawned and later Exited, or Exited alone. In
	// between, Checked reports on Ready.
	Spawn struct {
		Run     Run
		Spec    *Spec
		Command []string
		Ready   Ready
		// Grace, if set, is for what the process leaves behind, however it ends.
		Grace Grace
	}
	// Cancel ends the checks of a run, and keeps it from starting if it has not yet.
	Cancel struct{ Run Run }
	// Signal asks for a signal to a process, or to its whole group.
	Signal struct {
		Name   string
		PID    int
		Signal syscall.Signal
		Group  bool
		// Grace is set when the signal asks the process to end.
		Grace Grace
	}
	// EndInput asks that a piped service see the end of its input, once it has read what is there.
	EndInput struct{ Name string }
	// Probe asks for one health check, answered by Checked.
	Probe struct {
		Run  Run
		Spec *Spec
	}
	// Registered says that a service is new or has a new spec.
	Registered struct{ Spec *Spec }
	// Unregistered says that a removed service has ended and is forgotten.
	Unregistered struct{ Name string }
	// Note is news for the log and for `hermes events`.
	Note struct {
		At      time.Time
		Name    string
		Kind    Kind
		Message string
		PID     int
		Exit    *Exit
		// Trouble is set when an operator would not have wanted this.
		Trouble bool
	}
	// SaveRecord asks that a schedule's record be kept for the next boot.
	SaveRecord struct {
		Name   string
		Record Record
	}
	// GiveUp says that an essential service has failed for good.
	GiveUp struct {
		Name string
		Code int
	}
	// Quiet says that the shutdown is complete.
	Quiet struct{}
)

// Grace is what the processes that another has started get when that one has ended: Signal, and KILL
// after Timeout. Exited follows once they have ended too.
type Grace struct {
	Signal  syscall.Signal
	Timeout time.Duration
}

// Kind sorts notes.
type Kind string

// The kinds of note.
const (
	KindStart     Kind = "start"
	KindReady     Kind = "ready"
	KindExit      Kind = "exit"
	KindRestart   Kind = "restart"
	KindStop      Kind = "stop"
	KindUnhealthy Kind = "unhealthy"
	KindFailed    Kind = "failed"
	KindRemoved   Kind = "removed"

	KindScheduleFailed Kind = "schedule_failed"
	KindSkipped        Kind = "skipped"
)

func (Spawn) effect()        {}
func (Cancel) effect()       {}
func (Signal) effect()       {}
func (EndInput) effect()     {}
func (Probe) effect()        {}
func (Registered) effect()   {}
func (Unregistered) effect() {}
func (Note) effect()         {}
func (SaveRecord) effect()   {}
func (GiveUp) effect()       {}
func (Quiet) effect()        {}
