package sandbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/checkpoint"
	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/sandbox/settings"
)

const (
	reapInterval = 10 * time.Minute
	closeTimeout = 15 * time.Second
)

// Config is what a Pool is made of.
type Config struct {
	// Settings returns the settings in force. It is called for each request.
	Settings func() (settings.Settings, error)
	// Backends has a backend for each name that the settings can choose.
	Backends map[string]Backend
	Hooks    Hooks
	// LinkDir keeps the preview links.
	LinkDir LinkDir
	// Audit gets the records of what happens with no call, such as the end of a job. It may be nil.
	Audit *audit.Log
	// Intercept, if set, serves the connections to hosts that get secrets.
	Intercept egress.Interceptor
	// Resident is for a gateway: the pool reaps at once, and from then on every ten minutes.
	Resident bool
	// JobDir, if set, lists the jobs whose end Hooks.Job has yet to hear of, for the next pool to take over.
	JobDir string
	// CheckUnpaused, if set, fails while the profile is paused. No sandbox is then started or reaped.
	CheckUnpaused func() error
}

// Pool is the Service that does the work in this process. It keeps a warm link to each task's sandbox.
type Pool struct {
	config Config
	// ctx ends when the pool is closed.
	ctx    context.Context // It is the pool's own lifetime.
	cancel context.CancelFunc
	// background counts the reaper and the watchers of jobs.
	background sync.WaitGroup
	// making counts the connections that may be making a new task's sandbox.
	making                      atomic.Int64
	checkpointTimer, sleepTimer settingTimer
	uses                        useClock

	mu       sync.Mutex
	tasks    map[string]*task
	warnings []string
	// restoring is set while restoreNetworks runs, and restoreAgain when it has to make another pass.
	restoring, restoreAgain bool
}

var _ Service = (*Pool)(nil)

// NewPool returns a pool, which must be closed.
func NewPool(config Config) *Pool {
	p := &Pool{config: config, tasks: map[string]*task{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	if config.Resident {
		p.background.Go(p.reapForever)
		p.restoreNetworksAfter(0)
		p.background.Go(p.enforceForever)
	}
	p.resumeWatches()
	return p
}

func errClosed() error { return Errorf(CodeClosed, "the gateway is shutting down") }

func (p *Pool) load() (settings.Settings, Backend, error) {
	s, err := p.config.Settings()
	if err == nil && p.config.Backends[s.Backend] == nil {
		err = s.Errorf("backend", "%q is not supported", s.Backend)
	}
	if err != nil {
		return s, nil, Errorf(CodeBadSettings, "%w", err)
	}
	p.setTimer(&p.checkpointTimer, s.CheckpointEvery, p.checkpointEvery)
	p.setTimer(&p.sleepTimer, s.IdleStop, p.sleepWhenIdle)
	return s, p.config.Backends[s.Backend], nil
}

// loadTask is load with what is saved with a task applied.
func (p *Pool) loadTask(typed string) (settings.Settings, Backend, error) {
	s, backend, err := p.load()
	if err != nil {
		return s, nil, err
	}
	if s, err = s.ForTask(cmp.Or(typed, DefaultTask)); err != nil {
		return s, nil, Errorf(CodeBadSettings, "%w", err)
	}
	return s, backend, nil
}

// newWarnings returns the settings' warnings that have not been given yet.
func (p *Pool) newWarnings(s settings.Settings) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	fresh := slices.DeleteFunc(slices.Clone(s.Warnings), func(w string) bool { return slices.Contains(p.warnings, w) })
	p.warnings = s.Warnings
	return fresh
}

func (p *Pool) emit(event Event) {
	p.auditEvent(event)
	if p.config.Hooks.Event != nil {
		p.config.Hooks.Event(event)
	}
}

// enter returns a task, which is not idle until leave is called.
func (p *Pool) enter(typed string) (*task, error) {
	name, err := taskName(typed)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, errClosed()
	}
	t := p.tasks[name]
	if t == nil {
		t = &task{name: name, changing: make(chan struct{}, 1)}
		p.tasks[name] = t
	}
	t.users++
	t.stopIdleTimersLocked()
	return t, nil
}

func (p *Pool) leave(t *task, s settings.Settings) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.users--; t.users > 0 {
		return
	}
	// With no user the task's lock is free, so the fields that it guards can be read.
	switch {
	case t.container == "" && (len(t.notices) == 0 || len(p.tasks) > MaxTasks):
		delete(p.tasks, t.name)
	case t.container != "" && p.ctx.Err() == nil:
		p.startIdleTimersLocked(t, s)
	}
}

// remove removes a task's sandbox. The caller holds the task's lock.
func (p *Pool) remove(ctx context.Context, t *task, s settings.Settings, backend Backend, purge bool, message string) error {
	t.disconnect(errors.New(message))
	if err := backend.Reset(ctx, s, t.name, purge); err != nil {
		return coded(err)
	}
	p.emit(Event{Kind: EventRemoved, Task: t.name, ContainerID: t.container, Message: message})
	t.container = ""
	t.takeNotices()
	return nil
}

