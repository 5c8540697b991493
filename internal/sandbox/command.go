package sandbox

import (
	"io"
	"time"
)

// Command is something to run. It has a Line or an Argv; with a Terminal and neither, it is an
// interactive shell.
type Command struct {
	Task string   `json:"task,omitempty"`
	Line string   `json:"line,omitempty"`
	Argv []string `json:"argv,omitempty"`
	// Workdir and Env hold for this command only.
	Workdir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Timeout zero is none. Nil is the profile's setting, but none for a job or a terminal.
	Timeout *time.Duration `json:"timeout,omitempty"`
	// Background starts a job and returns at once, with Result.Job set. A job reads end of file,
	// unless it has a Terminal or StdinOpen: see Terminals.
	Background bool `json:"background,omitempty"`
	StdinOpen  bool `json:"stdin_open,omitempty"`
	// Stateless leaves the shell's folder and variables as they were, whatever the command does.
	Stateless bool `json:"stateless,omitempty"`
	// Direct runs Argv as `docker exec` would: with no shell around it, and none of the shell's state
	// read or saved. It gets the container's environment, the settings' variables and Env, and runs
	// in Workdir or else where a new shell starts. A program that is not found is exit code 127.
	Direct bool `json:"direct,omitempty"`
	// MergeOutput makes stderr the same pipe as stdout, so that Stdout gets both in their exact order.
	MergeOutput bool `json:"merge_output,omitempty"`
	// Terminal runs the command on a terminal, all of whose output goes to Stdout. A job's is 24 by 80
	// if it has no size.
	Terminal *Terminal `json:"terminal,omitempty"`
}

// Terminal describes the caller's terminal.
type Terminal struct {
	Type string `json:"type,omitempty"` // The value of TERM.
	Size Size   `json:"size"`
}

// Size is a terminal's size in characters.
type Size struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// Streams connects a command to its caller. Any field may be nil. Stdout, Stderr, Notice and
// Progress are never called at the same time.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Resize         <-chan Size
	// Notice gets each line of Result.Notices as soon as it is known.
	Notice func(line string)
	// Progress gets lines about a slow step before the command, such as pulling the image.
	Progress func(line string)
}

// The exit codes that are not the command's own.
const (
	ExitTimeout     = 124
	ExitSandbox     = 125
	ExitBadWorkdir  = 126
	ExitInterrupted = 130
)

// Result is how a command ended.
type Result struct {
	ExitCode int  `json:"exit_code"`
	TimedOut bool `json:"timed_out"`
	// Cwd is the shell's folder after the command.
	Cwd      string        `json:"cwd"`
	Duration time.Duration `json:"duration"`
	// Notices say what the caller should know: what a recovery lost, which limit was hit.
	Notices []string `json:"notices,omitempty"`
	Job     *Job     `json:"job,omitempty"`
	// CwdBefore is the shell's folder before the command. It is for the audit record, and crosses no socket.
	CwdBefore string `json:"-"`
}
