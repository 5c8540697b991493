package gateway

import (
	"context"
	"fmt"
	"os"
	"time"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
)

// A server at rest wakes only for the supervisor's health check, and does its own checks then.
const (
	// healthEvery is how old the health may be before a question about it has it checked. A degraded
	// server checks that often by itself, and a sound one that nobody asks every unaskedEvery.
	healthEvery  = 5 * time.Second
	unaskedEvery = 30 * time.Second
	// healthGap is the least time between two checks, however often one is asked for.
	healthGap = 250 * time.Millisecond

	// envEvery is how often .env is read where a late edit would matter: see watchEnv.
	envEvery = time.Second
	// settleTime lets an edit finish before it is read.
	settleTime = 500 * time.Millisecond
)

// wakeup asks a loop for a pass. Requests that come before the pass count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) ask() {
	select {
	case w <- struct{}{}:
	default:
	}
}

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
	s.checkHealth(ctx)
	close(checked)
	for heap := newHeapTrimmer(); s.awaitCheck(ctx, time.Now()); heap.trim() {
		s.rereadEnv.ask()
		s.checkHealth(ctx)
	}
}

func (s *server) checkHealth(ctx context.Context) {
	err := s.CheckSettings()
	if err == nil {
		err = s.limiter.Health(ctx)
	}
	if ctx.Err() == nil {
		s.state.report(sandboxPart, err)
	}
}

// awaitCheck waits until the next check is due, and reports whether the server still runs.
func (s *server) awaitCheck(ctx context.Context, last time.Time) bool {
	due := time.NewTimer(unaskedEvery)
	defer due.Stop()
	if s.state.health().Reason != "" {
		due.Reset(healthEvery)
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-due.C:
			return true
		case <-s.recheck:
			return sleep(ctx, healthGap-time.Since(last), nil)
		case <-s.edited:
			due.Reset(healthEvery - time.Since(last))
		case <-s.asked:
			if time.Since(last) >= healthEvery {
				return true
			}
		}
	}
}

// health answers a question from the last check.
func (s *server) health() httpapi.Health {
	s.asked.ask()
	return s.state.health()
}

// afterCommand has the health checked at once when a command's fate is at odds with it.
func (s *server) afterCommand(err error) {
	code := sandbox.CodeOf(err)
	broken, degraded := code == sandbox.CodeNoEngine || code == sandbox.CodeBadSettings, s.state.health().Reason != ""
	if broken != degraded {
		s.recheck.ask()
	}
}

// watchEnv applies edits to the TCP settings. The sandboxes read their own settings for each command.
//
// Some mounts deliver no events, so it also reads the file at each health check, and every second while there
// is a key that may have to be revoked or a port that may come free.
func (s *server) watchEnv(ctx context.Context) {
	folder := watchFolder(s.Profile.Home)
	defer folder.close()
	for ctx.Err() == nil {
		watched := folder.arm()
		var poll <-chan time.Time
		if applied := s.applyEnv(ctx); !applied || !watched || s.tcp.address() != "" {
			poll = time.After(envEvery)
		}
		select {
		case <-ctx.Done():
		case <-poll:
		case <-s.rereadEnv:
		case <-folder.changed:
			sleep(ctx, settleTime, nil)
			s.edited.ask()
		}
	}
}

func (s *server) applyEnv(ctx context.Context) (applied bool) {
	wanted, err := s.variables.Load(s.Profile, os.Getenv)
	if err == nil {
		if err = s.tcp.apply(ctx, wanted); err != nil {
			err = fmt.Errorf("the %s* edit is not in force: %w", s.variables.prefix, err)
		}
	}
	if ctx.Err() == nil {
		s.state.report(listenerPart, err)
	}
	return err == nil
}
