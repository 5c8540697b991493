package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

// attempts bounds how often a call that changes nothing is made.
const attempts = 10

// Client is a sandbox.Service that sends each call to a profile's sandbox server. It does a call in
// this process only when there is no server and none can be started.
type Client struct {
	options     Options
	startMargin time.Duration

	mu  sync.Mutex
	own sandbox.Service
}

var _ sandbox.Service = (*Client)(nil)

// NewClient returns a client, which must be closed. It connects for each call.
func NewClient(options Options) *Client { return &Client{options: options, startMargin: startMargin} }

// Close closes the sandboxes that this process opened for want of a server, if it did.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.own == nil {
		return nil
	}
	return c.own.Close()
}

func (c *Client) inProcess() sandbox.Service {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.own == nil {
		c.own = c.options.Open()
	}
	return c.own
}

// do makes a call once.
func (c *Client) do(ctx context.Context, request call, streams sandbox.Streams) (answer, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return answer{}, err
	}
	if conn == nil {
		request.Input = streams.Stdin != nil
		return dispatch(ctx, c.inProcess(), request, streams)
	}
	a, err := exchange(ctx, conn, request, streams)
	switch {
	case errors.Is(err, frame.ErrBroken) && request.Op == opExec:
		err = sandbox.Errorf(sandbox.CodeLost, "%w during the command, which may have run in part and was not run again; see why with: hermesctl logs --all", err)
	case errors.Is(err, frame.ErrBroken):
		err = sandbox.Errorf(sandbox.CodeClosed, "%w before it answered; try again", err)
	}
	return a, err
}

// ask makes a call that changes nothing, and so can outlast a gateway by being made again.
func (c *Client) ask(ctx context.Context, request call) (answer, error) {
	for attempt := 1; ; attempt++ {
		a, err := c.do(ctx, request, sandbox.Streams{})
		if sandbox.CodeOf(err) != sandbox.CodeClosed || attempt == attempts {
			return a, err
		}
	}
}

// Exec implements sandbox.Service.
func (c *Client) Exec(ctx context.Context, cmd sandbox.Command, streams sandbox.Streams) (sandbox.Result, error) {
	a, err := c.do(ctx, call{Op: opExec, Task: []byte(cmd.Task), Command: packCommand(cmd)}, streams)
	return a.Result, err
}

// Jobs implements sandbox.Service.
func (c *Client) Jobs(ctx context.Context, task string) ([]sandbox.Job, error) {
	a, err := c.ask(ctx, call{Op: opJobs, Task: []byte(task)})
	return a.Jobs, err
}

// Job implements sandbox.Service.
func (c *Client) Job(ctx context.Context, id string) (sandbox.Job, error) {
	a, err := c.ask(ctx, call{Op: opJob, ID: id})
	return a.Job, err
}

// JobOutput implements sandbox.Service. Following a job to its end outlasts a gateway.
func (c *Client) JobOutput(ctx context.Context, id string, opts sandbox.OutputOptions, w io.Writer) (sandbox.Output, error) {
	if !opts.Follow || opts.Limit != 0 {
		return c.jobOutput(ctx, id, opts, w)
	}
	// Reading what is there tells the offset from which to count, whatever is no longer kept.
	first, err := c.jobOutput(ctx, id, sandbox.OutputOptions{Offset: opts.Offset}, w)
	if err != nil {
		return first, err
	}
	seen := &position{w: cmp.Or(w, io.Discard), offset: first.Next}
	for attempt := 1; ; attempt++ {
		opts.Offset = seen.offset
		rest, err := c.jobOutput(ctx, id, opts, seen)
		if sandbox.CodeOf(err) != sandbox.CodeClosed || attempt == attempts {
			rest.Skipped += first.Skipped
			return rest, err
		}
	}
}

func (c *Client) jobOutput(ctx context.Context, id string, opts sandbox.OutputOptions, w io.Writer) (sandbox.Output, error) {
	a, err := c.do(ctx, call{Op: opJobOutput, ID: id, Output: &opts}, sandbox.Streams{Stdout: w})
	return a.Output, err
}

