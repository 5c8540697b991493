package services

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hermes-supervisor/internal/text/suggest"
)

// minRun is how long a service with no readiness check must last for its start to count.
const minRun = time.Second

// UnknownError says that no service has this name.
type UnknownError struct {
	Name  string
	Known []string
}

func (e *UnknownError) Error() string {
	hint := suggest.Hint(e.Name, e.Known)
	if hint == "" {
		hint = "; `hermes service list` shows those that exist"
	}
	return fmt.Sprintf("there is no service %q%s", e.Name, hint)
}

// StartError says that a service that was asked to start did not come up.
type StartError struct{ Name, Reason string }

func (e *StartError) Error() string { return fmt.Sprintf("%s did not start: %s", e.Name, e.Reason) }

// ErrNoProcess means that there is no process to signal.
var ErrNoProcess = errors.New("it is not running")

// Request is an action that the loop has accepted.
type Request struct {
	// Status is the service's status just after that.
	Status Status

	loop  *Loop
	want  Want
	watch *watch
	// failures is the service's count before the request.
	failures int
}

// Ask passes an operator's request to the machine.
func (l *Loop) Ask(want Want) (*Request, error) {
	r, err := &Request{loop: l, want: want}, ErrClosed
	l.call(func() {
		var before Status
		if before, err = l.lookup(want.Name); err != nil {
			return
		}
		if l.machine.closing {
			err = ErrClosed
			return
		}
		r.failures = before.Failures
		l.handle(want)
		r.Status, _ = l.machine.Status(time.Now(), want.Name)
		// The watch is set in the same step as the request, so that no outcome can slip past it.
		r.watch = &watch{met: make(chan Status, 1), until: func(s Status) bool {
			if want.Action == ActionDown {
				return !s.State.active() || s.WantedUp
			}
			return s.Up() || s.Blocked || !s.WantedUp || s.Failures != before.Failures || l.machine.closing
		}}
		l.watch(want.Name, r.watch)
	})
	return r, err
}

// Abandon says that nobody will wait for the outcome.
func (r *Request) Abandon() { r.loop.unwatch(r.want.Name, r.watch) }

// Wait waits for the outcome: the service is down, or is up, or will not be. A request gets
// one Wait or one Abandon.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	name := r.want.Name
	status, err := r.loop.wait(ctx, name, r.watch)
	switch {
	case err != nil:
		return status, err
	case status.Spec == nil:
		return status, &UnknownError{Name: name}
	case r.want.Action == ActionDown && status.WantedUp:
		return status, fmt.Errorf("%s was started again before it had stopped", name)
	case r.want.Action == ActionDown:
		return status, nil
	case status.State == Running && !status.Spec.Ready.Awaited():
		if status, err = r.awaitMinRun(ctx, status); err != nil {
			return status, err
		}
	}
	if !status.Up() || status.State == Scheduled && status.Failures != r.failures {
		return status, &StartError{Name: name, Reason: status.Reason}
	}
	return status, nil
}

// awaitMinRun returns the status of a service that has just started, once it has lasted or ended.
func (r *Request) awaitMinRun(ctx context.Context, running Status) (Status, error) {
	short, cancel := context.WithDeadline(ctx, running.Started.Add(minRun))
	defer cancel()
	status, err := r.loop.Await(short, r.want.Name, func(s Status) bool {
		return s.Failures != running.Failures || !s.WantedUp || s.State == Done
	})
	switch {
	case err != nil && ctx.Err() == nil && short.Err() != nil:
		return running, nil
	case err == nil && status.Spec == nil:
		return status, &UnknownError{Name: r.want.Name}
	}
	return status, err
}

// Signal sends a signal to a service's main process.
func (l *Loop) Signal(send Send) (Status, error) {
	name := send.Name
	status, err := Status{}, ErrClosed
	l.call(func() {
		if status, err = l.lookup(name); err == nil && status.PID == 0 {
			err = fmt.Errorf("cannot signal %s: %w", name, ErrNoProcess)
		} else if err == nil {
			l.handle(send)
			status, err = l.lookup(name)
		}
	})
	return status, err
}
