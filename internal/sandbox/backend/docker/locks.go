package docker

import (
	"context"
	"time"

	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox/backend/install"
)

func (b *Backend) idFile() install.File { return install.Of(b.opts.Volume) }

// lockTask keeps other processes from changing a task's container. Where the volume has no locks,
// or the holder is stuck, it goes on without: the container's name still keeps it the only one.
func (b *Backend) lockTask(ctx context.Context, task string) (unlock func(), err error) {
	try, unlock := b.idFile().TaskLock(b.opts.Profile, task)
	// Waiting counts as a call, so that a hung engine is reported however many are in line.
	err = b.engine.do(ctx, noTimeout, func(ctx context.Context, _ *client.Client) error {
		for until := time.Now().Add(changeTimeout); !try() && time.Now().Before(until); {
			if err := pause(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// pause waits between two looks at something that another process is changing.
func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(25 * time.Millisecond):
		return nil
	}
}

// markAlive must precede the making of a container with this process's label, or a reaper would take it.
func (b *Backend) markAlive() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive == nil {
		b.alive = b.idFile().MarkAlive(b.process)
	}
}

// isDead reports whether a process is known to have ended.
func (b *Backend) isDead(process string) bool {
	return process != b.process && b.idFile().IsDead(process)
}