// position is how far a job's output has been passed on.
type position struct {
	w      io.Writer
	offset int64
}

func (p *position) Write(data []byte) (int, error) {
	n, err := p.w.Write(data)
	p.offset += int64(n)
	return n, err
}

// WaitJob implements sandbox.Service.
func (c *Client) WaitJob(ctx context.Context, id string) (sandbox.Job, error) {
	a, err := c.ask(ctx, call{Op: opWaitJob, ID: id})
	return a.Job, err
}

// KillJob implements sandbox.Service.
func (c *Client) KillJob(ctx context.Context, id string) (sandbox.Job, error) {
	a, err := c.do(ctx, call{Op: opKillJob, ID: id}, sandbox.Streams{})
	return a.Job, err
}

// Stat implements sandbox.Service.
func (c *Client) Stat(ctx context.Context, at sandbox.Path) (sandbox.FileInfo, error) {
	a, err := c.ask(ctx, callAt(opStat, at))
	return a.File, err
}

// ReadFile implements sandbox.Service.
func (c *Client) ReadFile(ctx context.Context, at sandbox.Path, w io.Writer) error {
	_, err := c.do(ctx, callAt(opReadFile, at), sandbox.Streams{Stdout: w})
	return err
}

// WriteFile implements sandbox.Service.
func (c *Client) WriteFile(ctx context.Context, at sandbox.Path, r io.Reader) (sandbox.FileInfo, error) {
	a, err := c.do(ctx, callAt(opWriteFile, at), sandbox.Streams{Stdin: r})
	return a.File, err
}

// ListFolder implements sandbox.Service.
func (c *Client) ListFolder(ctx context.Context, at sandbox.Path) ([]sandbox.FileInfo, error) {
	a, err := c.ask(ctx, callAt(opListFolder, at))
	return a.Files, err
}

// Remove implements sandbox.Service.
func (c *Client) Remove(ctx context.Context, at sandbox.Path, recursive bool) error {
	request := callAt(opRemove, at)
	request.Recursive = recursive
	_, err := c.do(ctx, request, sandbox.Streams{})
	return err
}

// ReadTar implements sandbox.Service.
func (c *Client) ReadTar(ctx context.Context, at sandbox.Path, w io.Writer) error {
	_, err := c.do(ctx, callAt(opReadTar, at), sandbox.Streams{Stdout: w})
	return err
}

// WriteTar implements sandbox.Service.
func (c *Client) WriteTar(ctx context.Context, at sandbox.Path, r io.Reader) error {
	_, err := c.do(ctx, callAt(opWriteTar, at), sandbox.Streams{Stdin: r})
	return err
}

// Status implements sandbox.Service.
func (c *Client) Status(ctx context.Context, task string) (sandbox.Status, error) {
	a, err := c.ask(ctx, call{Op: opStatus, Task: []byte(task)})
	return a.Status, err
}

// List implements sandbox.Service.
func (c *Client) List(ctx context.Context, all bool) ([]sandbox.Sandbox, error) {
	a, err := c.ask(ctx, call{Op: opList, All: all})
	return a.Sandboxes, err
}

// Reset implements sandbox.Service.
func (c *Client) Reset(ctx context.Context, task string, purge bool) error {
	_, err := c.do(ctx, call{Op: opReset, Task: []byte(task), Purge: purge}, sandbox.Streams{})
	return err
}

// Reap implements sandbox.Service.
func (c *Client) Reap(ctx context.Context, opts sandbox.ReapOptions) ([]sandbox.Sandbox, error) {
	a, err := c.do(ctx, call{Op: opReap, Reap: &opts}, sandbox.Streams{})
	return a.Sandboxes, err
}

// Health implements sandbox.Service.
func (c *Client) Health(ctx context.Context) error {
	_, err := c.ask(ctx, call{Op: opHealth})
	return err
}
