package gateway

import (
	"context"
	"errors"
	"io"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
)

// maxCommands is how many commands a gateway runs at once, through all its fronts together.
const maxCommands = 64

// gate is the sandboxes as the fronts see them: it holds commands to their limit, and ends what
// would hold up a stop.
type gate struct {
	sandbox.Service
	slots     chan struct{}
	onRefusal func()
	// open ends when no more work is taken, and grace when running commands have had their time.
	open, grace         context.Context
	refuse, endCommands context.CancelFunc
}

func newGate(service sandbox.Service, onRefusal func()) *gate {
	g := &gate{Service: service, slots: make(chan struct{}, maxCommands), onRefusal: onRefusal}
	g.open, g.refuse = context.WithCancel(context.Background())
	g.grace, g.endCommands = context.WithCancel(context.Background())
	return g
}

func errStopping() error {
	return sandbox.Errorf(sandbox.CodeClosed, "the gateway is stopping; try again when it is back")
}

func (g *gate) running() int { return len(g.slots) }

// Close ends the commands that still run, and closes the sandboxes.
func (g *gate) Close() error {
	g.refuse()
	g.endCommands()
	return g.Service.Close()
}

// until returns a context that also ends with limit.
func until(ctx, limit context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(limit, cancel)
	return ctx, func() { stop(); cancel() }
}

func (g *gate) Exec(ctx context.Context, cmd sandbox.Command, streams sandbox.Streams) (sandbox.Result, error) {
	if g.open.Err() != nil {
		return sandbox.Result{}, errStopping()
	}
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	default:
		g.onRefusal()
		return sandbox.Result{}, sandbox.Errorf(httpapi.CodeBusy, "the gateway is at its limit of %d commands at once, and did not run this one; try again when one has ended, and run long ones in the background", maxCommands)
	}
	ctx, done := until(ctx, g.grace)
	defer done()
	result, err := g.Service.Exec(ctx, cmd, streams)
	if errors.Is(err, context.Canceled) && g.grace.Err() != nil {
		err = sandbox.Errorf(sandbox.CodeLost, "the gateway stopped, and ended the command after %s; it was not run again. A background job would have carried on", drainTime)
	}
	return result, err
}

// WaitJob gives up when the gateway stops: the job goes on, and the caller can wait again.
func (g *gate) WaitJob(ctx context.Context, id string) (sandbox.Job, error) {
	ctx, done := until(ctx, g.open)
	defer done()
	job, err := g.Service.WaitJob(ctx, id)
	return job, g.explain(err)
}

// JobOutput gives up following, as WaitJob does.
func (g *gate) JobOutput(ctx context.Context, id string, opts sandbox.OutputOptions, w io.Writer) (sandbox.Output, error) {
	if !opts.Follow {
		return g.Service.JobOutput(ctx, id, opts, w)
	}
	ctx, done := until(ctx, g.open)
	defer done()
	output, err := g.Service.JobOutput(ctx, id, opts, w)
	return output, g.explain(err)
}

func (g *gate) explain(err error) error {
	if errors.Is(err, context.Canceled) && g.open.Err() != nil {
		return errStopping()
	}
	return err
}
