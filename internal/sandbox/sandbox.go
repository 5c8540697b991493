// Package sandbox runs commands in a profile's sandboxes. Service is what the CLI, the HTTP API
// and MCP are fronts for; Pool implements it over a Backend, which supplies the places to run in.
package sandbox

import (
	"context"
	"io"
	"time"
)

// DefaultTask is the task of a request that names none.
const DefaultTask = "default"

// Service is one profile's sandboxes. It is safe for concurrent use. An empty task means
// DefaultTask. An error is an *Error, the context's, or that of a reader or writer passed in.
//
// Whatever comes out of a sandbox (output, names, paths, archives) is untrusted.
type Service interface {
	// Exec runs a command at most once. A non-zero exit and a timeout are results, not errors.
	// Ending ctx ends the command's process tree. Once Exec has returned it writes nothing more,
	// but one Read of Stdin may still be waiting.
	Exec(ctx context.Context, cmd Command, streams Streams) (Result, error)

	// Jobs lists a task's background jobs, oldest first. It makes no sandbox.
	Jobs(ctx context.Context, task string) ([]Job, error)
	// Job describes one job. A job's id says which task it belongs to.
	Job(ctx context.Context, id string) (Job, error)
	// JobOutput copies a job's stdout and stderr, as they were interleaved, to w.
	JobOutput(ctx context.Context, id string, opts OutputOptions, w io.Writer) (Output, error)
	// WaitJob returns when the job has ended.
	WaitJob(ctx context.Context, id string) (Job, error)
	// KillJob ends a job's process tree. It is no error if the job has ended already.
	KillJob(ctx context.Context, id string) (Job, error)

	// Stat describes a file, following links.
	Stat(ctx context.Context, at Path) (FileInfo, error)
	// ReadFile copies a regular file to w. A folder is CodeIsFolder, before anything is written.
	ReadFile(ctx context.Context, at Path, w io.Writer) error
	// WriteFile replaces a file with all of r, or leaves it as it was. It makes missing folders,
	// follows links, and keeps an existing file's mode and owner.
	WriteFile(ctx context.Context, at Path, r io.Reader) (FileInfo, error)
	// ListFolder lists a folder by name, without following the links in it.
	ListFolder(ctx context.Context, at Path) ([]FileInfo, error)
	// Remove deletes a file, a link or an empty folder; with recursive, any folder.
	Remove(ctx context.Context, at Path, recursive bool) error
	// ReadTar writes a tar of a file or folder to w. Names start with its last path element.
	ReadTar(ctx context.Context, at Path, w io.Writer) error
	// WriteTar unpacks a tar into a folder, which it makes if need be.
	WriteTar(ctx context.Context, at Path, r io.Reader) error

	// Status describes a task's sandbox. It makes none: the state may be StateAbsent.
	Status(ctx context.Context, task string) (Status, error)
	// List returns the profile's sandboxes; with all, those of other profiles and installs too.
	List(ctx context.Context, all bool) ([]Sandbox, error)
	// Reset removes a task's sandbox; with purge, its folders too.
	Reset(ctx context.Context, task string, purge bool) error
	// Reap removes abandoned sandboxes and returns them.
	Reap(ctx context.Context, opts ReapOptions) ([]Sandbox, error)

	// Health is nil when commands can run, else the reason why not. It makes no sandbox.
	Health(ctx context.Context) error
	// Close ends the commands still running and removes the sandboxes that are not persisted.
	Close() error
}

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
	// Background starts a job and returns at once, with Result.Job set. A job has no stdin.
	Background bool `json:"background,omitempty"`
	// Stateless leaves the shell's folder and variables as they were, whatever the command does.
	Stateless bool `json:"stateless,omitempty"`
	// Direct runs Argv as `docker exec` would: with no shell around it, and none of the shell's state
	// read or saved. It gets the container's environment, the settings' variables and Env, and runs
	// in Workdir or else where a new shell starts. A program that is not found is exit code 127.
	Direct bool `json:"direct,omitempty"`
	// MergeOutput makes stderr the same pipe as stdout, so that Stdout gets both in their exact order.
	MergeOutput bool `json:"merge_output,omitempty"`
	// Terminal runs the command on a terminal, all of whose output goes to Stdout.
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
}

// JobState is how a background job is doing.
type JobState string

// The states of a job.
const (
	JobRunning  JobState = "running"
	JobExited   JobState = "exited"
	JobKilled   JobState = "killed"
	JobTimedOut JobState = "timed_out"
	// JobLost is a job that was running when its sandbox or sandboxd went away.
	JobLost JobState = "lost"
)

// Job is a command in the background.
type Job struct {
	ID   string `json:"id"`
	Task string `json:"task"`
	// Command is the start of the command, with forwarded secrets masked.
	Command string   `json:"command"`
	State   JobState `json:"state"`
	// ExitCode is nil while the job runs, and ExitSandbox if it was lost.
	ExitCode  *int      `json:"exit_code,omitempty"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// OutputBytes counts all that the job has printed, kept or not.
	OutputBytes int64 `json:"output_bytes"`
}

// OutputOptions selects a part of a job's output.
type OutputOptions struct {
	// Offset counts from the job's first byte or, when negative, back from its last.
	Offset int64 `json:"offset,omitempty"`
	// Limit is the most bytes to copy; zero is all.
	Limit int64 `json:"limit,omitempty"`
	// Follow goes on copying until the job ends.
	Follow bool `json:"follow,omitempty"`
}

// Output says what JobOutput copied.
type Output struct {
	// Next is the offset to ask for next.
	Next int64 `json:"next"`
	// Skipped counts the bytes asked for that are no longer kept.
	Skipped int64 `json:"skipped"`
	Job     Job   `json:"job"`
}

// Path is a path inside a task's sandbox. A relative one starts at the shell's folder, and "~"
// is the sandbox's home.
type Path struct {
	Task string `json:"task,omitempty"`
	Path string `json:"path"`
}

// FileType is the kind of a file.
type FileType string

// The kinds of file.
const (
	TypeFile   FileType = "file"
	TypeFolder FileType = "folder"
	TypeLink   FileType = "link"
	TypeOther  FileType = "other"
)

// FileInfo describes a file in a sandbox.
type FileInfo struct {
	Name    string    `json:"name"`
	Path    string    `json:"path"` // Absolute.
	Type    FileType  `json:"type"`
	Size    int64     `json:"size"`
	Mode    string    `json:"mode"` // Octal, such as "0644".
	ModTime time.Time `json:"modified_at"`
	Target  string    `json:"target,omitempty"` // Of a link.
}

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
	// Foreign marks one that this install did not make, and so never uses or reaps.
	Foreign bool `json:"foreign,omitempty"`
}

// Status is a sandbox and what its owner should know about it.
type Status struct {
	Sandbox
	Backend string `json:"backend"`
	// Workspace is where the sandbox's workspace is kept, seen from the gateway.
	Workspace string `json:"workspace,omitempty"`
	// Notices name changes that wait for a reset, limits that were skipped, a stand-in image.
	Notices []string `json:"notices,omitempty"`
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
