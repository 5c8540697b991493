package sandbox

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// A sandbox with egress rules has a network only while a link carries it. So its link is never closed
// for being idle, and one that breaks is made again without waiting for a command.

func (t *task) hasNetwork() bool {
	l := t.currentLink()
	return l != nil && l.relay.Load() != nil
}

// provideNetwork has the link carry the sandbox's network, if the settings ask for that. The caller holds the task's lock.
func (p *Pool) provideNetwork(ctx context.Context, t *task, s settings.Settings, l *link) error {
	if relay := l.relay.Load(); relay != nil {
		relay.Refresh() // A command that follows an edit runs under it.
		return nil
	}
	if !s.FiltersEgress() {
		return nil
	}
	if !l.welcome.Serves(wire.OpNetwork) {
		return errOutdated(t.name, wire.OpNetwork)
	}
	relay := egress.New(egress.Config{
		Task: t.name, Audit: p.config.Audit, Intercept: p.config.Intercept, Proxy: egress.ProxyOf(s),
		Settings: func() (settings.Settings, error) {
			s, _, err := p.loadTask(t.name)
			return s, err
		},
	})
	listening, ended := make(chan struct{}), make(chan error, 1)
	l.relay.Store(relay)
	started := p.inBackground(func() {
		err := p.carryNetwork(l, relay, sync.OnceFunc(func() { close(listening) }))
		l.relay.Store(nil)
		ended <- cmp.Or(err, errors.New("sandboxd stopped serving it"))
		p.restoreNetworksAfter(minWatchDelay)
	})
	if !started {
		return errClosed()
	}
	select {
	case <-listening:
		return nil
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(answerTimeout):
		return errNoAnswer
	}
}

// inBackground runs f so that Close waits for it, unless the pool is closed.
func (p *Pool) inBackground(f func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() == nil {
		p.background.Go(f)
	}
	return p.ctx.Err() == nil
}

// carryNetwork does not count as a user of the link, for the reason that awaitEnd gives.
func (p *Pool) carryNetwork(l *link, relay *egress.Relay, listening func()) error {
	ctx, cancel := context.WithCancel(p.ctx)
	var serving sync.RWMutex
	op := operation{
		request: wire.Request{Op: wire.OpNetwork},
		entry:   func(wire.Frame) error { listening(); return nil },
		incoming: func(_ wire.Opening, stream net.Conn) {
			serving.RLock()
			defer serving.RUnlock()
			relay.Serve(ctx, stream)
		},
	}
	c := &call{link: l}
	refusal, err := c.ask(ctx, op.request)
	if err = cmp.Or(err, refusal); err == nil {
		_, err = c.run(ctx, op)
	}
	cancel()
	if c.stream != nil {
		c.stream.Close()
	}
	serving.Lock()
	defer serving.Unlock()
	return err
}

// restoreNetworksAfter sees to it that every running sandbox that needs a link for its network gets one.
func (p *Pool) restoreNetworksAfter(delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.restoreAgain = true; p.restoring || p.ctx.Err() != nil {
		return
	}
	p.restoring = true
	p.background.Go(func() {
		for again := true; again; delay = min(max(2*delay, minWatchDelay), maxWatchDelay) {
			select {
			case <-p.ctx.Done():
				return
			case <-time.After(delay):
			}
			p.mu.Lock()
			p.restoreAgain = false
			p.mu.Unlock()
			done := p.restoreNetworks()
			p.mu.Lock()
			again = p.restoreAgain || !done
			p.restoring = again
			p.mu.Unlock()
		}
	})
}

// restoreNetworks reports whether no sandbox is left to try again.
func (p *Pool) restoreNetworks() (done bool) {
	s, backend, err := p.load()
	if err != nil || !s.FiltersEgress() {
		return err == nil
	}
	sandboxes, err := backend.List(p.ctx, s, false)
	done = err == nil
	for _, one := range sandboxes {
		switch one.State {
		case StateRunning:
			err := p.restoreNetwork(one.Task)
			done = done && (err == nil || CodeOf(err) == CodeNoSandbox)
		case "paused":
			done = false
		}
	}
	return done
}

func (p *Pool) restoreNetwork(name string) error {
	s, backend, err := p.loadTask(name)
	if err != nil || !s.FiltersEgress() {
		return err
	}
	t, err := p.enter(name)
	if err != nil {
		return err
	}
	defer p.leave(t, s)
	if t.hasNetwork() {
		return nil
	}
	// Like any request, this one has connect provide the network.
	l, err := p.connect(p.ctx, t, s, backend, operation{purpose: ForWatch, request: wire.Request{Op: wire.OpJobs}})
	if err == nil {
		l.release()
	}
	return err
}
