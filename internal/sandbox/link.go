package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// A link in use is broken after silentBeats beats in which nothing came. Counting beats, not
	// time, forgives this process for having been suspended itself.
	beat        = 500 * time.Millisecond
	silentBeats = 10
	// lateAnswer is how long sandboxd may take before the backend is asked whether it is paused.
	lateAnswer = 250 * time.Millisecond
	// answerTimeout bounds the wait for a greeting, and for Ready behind a slow login shell.
	answerTimeout = 20 * time.Second
)

var (
	errSilent   = errors.New("it did not answer for 5 s")
	errNoAnswer = errors.New("it took too long to answer")
	errHungUp   = errors.New("the sandbox, or sandboxd in it, was stopped or removed")
)

// link is one stream to a sandboxd, shared by all requests of a task.
type link struct {
	backend Backend
	conn    Conn
	session *wire.Client
	welcome wire.Welcome
	// policy is the version of the isolation policy under which the backend allowed the sandbox.
	policy string
	// environ caches the environment of a sandboxd that lacks wire.CanRunDirect.
	environ atomic.Pointer[[]string]
	// relay is set while the link carries the sandbox's network.
	relay atomic.Pointer[egress.Relay]
	// passing goes to sandboxd with the next write.
	passing atomic.Pointer[os.File]
	heard   atomic.Bool
	wake    chan struct{}

	mu      sync.Mutex
	users   int
	retired bool
	reason  error
}

// Read lets the heartbeat see that bytes arrive.
func (l *link) Read(p []byte) (int, error) {
	n, err := l.conn.Read(p)
	l.heard.Store(true)
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	sent := 0
	if file := l.passing.Swap(nil); file != nil {
		sent = pass(l.socket(), file, p)
	}
	n, err := l.conn.Write(p[sent:])
	return sent + n, err
}

func (l *link) Close() error { return l.conn.Close() }

// greet starts the session.
func (l *link) greet(ctx context.Context, report func(Event)) (wire.Welcome, error) {
	// The goroutine may outlive a failed wait, so these are read only after it has succeeded.
	var session *wire.Client
	var welcome wire.Welcome
	greeted := make(chan error, 1)
	go func() {
		var err error
		session, welcome, err = wire.Dial(l)
		greeted <- err
	}()
	if err := l.await(ctx, greeted, report); err != nil {
		l.conn.Close()
		return wire.Welcome{}, err
	}
	l.session, l.welcome, l.wake = session, welcome, make(chan struct{}, 1)
	go l.watch()
	return welcome, nil
}

// await waits for an answer from sandboxd. While that is late it has the backend resume a paused
// sandbox, or say that there is no use in waiting. Once there is a heartbeat, a backend that
// cannot tell is no reason to stop.
func (l *link) await(ctx context.Context, answer <-chan error, report func(Event)) error {
	late := time.NewTimer(lateAnswer)
	defer late.Stop()
	var revived chan error // Not nil while the backend is being asked.
	var engineErr error
	for started := time.Now(); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-late.C:
			if time.Since(started) > answerTimeout {
				return errNoAnswer
			}
			revived = make(chan error, 1)
			go func(result chan<- error) { result <- l.conn.Revive(ctx, report) }(revived)
		case engineErr = <-revived:
			if CodeOf(engineErr) == CodeNoSandbox || engineErr != nil && l.session == nil {
				return engineErr
			}
			revived = nil
			late.Reset(2 * lateAnswer)
		case err := <-answer:
			switch {
			case revived == nil:
			case err == nil:
				// If it was the backend that got sandboxd to answer, its notice is due first.
				select {
				case <-revived: //nolint:errcheck // sandboxd has answered, whatever the engine says.
				case <-time.After(lateAnswer):
				}
			default:
				engineErr = <-revived
			}
			if err != nil && CodeOf(engineErr) == CodeNoEngine {
				return engineErr // Asking the engine again would only double the wait.
			}
			return err
		}
	}
}

// watch is the heartbeat. It runs only while the link is in use, so an idle one costs nothing.
func (l *link) watch() {
	for {
		select {
		case <-l.session.CloseChan():
			return
		case <-l.wake:
		}
		for silent := 0; l.inUse(); {
			select {
			case <-l.session.CloseChan():
				return
			case <-time.After(beat):
			}
			if silent++; l.heard.Swap(false) {
				silent = 0
			}
			switch silent {
			case 1:
				go l.session.Ping() //nolint:errcheck // Any byte that arrives counts as the answer.
			case silentBeats:
				l.fail(errSilent)
			}
		}
	}
}

func (l *link) inUse() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.users > 0
}

func (l *link) use() {
	l.mu.Lock()
	l.users++
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) release() {
	l.mu.Lock()
	l.users--
	done := l.retired && l.users == 0
	l.mu.Unlock()
	if done {
		l.session.Close()
	}
}

// retire closes the link once the requests on it, and the sandbox's connections, have ended.
func (l *link) retire() {
	l.mu.Lock()
	l.retired = true
	l.users++
	l.mu.Unlock()
	if relay := l.relay.Load(); relay != nil {
		relay.WhenIdle(l.release)
	} else {
		l.release()
	}
}

// fail closes the link now. Only the first reason is kept.
func (l *link) fail(reason error) {
	if errors.Is(reason, io.EOF) || errors.Is(reason, io.ErrUnexpectedEOF) || l.session.IsClosed() {
		reason = errHungUp
	}
	l.mu.Lock()
	if l.reason == nil {
		l.reason = reason
	}
	l.mu.Unlock()
	l.session.Close()
}

// broke fails the link, and returns the reason that it first failed for.
func (l *link) broke(reason error) error {
	l.fail(reason)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reason
}
