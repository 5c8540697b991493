package sandbox

import (
	"context"
	"time"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/version"
)

// A sandbox outlives an upgrade of this program, and so does its sandboxd. `sandboxd attach` replaces
// a server of another build if that is idle. The pool's part is to have today's program copied in,
// and to attach again when that is likely to succeed.

const (
	minUpgradeDelay = time.Second
	maxUpgradeDelay = time.Minute
	// idleCheckTimeout is short because the sandbox may be paused, which the operation itself mends.
	idleCheckTimeout = 2 * time.Second
)

// backoff spaces out the attempts to replace a sandboxd.
type backoff struct {
	next  time.Time
	delay time.Duration
}

// upgradeIsDue says whether to try replacing the link's sandboxd before an operation. The caller
// holds the task's lock, so the link gets no new user meanwhile.
func (t *task) upgradeIsDue(ctx context.Context, l *link, op wire.Op) bool {
	optional := l.welcome.Serves(op)
	if optional && (l.welcome.Version == version.Version || time.Now().Before(t.upgrades.next)) || l.inUse() {
		return false
	}
	asking, cancel := context.WithTimeout(ctx, idleCheckTimeout)
	defer cancel()
	running := false
	err := l.query(asking, operation{
		request: wire.Request{Op: wire.OpJobs},
		entry:   collect(func(job wire.Job) { running = running || job.State == wire.JobRunning }),
	})
	t.upgrades.next = time.Now().Add(minUpgradeDelay)
	// A link that works is not given up while the engine could not make another.
	return err == nil && !running && l.backend.Ping(ctx) == nil
}

// upgrade connects again, with today's sandboxd copied in. The link may still lead to the old one.
func (p *Pool) upgrade(ctx context.Context, t *task, s settings.Settings, backend Backend, op operation) (*link, error) {
	t.disconnect(errHungUp) // Nothing uses the link.
	t.reinstall = true
	l, err := p.reconnect(ctx, t, s, backend, op)
	if err != nil && ctx.Err() == nil && CodeOf(err) != CodeClosed {
		p.emit(Event{Kind: EventWarning, Task: t.name, ContainerID: t.container, Message: "cannot upgrade sandboxd, so the old one stays: " + err.Error()})
		t.reinstall = false
		l, err = p.reconnect(ctx, t, s, backend, op)
	}
	t.upgrades.delay = min(max(2*t.upgrades.delay, minUpgradeDelay), maxUpgradeDelay)
	t.upgrades.next = time.Now().Add(t.upgrades.delay)
	return l, err
}

func errOutdated(task string, op wire.Op) error {
	return Errorf(CodeOutdated, "the sandbox of task %q runs an older sandboxd, which lacks the operation %q. It is replaced once no job, command "+
		"or other client uses it: wait for those or end them (`hermes sandbox jobs` lists the jobs), and try again", task, op)
}
