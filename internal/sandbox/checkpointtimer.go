package sandbox

import (
	"context"
	"time"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/checkpoint"
	"hermes-supervisor/internal/sandbox/wire"
)

func (p *Pool) checkpointEvery(ctx context.Context, every time.Duration) {
	// A failure that lasts is told once.
	for failed := map[string]Code{}; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
		s, backend, err := p.load()
		if err != nil {
			continue // Commands report the settings, and Health the engine.
		}
		boxes, _ := backend.List(ctx, s, false)
		failing := map[string]Code{}
		for _, box := range boxes {
			if box.State != StateRunning {
				continue
			}
			err := p.checkpointIfChanged(ctx, box.Task)
			code := CodeOf(err)
			if failing[box.Task] = code; err != nil && ctx.Err() == nil && code != CodeNoSandbox && code != failed[box.Task] {
				p.emit(Event{Kind: EventWarning, Task: box.Task, Message: "terminal.checkpoint_every: " + err.Error()})
			}
		}
		failed = failing
	}
}

// checkpointIfChanged has a stream of its own. So it starts no sandbox, and does not count as a use of one.
func (p *Pool) checkpointIfChanged(ctx context.Context, name string) error {
	c, err := p.checkpointer(name)
	if err != nil {
		return err
	}
	defer c.close(ctx)
	l, err := p.dial(ctx, &task{name: name}, c.settings, c.backend, operation{purpose: ForWatch})
	if err != nil {
		return err
	}
	defer l.retire()
	if !l.welcome.Serves(wire.OpScan) {
		return errOutdated(name, wire.OpScan)
	}
	c.do = func(ctx context.Context, op operation) error {
		if err := op.complete(ctx, l, &op.request); err != nil {
			return err
		}
		return l.query(ctx, op)
	}
	if err := c.lock(ctx, true); err != nil || checkpoint.HasPending(c.settings.Home(), name) {
		return err
	}
	if err := c.survey(ctx, false); err != nil {
		return err
	}
	d, err := c.take(ctx, c.settings.CheckpointMaxSize)
	if err != nil || !c.store.IsNews(d, c.records) {
		return c.notTaken(err)
	}
	if d.MadeBy, err = checkpoint.ByTimer, checkNew(c.records, "", checkpoint.ByTimer); err == nil {
		err = c.addWithinLimits(ctx, d, false)
	}
	if err == nil {
		p.config.Audit.Write(audit.Record{Kind: audit.Checkpoint, Task: name, Action: "create", Checkpoint: checkpointID(d.ID, name), Detail: "terminal.checkpoint_every"})
	}
	return c.notTaken(err)
}
