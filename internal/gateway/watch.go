package gateway

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"hermes-supervisor/internal/sandbox"
)

// The gateway polls: a profile's files may be on a mount that delivers no events, and each of
// many gateways would use up one of the user's few inotify instances.
const (
	envEvery    = time.Second
	healthEvery = 5 * time.Second
	// healthGap is the least time between two checks, however often one is asked for.
	healthGap   = 250 * time.Millisecond
	memoryEvery = 5 * time.Second
)

// pause reports whether ctx outlasted the wait, which early may cut short.
func pause(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// watchHealth asks the sandboxes whether commands could run, so that /health never has to.
func (g *gateway) watchHealth(ctx context.Context, checked chan<- struct{}) {
	check := func() {
		err := g.CheckSettings()
		if err == nil {
			err = g.limiter.Health(ctx)
		}
		if ctx.Err() == nil {
			g.state.report(sandboxPart, err)
		}
	}
	check()
	close(checked)
	for pause(ctx, healthGap, nil) && pause(ctx, healthEvery, g.recheck) {
		check()
	}
}

// afterCommand has the health checked at once when a command's fate is at odds with it.
func (g *gateway) afterCommand(err error) {
	code := sandbox.CodeOf(err)
	broken, degraded := code == sandbox.CodeNoEngine || code == sandbox.CodeBadSettings, g.state.health().Reason != ""
	if broken != degraded {
		select {
		case g.recheck <- struct{}{}:
		default:
		}
	}
}

// watchEnv applies edits to API_SERVER_*. The sandboxes read their own settings for each command.
func (g *gateway) watchEnv(ctx context.Context) {
	for pause(ctx, envEvery, nil) {
		wanted, err := LoadTCP(g.Profile, os.Getenv)
		if err == nil {
			if err = g.tcp.apply(ctx, wanted); err != nil {
				err = fmt.Errorf("the API_SERVER_* edit is not in force: %w", err)
			}
		}
		if ctx.Err() == nil {
			g.state.report(listenerPart, err)
		}
	}
}

// returnMemory gives the heap back when the gateway falls quiet. The runtime would take minutes,
// and a host runs many gateways that are mostly idle.
func (g *gateway) returnMemory(ctx context.Context) {
	const quiet, worthwhile = 256 << 10, 1 << 20
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before, returned uint64
	for pause(ctx, memoryEvery, nil) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < quiet && now-returned > worthwhile {
			debug.FreeOSMemory()
			returned = now
		}
		before = now
	}
}
