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

// sleep reports whether ctx outlasted the wait, which early may cut short.
func sleep(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// watchHealth asks the sandboxes whether commands could run, so that /health never has to.
func (s *server) watchHealth(ctx context.Context, checked chan<- struct{}) {
	check := func() {
		err := s.CheckSettings()
		if err == nil {
			err = s.limiter.Health(ctx)
		}
		if ctx.Err() == nil {
			s.state.report(sandboxPart, err)
		}
	}
	check()
	close(checked)
	for sleep(ctx, healthGap, nil) && sleep(ctx, healthEvery, s.recheck) {
		check()
	}
}

// afterCommand has the health checked at once when a command's fate is at odds with it.
func (s *server) afterCommand(err error) {
	code := sandbox.CodeOf(err)
	broken, degraded := code == sandbox.CodeNoEngine || code == sandbox.CodeBadSettings, s.state.health().Reason != ""
	if broken != degraded {
		select {
		case s.recheck <- struct{}{}:
		default:
		}
	}
}

// watchEnv applies edits to the TCP settings. The sandboxes read their own settings for each command.
func (s *server) watchEnv(ctx context.Context) {
	for sleep(ctx, envEvery, nil) {
		s.applyEnv(ctx)
	}
}

func (s *server) applyEnv(ctx context.Context) {
	wanted, err := s.variables.Load(s.Profile, os.Getenv)
	if err == nil {
		if err = s.tcp.apply(ctx, wanted); err != nil {
			err = fmt.Errorf("the %s* edit is not in force: %w", s.variables.prefix, err)
		}
	}
	if ctx.Err() == nil {
		s.state.report(listenerPart, err)
	}
}

// returnMemory gives the heap back when the gateway falls quiet. The runtime would take minutes,
// and a host runs many gateways that are mostly idle.
func (s *server) returnMemory(ctx context.Context) {
	const quiet, worthwhile = 256 << 10, 1 << 20
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before, returned uint64
	for sleep(ctx, memoryEvery, nil) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < quiet && now-returned > worthwhile {
			debug.FreeOSMemory()
			returned = now
		}
		before = now
	}
}
