package ops

import (
	"context"
	"io"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/patch"
	"hermes-supervisor/internal/text/search"
)

// Handler carries out calls. Embedded in a type that has a Close method, it makes a sandbox.Service.
type Handler func(context.Context, Call, sandbox.Streams) (Answer, error)

// Exec implements sandbox.Service.
func (h Handler) Exec(ctx context.Context, cmd sandbox.Command, streams sandbox.Streams) (sandbox.Result, error) {
	a, err := h(ctx, Call{Op: Exec, Task: wire.Exact(cmd.Task), Command: packCommand(cmd)}, streams)
	return a.Result, err
}

// Jobs implements sandbox.Service.
func (h Handler) Jobs(ctx context.Context, task string) ([]sandbox.Job, error) {
	a, err := h(ctx, Call{Op: Jobs, Task: wire.Exact(task)}, sandbox.Streams{})
	return a.Jobs, err
}

// Job implements sandbox.Service.
func (h Handler) Job(ctx context.Context, id string) (sandbox.Job, error) {
	a, err := h(ctx, Call{Op: Job, ID: id}, sandbox.Streams{})
	return a.Job, err
}

// JobOutput implements sandbox.Service.
func (h Handler) JobOutput(ctx context.Context, id string, opts sandbox.OutputOptions, w io.Writer) (sandbox.Output, error) {
	a, err := h(ctx, Call{Op: JobOutput, ID: id, Output: &opts}, sandbox.Streams{Stdout: w})
	return a.Output, err
}

// WaitJob implements sandbox.Service.
func (h Handler) WaitJob(ctx context.Context, id string) (sandbox.Job, error) {
	a, err := h(ctx, Call{Op: WaitJob, ID: id}, sandbox.Streams{})
	return a.Job, err
}

// KillJob implements sandbox.Service.
func (h Handler) KillJob(ctx context.Context, id string) (sandbox.Job, error) {
	a, err := h(ctx, Call{Op: KillJob, ID: id}, sandbox.Streams{})
	return a.Job, err
}

// Stat implements sandbox.Service.
func (h Handler) Stat(ctx context.Context, at sandbox.Path) (sandbox.FileInfo, error) {
	a, err := h(ctx, callAt(Stat, at), sandbox.Streams{})
	return a.File, err
}

// ReadFile implements sandbox.Service.
func (h Handler) ReadFile(ctx context.Context, at sandbox.Path, w io.Writer) error {
	_, err := h(ctx, callAt(ReadFile, at), sandbox.Streams{Stdout: w})
	return err
}

// WriteFile implements sandbox.Service.
func (h Handler) WriteFile(ctx context.Context, at sandbox.Path, r io.Reader) (sandbox.FileInfo, error) {
	a, err := h(ctx, callAt(WriteFile, at), sandbox.Streams{Stdin: r})
	return a.File, err
}

// Patch implements sandbox.Service.
func (h Handler) Patch(ctx context.Context, at sandbox.Path, edit patch.Edit) (sandbox.PatchResult, error) {
	request := callAt(Patch, at)
	request.Edit = edit
	a, err := h(ctx, request, sandbox.Streams{})
	return a.Patched, err
}

// Search implements sandbox.Service.
func (h Handler) Search(ctx context.Context, at sandbox.Path, query search.Query) (search.Result, error) {
	request := callAt(Search, at)
	request.Query = query
	a, err := h(ctx, request, sandbox.Streams{})
	return a.Found, err
}

// ListFolder implements sandbox.Service.
func (h Handler) ListFolder(ctx context.Context, at sandbox.Path) ([]sandbox.FileInfo, error) {
	a, err := h(ctx, callAt(ListFolder, at), sandbox.Streams{})
	return a.Files, err
}

// Remove implements sandbox.Service.
func (h Handler) Remove(ctx context.Context, at sandbox.Path, recursive bool) error {
	request := callAt(Remove, at)
	request.Recursive = recursive
	_, err := h(ctx, request, sandbox.Streams{})
	return err
}

// ReadTar implements sandbox.Service.
func (h Handler) ReadTar(ctx context.Context, at sandbox.Path, w io.Writer) error {
	_, err := h(ctx, callAt(ReadTar, at), sandbox.Streams{Stdout: w})
	return err
}

// WriteTar implements sandbox.Service.
func (h Handler) WriteTar(ctx context.Context, at sandbox.Path, r io.Reader) error {
	_, err := h(ctx, callAt(WriteTar, at), sandbox.Streams{Stdin: r})
	return err
}

// Status implements sandbox.Service.
func (h Handler) Status(ctx context.Context, task string) (sandbox.Status, error) {
	a, err := h(ctx, Call{Op: Status, Task: wire.Exact(task)}, sandbox.Streams{})
	return a.Status, err
}

// List implements sandbox.Service.
func (h Handler) List(ctx context.Context, all bool) ([]sandbox.Sandbox, error) {
	a, err := h(ctx, Call{Op: List, All: all}, sandbox.Streams{})
	return a.Sandboxes, err
}

// Reset implements sandbox.Service.
func (h Handler) Reset(ctx context.Context, task string, purge bool) error {
	_, err := h(ctx, Call{Op: Reset, Task: wire.Exact(task), Purge: purge}, sandbox.Streams{})
	return err
}

// Reap implements sandbox.Service.
func (h Handler) Reap(ctx context.Context, opts sandbox.ReapOptions) ([]sandbox.Sandbox, error) {
	a, err := h(ctx, Call{Op: Reap, Reap: &opts}, sandbox.Streams{})
	return a.Sandboxes, err
}

// Health implements sandbox.Service.
func (h Handler) Health(ctx context.Context) error {
	_, err := h(ctx, Call{Op: Health}, sandbox.Streams{})
	return err
}
