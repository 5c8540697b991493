package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"
)

// restoreCounts returns the two numbers of gateways that the row "restore" compares.
func restoreCounts(quick bool) (few, many int) {
	if quick {
		return 10, 100
	}
	return 100, 1000
}

func countOfGateways(count int) string { return fmt.Sprintf("ours, %d gateways", count) }

// restores boots a small volume and a large one in turn.
func (b *bench) restores(ctx context.Context) error {
	few, many := restoreCounts(b.quick)
	small, err := b.newVolume(ctx, few)
	large, otherErr := b.newVolume(ctx, many)
	if err := errors.Join(err, otherErr); err != nil {
		return err
	}
	for range b.rounds(3) {
		for _, v := range []volume{small, large} {
			if err := b.restore(ctx, v); err != nil {
				return err
			}
		}
	}
	return nil
}

// restore records the time until the last gateway is ready. The supervisor notes that moment, so asking it late
// changes nothing.
func (b *bench) restore(ctx context.Context, v volume) error {
	syscall.Sync()
	if err := pause(ctx, gap); err != nil {
		return err
	}
	in, err := b.bootVolume(ctx, v)
	if err != nil {
		return err
	}
	var took time.Duration
	for _, g := range in.gateways {
		took = max(took, g.ready.Sub(in.started))
	}
	b.record("restore", countOfGateways(len(v.profiles)), milliseconds(took))
	// The engine may be slow to answer a thousand at once, which is no fault of theirs.
	err = eventually(ctx, func() error { return in.checkHealth(ctx) })
	return errors.Join(in.annotate(err), in.close())
}
