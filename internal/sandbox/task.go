package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// Limits on tasks.
const (
	MaxTasks    = 256
	maxTaskName = 200
	maxNotices  = 16
)

// task is what a Pool knows about one task's sandbox.
type task struct {
	name string
	// users and idle are guarded by the pool's mutex.
	users int
	idle  []*time.Timer

	// changing is the lock that is held to connect or to reset, which may take minutes. It guards the fields below.
	changing  chan struct{}
	container string
	reinstall bool
	upgrades  backoff
	// failure, from failedAt, is shared with those who were waiting for the lock meanwhile.
	failure  error
	failedAt time.Time

	mu      sync.Mutex
	link    *link
	notices []string
}

func taskName(typed string) (string, error) {
	if len(typed) > maxTaskName || !utf8.ValidString(typed) || strings.ContainsFunc(typed, unicode.IsControl) {
		return "", Errorf(CodeInvalid, "%.60q is not a task name: use up to %d bytes of printable text", typed, maxTaskName)
	}
	return cmp.Or(typed, DefaultTask), nil
}

func (t *task) lock(ctx context.Context) error {
	select {
	case t.changing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *task) unlock() { <-t.changing }

func (t *task) currentLink() *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.link
}

// swapLink returns the link that was there before.
func (t *task) swapLink(l *link) *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	l, t.link = t.link, l
	return l
}

func (t *task) addNotice(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.notices) < maxNotices && !slices.Contains(t.notices, line) {
		t.notices = append(t.notices, line)
	}
}

func (t *task) takeNotices() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	notices := t.notices
	t.notices = nil
	return notices
}

// reporter returns where a backend sends what happens to a task's sandbox.
func (p *Pool) reporter(t *task, progress func(string)) func(Event) {
	return func(event Event) {
		event.Task = t.name
		switch event.Kind {
		case EventProgress:
			if progress != nil {
				progress(event.Message)
			}
			return
		case EventRecovered, EventWoken, EventReplaced, EventWarning:
			t.addNotice(event.Message)
		case EventCreated, EventReaped, EventRemoved, EventSlept:
		}
		p.emit(event)
	}
}

// connect returns a link, in use, that is right for these settings and the operation. The warm one costs no call
// to the backend's engine.
func (p *Pool) connect(ctx context.Context, t *task, s settings.Settings, backend Backend, op operation) (*link, error) {
	arrived := time.Now()
	if err := t.lock(ctx); err != nil {
		return nil, err
	}
	defer t.unlock()
	if p.ctx.Err() != nil {
		return nil, errClosed()
	}
	l := t.currentLink()
	var err error
	if l == nil || l.backend != backend || l.session.IsClosed() || l.policy != s.Policy.Version() || !op.purpose.Keeps() && !l.conn.Fits(s) {
		if t.failedAt.After(arrived) {
			return nil, t.failure
		}
		l, err = p.reconnect(ctx, t, s, backend, op)
	}
	if err == nil && t.upgradeIsDue(ctx, l, op.request.Op) {
		l, err = p.upgrade(ctx, t, s, backend, op)
	}
	if err == nil {
		l.use()
		if err := p.provideNetwork(ctx, t, s, l); err != nil && op.runsCommand() && ctx.Err() == nil && !l.session.IsClosed() {
			t.addNotice("the sandbox has no network: " + oneLine(err.Error()))
		}
	}
	return l, err
}

// reconnect gives the task a new link. The caller holds the task's lock.
func (p *Pool) reconnect(ctx context.Context, t *task, s settings.Settings, backend Backend, op operation) (*link, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	l, err := p.dial(ctx, t, s, backend, op)
	if err == nil {
		if old := t.swapLink(l); old != nil {
			_ = p.provideNetwork(ctx, t, s, l) // This leaves its jobs no gap. The caller tries again, and reports a failure.
			old.retire()
		}
	}
	switch {
	case p.ctx.Err() != nil:
		t.disconnect(errClosed())
		return nil, errClosed()
	case op.purpose == ForWatch: // Nobody has asked, so its failure is not for others to share.
	case CodeOf(err) == CodeNoEngine || CodeOf(err) == CodeNoImage:
		t.failure, t.failedAt = err, time.Now()
	}
	return l, err
}

func (t *task) disconnect(reason error) {
	if l := t.swapLink(nil); l != nil {
		l.fail(reason)
	}
}

func (p *Pool) dial(ctx context.Context, t *task, s settings.Settings, backend Backend, op operation) (*link, error) {
	req := ConnectRequest{Task: t.name, Previous: t.container, Purpose: op.purpose, Reinstall: t.reinstall, Report: p.reporter(t, op.progress)}
	// The default task always has a place, so that it costs no count and cannot be crowded out.
	if req.Purpose.Makes() && t.container == "" && t.name != DefaultTask {
		others := int(p.making.Add(1) - 1)
		defer p.making.Add(-1)
		if err := checkRoom(ctx, s, backend, t.name, others); err != nil {
			return nil, coded(err)
		}
	}
	conn, err := p.connectUnpaused(ctx, s, backend, req)
	if err != nil {
		return nil, coded(err)
	}
	l, report := &link{backend: backend, policy: s.Policy.Version(), conn: conn}, p.reporter(t, nil)
	t.container = conn.ContainerID()
	welcome, err := l.greet(ctx, report)
	t.reinstall = err != nil && ctx.Err() == nil
	if err != nil {
		return nil, retryable(err)
	}
	if message := describeWelcome(welcome); message != "" {
		report(Event{Kind: EventRecovered, ContainerID: t.container, Message: message})
	}
	return l, nil
}

// checkRoom refuses a new task when the profile is at its limit, counting others that are being made.
func checkRoom(ctx context.Context, s settings.Settings, backend Backend, name string, others int) error {
	existing, err := backend.List(ctx, s, false)
	existing = slices.DeleteFunc(existing, func(s Sandbox) bool { return s.Task == DefaultTask })
	if err != nil || len(existing)+others < MaxTasks-1 {
		return err
	}
	if status, err := backend.Status(ctx, s, name); err != nil || status.State != StateAbsent {
		return err
	}
	return Errorf(CodeTooManyTasks, "this profile has %d tasks, which is the limit; remove one with `hermes sandbox reset --task NAME`", MaxTasks)
}

func describeWelcome(welcome wire.Welcome) string {
	var parts []string
	if welcome.Restarted {
		parts = append(parts, "sandboxd had died and was started again; files and the shell's state are intact")
	}
	if len(welcome.LostJobs) > 0 {
		parts = append(parts, fmt.Sprintf("background jobs were lost: %s", oneLine(strings.Join(welcome.LostJobs, ", "))))
	}
	return strings.Join(parts, "; ")
}

// coded makes sure that a backend's error is an *Error or a context's.
func coded(err error) error {
	if _, ok := errors.AsType[*Error](err); ok || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if _, ok := errors.AsType[*settings.Error](err); ok {
		return Errorf(CodeBadSettings, "%w", err)
	}
	return Errorf(CodeFailed, "%w", err)
}
