package remote

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

const (
	// startMargin is what a server gets to start in, on top of the time that its predecessor has to stop.
	startMargin = 10 * time.Second
	// The pause between attempts to connect doubles, from the first to the last of these.
	firstRetry, lastRetry = 5 * time.Millisecond, 200 * time.Millisecond
)

// Server is what a supervisor says of a profile's sandbox server.
type Server struct {
	// Expected is set when one is up, or is on its way up or down.
	Expected    bool
	StopTimeout time.Duration
	// Service and Reason name it, and say what it is doing.
	Service, Reason string
}

// Options says how a Client finds its server.
type Options struct {
	Socket string
	// Start asks for the server to be started. It is nil where nothing could start one.
	Start func(ctx context.Context) (Server, error)
	// Open returns the sandboxes to use in this process, when there is no server and none can be
	// started. It is called at most once.
	Open func() sandbox.Service
}

// connect waits for a server that exists or can be started. It returns nil, and no error, when
// there is no such server.
func (c *Client) connect(ctx context.Context) (*frame.Conn, error) {
	began := time.Now()
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		conn, err := frame.Connect(ctx, c.options.Socket)
		switch {
		case err == nil:
			return conn, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, fs.ErrPermission):
			return nil, sandbox.Errorf(sandbox.CodeFailed, "uid %d may not use the sandbox server at %s; run this as the service user", os.Geteuid(), c.options.Socket)
		}
		server, startErr := c.start(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case sandbox.CodeOf(startErr) == sandbox.CodePaused:
			return nil, startErr
		case startErr != nil:
			return nil, sandbox.Errorf(sandbox.CodeFailed, "cannot start the sandbox server: %w", startErr)
		case !server.Expected && frame.NoServer(err):
			return nil, nil
		case time.Since(began) > server.StopTimeout+c.startMargin:
			return nil, unreachable(server, c.options.Socket, time.Since(began), err)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// HasServer reports whether calls go to a server. It waits for one as a call does.
func (c *Client) HasServer(ctx context.Context) (bool, error) {
	conn, err := c.connect(ctx)
	if conn == nil {
		return false, err
	}
	return true, conn.Socket.Close()
}

func (c *Client) start(ctx context.Context) (Server, error) {
	if c.options.Start == nil {
		return Server{}, nil
	}
	return c.options.Start(ctx)
}

func unreachable(server Server, socket string, waited time.Duration, err error) error {
	waited = waited.Round(time.Second)
	if !server.Expected {
		return sandbox.Errorf(sandbox.CodeFailed, "the sandbox server at %s did not answer within %s, so nothing was run: %v; restart it", socket, waited, err)
	}
	return sandbox.Errorf(sandbox.CodeFailed, "%s did not answer within %s, so nothing was run (%s); see why with: hermesctl logs --service %[1]s", server.Service, waited, server.Reason)
}