// Reset implements Service.
func (p *Pool) Reset(ctx context.Context, task string, purge bool) error {
	s, backend, err := p.load()
	if err != nil {
		return err
	}
	t, err := p.enter(task)
	if err != nil {
		return err
	}
	defer p.leave(t, s)
	defer p.sweepPackages(ctx, s, backend)
	if !purge {
		return p.reset(ctx, t, s, backend, false)
	}
	return storeError(checkpoint.Erase(ctx, s.Home(), t.name, func() error { return p.reset(ctx, t, s, backend, true) }))
}

func (p *Pool) reset(ctx context.Context, t *task, s settings.Settings, backend Backend, purge bool) error {
	if err := t.lock(ctx); err != nil {
		return err
	}
	defer t.unlock()
	if purge { // A new task of the same name must not inherit them.
		if _, err := p.revoke(LinkFilter{Task: t.name, All: true}); err != nil {
			return err
		}
	}
	if err := p.remove(ctx, t, s, backend, purge, "the sandbox was reset"); err != nil {
		return err
	}
	if err := p.resetFormer(ctx, s, t.name); err != nil || !purge {
		return err
	}
	return coded(s.SaveExtras(t.name, settings.Extras{}))
}

// Status implements Service.
func (p *Pool) Status(ctx context.Context, task string) (Status, error) {
	s, backend, err := p.loadTask(task)
	if err == nil {
		task, err = taskName(task)
	}
	if err != nil {
		return Status{}, err
	}
	status, err := backend.Status(ctx, s, task)
	status.Transport = cmp.Or(p.transportInUse(task, status.ContainerID), status.Transport)
	status.Defaults = s.Inherited()
	status.ProfilePaused = p.checkUnpaused() != nil
	if _, sleeps := backend.(Sleeper); s.IdleStop > 0 && !sleeps {
		status.Notices = append(status.Notices, "terminal.idle_stop: "+errCannotSleep(s).Error())
	}
	for _, warning := range s.Warnings {
		if !slices.Contains(status.Notices, warning) {
			status.Notices = append(status.Notices, warning)
		}
	}
	return status, coded(err)
}

// transportInUse names that of the task's link, if one to this container is open.
func (p *Pool) transportInUse(task, container string) string {
	p.mu.Lock()
	t := p.tasks[task]
	p.mu.Unlock()
	if t == nil {
		return ""
	}
	if l := t.currentLink(); l != nil && !l.session.IsClosed() && l.conn.ContainerID() == container {
		if conn, ok := l.conn.(Transporter); ok {
			return conn.Transport()
		}
	}
	return ""
}

// List implements Service.
func (p *Pool) List(ctx context.Context, all bool) ([]Sandbox, error) {
	s, backend, err := p.load()
	if err != nil {
		return nil, err
	}
	list, err := backend.List(ctx, s, all)
	return append(append([]Sandbox{}, list...), p.listFormer(ctx, s, all)...), coded(err)
}

// Reap implements Service.
func (p *Pool) Reap(ctx context.Context, opts ReapOptions) ([]Sandbox, error) {
	if paused := p.checkUnpaused() != nil; paused {
		return []Sandbox{}, nil
	}
	s, backend, err := p.load()
	if err != nil {
		return nil, err
	}
	reaped, err := backend.Reap(ctx, s, opts)
	reaped = append(reaped, p.reapFormer(ctx, s, opts)...)
	if !opts.DryRun && err == nil {
		p.sweepPackages(ctx, s, backend)
	}
	for _, r := range reaped {
		if !opts.DryRun {
			p.emit(Event{Kind: EventReaped, Task: r.Task, ContainerID: r.ContainerID, Message: "removed an abandoned sandbox"})
		}
	}
	return append([]Sandbox{}, reaped...), coded(err)
}

func (p *Pool) reapForever() {
	for {
		if s, _, err := p.load(); err == nil && s.OrphanReaper {
			// A missing engine is for Health to report.
			if _, err := p.Reap(p.ctx, ReapOptions{}); err != nil && p.ctx.Err() == nil && CodeOf(err) != CodeNoEngine {
				p.emit(Event{Kind: EventWarning, Message: "cannot remove abandoned sandboxes: " + err.Error()})
			}
		}
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(reapInterval):
		}
	}
}

// Health implements Service.
func (p *Pool) Health(ctx context.Context) error {
	_, backend, err := p.load()
	if err != nil {
		return err
	}
	return coded(backend.Ping(ctx))
}

// Close implements Service.
func (p *Pool) Close() error {
	p.mu.Lock()
	closed := p.ctx.Err() != nil
	p.cancel()
	tasks := slices.Collect(maps.Values(p.tasks))
	for _, t := range tasks {
		t.stopIdleTimersLocked()
	}
	p.mu.Unlock()
	if closed {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for _, t := range tasks {
		t.disconnect(errClosed())
		// A sandbox that is being made has to be there, or given up, before it can be removed.
		if t.lock(ctx) == nil {
			t.unlock()
		}
	}
	p.background.Wait()
	var failures []error
	for _, backend := range p.config.Backends {
		failures = append(failures, backend.Close(ctx))
	}
	return coded(errors.Join(failures...))
}
