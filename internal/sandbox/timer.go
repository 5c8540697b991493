package sandbox

import (
	"context"
	"sync/atomic"
	"time"
)

// settingTimer is the goroutine behind a setting that holds a duration, which exists only while that is set.
type settingTimer struct {
	every atomic.Int64
	// stop is guarded by the pool's mutex.
	stop context.CancelFunc
}

// setTimer starts, changes or stops a timer.
func (p *Pool) setTimer(timer *settingTimer, every time.Duration, run func(context.Context, time.Duration)) {
	if !p.config.Resident || timer.every.Load() == int64(every) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if timer.every.Swap(int64(every)) == int64(every) || p.ctx.Err() != nil {
		return
	}
	if timer.stop != nil {
		timer.stop()
	}
	if every > 0 {
		var ctx context.Context
		ctx, timer.stop = context.WithCancel(p.ctx)
		p.background.Go(func() { run(ctx, every) })
	}
}
