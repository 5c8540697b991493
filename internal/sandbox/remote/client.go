package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

// attempts bounds how often a call that changes nothing is made.
const attempts = 10

// Client is a sandbox.Service that sends each call to a profile's sandbox server. It does a call in
// this process only when there is no server and none can be started.
type Client struct {
	ops.Handler
	options     Options
	startMargin time.Duration

	mu  sync.Mutex
	own sandbox.Service
}

var _ sandbox.Service = (*Client)(nil)

// NewClient returns a client, which must be closed. It connects for each call.
func NewClient(options Options) *Client {
	c := &Client{options: options, startMargin: startMargin}
	c.Handler = c.handle
	return c
}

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
func (c *Client) do(ctx context.Context, request ops.Call, streams sandbox.Streams) (ops.Answer, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return ops.Answer{}, err
	}
	if conn == nil {
		return ops.Dispatch(ctx, c.inProcess(), request, streams)
	}
	a, err := exchange(ctx, conn, request, streams)
	switch {
	case errors.Is(err, frame.ErrBroken) && request.Op == ops.Exec:
		err = sandbox.Errorf(sandbox.CodeLost, "%w", frame.ErrLost)
	case errors.Is(err, frame.ErrBroken):
		err = sandbox.Errorf(sandbox.CodeClosed, "%w before it answered; try again", err)
	}
	return a, err
}

// handle makes a call. One that changes nothing outlasts a server by being made again.
func (c *Client) handle(ctx context.Context, request ops.Call, streams sandbox.Streams) (ops.Answer, error) {
	for attempt := 1; ; attempt++ {
		a, err := c.do(ctx, request, streams)
		if !request.Repeatable() || sandbox.CodeOf(err) != sandbox.CodeClosed || attempt == attempts {
			return a, err
		}
	}
}

// JobOutput implements sandbox.Service. Following a job to its end outlasts a gateway.
func (c *Client) JobOutput(ctx context.Context, id string, opts sandbox.OutputOptions, w io.Writer) (sandbox.Output, error) {
	if !opts.Follow || opts.Limit != 0 {
		return c.Handler.JobOutput(ctx, id, opts, w)
	}
	// Reading what is there tells the offset from which to count, whatever is no longer kept.
	first, err := c.Handler.JobOutput(ctx, id, sandbox.OutputOptions{Offset: opts.Offset}, w)
	if err != nil {
		return first, err
	}
	seen := &position{w: cmp.Or(w, io.Discard), offset: first.Next}
	for attempt := 1; ; attempt++ {
		opts.Offset = seen.offset
		rest, err := c.Handler.JobOutput(ctx, id, opts, seen)
		if sandbox.CodeOf(err) != sandbox.CodeClosed || attempt == attempts {
			rest.Skipped += first.Skipped
			return rest, err
		}
	}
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
