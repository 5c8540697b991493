// Package sandbox runs commands in a profile's sandboxes. Service is what the CLI, the HTTP API
// and MCP are fronts for; Pool implements it over a Backend, which supplies the places to run in.
package sandbox

import (
	"context"
	"io"
	"time"

	"hermes-supervisor/internal/text/patch"
	"hermes-supervisor/internal/text/search"
)

// DefaultTask is the task of a request that names none.
const DefaultTask = "default"

// Service is one profile's sandboxes. It is safe for concurrent use. An empty task means
// DefaultTask. An error is an *Error, the context's, or that of a reader or writer passed in.
//
// Whatever comes out of a sandbox (output, names, paths, archives) is untrusted.
//
// Package ops says what a new method needs.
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
	Terminals

	// Stat describes a file, following links. Like every read, it takes the sandbox as it is, and
	// gives CodeNotFound for a task that is not the default and has no sandbox or folders.
	Stat(ctx context.Context, at Path) (FileInfo, error)
	// ReadFile copies a regular file to w. A folder is CodeIsFolder, before anything is written.
	ReadFile(ctx context.Context, at Path, w io.Writer) error
	// WriteFile replaces a file with all of r, or leaves it as it was. It makes missing folders,
	// follows links, and keeps an existing file's mode, owner and hard links.
	WriteFile(ctx context.Context, at Path, r io.Reader) (FileInfo, error)
	// Patch replaces text in a file, as one step among all patches and writes. It keeps what WriteFile keeps.
	// Text that is missing, or is there too often, is CodeMismatch, and nothing has changed.
	Patch(ctx context.Context, at Path, edit patch.Edit) (PatchResult, error)
	// Search finds lines or names in a file or a folder. Reaching its limit or its timeout is a result.
	Search(ctx context.Context, at Path, query search.Query) (search.Result, error)
	// ListFolder lists a folder by name, without following the links in it.
	ListFolder(ctx context.Context, at Path) ([]FileInfo, error)
	// Remove deletes a file, a link or an empty folder; with recursive, any folder.
	Remove(ctx context.Context, at Path, recursive bool) error
	// ReadTar writes a tar of a file or folder to w. Names start with its last path element.
	ReadTar(ctx context.Context, at Path, w io.Writer) error
	// WriteTar unpacks a tar into a folder, which it makes if need be.
	WriteTar(ctx context.Context, at Path, r io.Reader) error

	// Ports lists the TCP ports that a task's programs listen on, by number. It makes and starts no sandbox.
	Ports(ctx context.Context, task string) ([]Port, error)
	// ConnectPort copies r to a port and the port to w, until the port ends. The end of r is passed on. If
	// nothing listens, the error is CodePortClosed. Once it has returned, one Read of r may still be waiting.
	ConnectPort(ctx context.Context, to Endpoint, r io.Reader, w io.Writer) error
	// Expose makes a new link to a port that listens. A life of zero is DefaultLinkLife.
	Expose(ctx context.Context, to Endpoint, life time.Duration) (Link, error)
	// Links lists the links that are in force, of all tasks, oldest first.
	Links(ctx context.Context) ([]Link, error)
	// Unexpose revokes links, ends their connections, and returns them. Finding none is CodeNotFound.
	Unexpose(ctx context.Context, which LinkFilter) ([]Link, error)

	// CreateCheckpoint saves a task's files, shell state and packages, whole or not at all. Its jobs go on.
	CreateCheckpoint(ctx context.Context, req CheckpointRequest) (Checkpoint, error)
	// Checkpoints lists a task's checkpoints, oldest first. It needs no sandbox.
	Checkpoints(ctx context.Context, task string) ([]Checkpoint, error)
	// DiffCheckpoint lists the paths that have been added, changed and removed since a checkpoint.
	DiffCheckpoint(ctx context.Context, req CheckpointRequest) (Diff, error)
	// RestoreCheckpoint takes a checkpoint, and then brings back another, or some of its paths. One that is
	// cut off is finished by the task's next request.
	RestoreCheckpoint(ctx context.Context, req CheckpointRequest) (Restored, error)
	// DeleteCheckpoint removes a checkpoint, and frees what only it needed.
	DeleteCheckpoint(ctx context.Context, req CheckpointRequest) error
	// Fork makes a new task that starts as another is, or as it was at a checkpoint.
	Fork(ctx context.Context, req CheckpointRequest) (Forked, error)

	// Status describes a task's sandbox. It makes none: the state may be StateAbsent.
	Status(ctx context.Context, task string) (Status, error)
	// List returns the profile's sandboxes; with all, those of other profiles and installs too.
	List(ctx context.Context, all bool) ([]Sandbox, error)
	// Usage is List with what each sandbox uses, which takes a moment to sample. It starts none.
	Usage(ctx context.Context, all bool) ([]Sandbox, error)
	// Reset removes a task's sandbox; with purge, its folders too.
	Reset(ctx context.Context, task string, purge bool) error
	// Reap removes abandoned sandboxes and returns them.
	Reap(ctx context.Context, opts ReapOptions) ([]Sandbox, error)

	// Health is nil when commands can run, else the reason why not. It makes no sandbox.
	Health(ctx context.Context) error
	// Close ends the commands still running and removes the sandboxes that are not persisted.
	Close() error
}
