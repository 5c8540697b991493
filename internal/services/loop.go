package services

import (
	"context"
	"errors"
	"slices"
	"time"
)

// ErrClosed means that the loop has ended.
var ErrClosed = errors.New("the supervisor is shutting down")

// Loop owns a Machine. All else reaches the machine by posting to the loop, which never waits
// for a disk, a pipe or a client.
type Loop struct {
	inbox chan func()
	ended chan struct{}

	machine *Machine
	perform func(Effect)
	watches map[string][]*watch
}

// watch waits for one service to meet a condition.
type watch struct {
	// until runs in the loop. It is given a zero Status once the service is unregistered.
	until func(Status) bool
	met   chan Status
}

// NewLoop returns a loop with no services.
func NewLoop() *Loop {
	return &Loop{
		inbox: make(chan func(), 256), ended: make(chan struct{}),
		machine: NewMachine(), watches: make(map[string][]*watch),
	}
}

// Run serves until ctx ends. perform carries out the machine's effects; it must not block,
// nor call the loop except from another goroutine.
func (l *Loop) Run(ctx context.Context, perform func(Effect)) {
	defer close(l.ended)
	l.perform = perform
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		if deadline, ok := l.machine.Deadline(); ok {
			timer.Reset(time.Until(deadline))
		} else {
			timer.Stop()
		}
		select {
		case job := <-l.inbox:
			job()
		case <-timer.C:
			l.handle(Tick{})
		case <-ctx.Done():
			return
		}
	}
}

// Post queues an event. Events and questions from one goroutine are handled in order.
func (l *Loop) Post(event Event) { l.queue(func() { l.handle(event) }) }

// Statuses returns every service's status, in name order.
func (l *Loop) Statuses() []Status {
	var all []Status
	l.call(func() {
		now := time.Now()
		all = make([]Status, 0, len(l.machine.services))
		for _, name := range l.machine.Names() {
			status, _ := l.machine.Status(now, name)
			all = append(all, status)
		}
	})
	return all
}

// Status returns one service's status, or an *UnknownError.
func (l *Loop) Status(name string) (Status, error) {
	status, err := Status{}, ErrClosed
	l.call(func() { status, err = l.lookup(name) })
	return status, err
}

// Await waits until a service meets a condition. The condition runs in the loop, and is given
// a zero Status when no such service is registered.
func (l *Loop) Await(ctx context.Context, name string, until func(Status) bool) (Status, error) {
	w := &watch{until: until, met: make(chan Status, 1)}
	l.queue(func() { l.watch(name, w) })
	return l.wait(ctx, name, w)
}

func (l *Loop) watch(name string, w *watch) {
	l.watches[name] = append(l.watches[name], w)
	l.review(name)
}

func (l *Loop) unwatch(name string, w *watch) {
	l.queue(func() { l.dropWatches(name, func(other *watch) bool { return other == w }) })
}

func (l *Loop) wait(ctx context.Context, name string, w *watch) (Status, error) {
	select {
	case status := <-w.met:
		return status, nil
	case <-l.ended:
		return Status{}, ErrClosed
	case <-ctx.Done():
		l.unwatch(name, w)
		return Status{}, ctx.Err()
	}
}

func (l *Loop) handle(event Event) {
	effects, touched := l.machine.Handle(time.Now(), event)
	for _, effect := range effects {
		l.perform(effect)
	}
	for _, name := range touched {
		l.review(name)
	}
}

// review answers the watches on one service whose condition is met.
func (l *Loop) review(name string) {
	if len(l.watches[name]) == 0 {
		return
	}
	status, _ := l.machine.Status(time.Now(), name)
	l.dropWatches(name, func(w *watch) bool {
		met := w.until(status)
		if met {
			w.met <- status
		}
		return met
	})
}

func (l *Loop) dropWatches(name string, drop func(*watch) bool) {
	if l.watches[name] = slices.DeleteFunc(l.watches[name], drop); len(l.watches[name]) == 0 {
		delete(l.watches, name)
	}
}

func (l *Loop) lookup(name string) (Status, error) {
	status, ok := l.machine.Status(time.Now(), name)
	if !ok {
		return status, &UnknownError{Name: name, Known: l.machine.Names()}
	}
	return status, nil
}

func (l *Loop) queue(job func()) {
	select {
	case l.inbox <- job:
	case <-l.ended:
	}
}

// call runs job in the loop and waits for it, unless the loop ends first.
func (l *Loop) call(job func()) {
	done := make(chan struct{})
	l.queue(func() {
		defer close(done)
		job()
	})
	select {
	case <-done:
	case <-l.ended:
	}
}
