package overlay

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/services"
)

// Select returns the services of s6-rc.d that a selection stands for, in the order in which a
// change would take them.
func (o *Overlay) Select(selection control.Selection) ([]string, error) {
	o.mu.Lock()
	graph := o.graph
	o.mu.Unlock()
	names := selection.Names
	if selection.Active {
		names = slices.Concat(names, slices.DeleteFunc(graph.All(), func(name string) bool { return !o.isUp(name) }))
	}
	chosen, err := graph.Select(names...)
	switch {
	case err != nil:
	case selection.Related && selection.Down:
		chosen = graph.Needing(chosen)
	case selection.Related:
		chosen = graph.Needed(chosen)
	case selection.Down:
		chosen = slices.DeleteFunc(graph.All(), func(name string) bool { return slices.Contains(chosen, name) })
	}
	return chosen, err
}

func (o *Overlay) isUp(name string) bool {
	status, err := o.loop.Status(name)
	return err == nil && status.WantedUp && status.CameUp
}

// Change starts a selection with all that it depends on, or stops it with all that depends on it.
func (o *Overlay) Change(ctx context.Context, selection control.Selection) error {
	selection.Related = true
	names, err := o.Select(selection)
	if err != nil {
		return err
	}
	if selection.Down {
		// The caller may be one of those that are stopped, and the rest must stop all the same.
		return o.stopInOrder(context.WithoutCancel(ctx), names)
	}
	failures, err := o.awaitUp(ctx, o.want(names, true, "s6-rc started it"))
	if failures != nil {
		return errors.New(strings.Join(failures, "; "))
	}
	return err
}

func (o *Overlay) stopInOrder(ctx context.Context, names []string) error {
	for _, name := range names {
		o.want([]string{name}, false, "s6-rc stopped it")
		if _, err := o.loop.Await(ctx, name, func(s services.Status) bool { return s.State == services.Stopped || s.WantedUp }); err != nil {
			return err
		}
	}
	return nil
}

// want makes services wanted up or down, and makes that their normal state, as s6-rc does.
func (o *Overlay) want(names []string, up bool, reason string) []*services.Spec {
	action := services.ActionDown
	if up {
		action = services.ActionUp
	}
	// A request also reaches a service that an operator has moved away from its normal state.
	var requests []services.Want
	for _, name := range names {
		if s, _ := o.service(name); s.Enabled == up {
			requests = append(requests, services.Want{Name: name, Action: action, Reason: reason})
		}
	}
	for _, want := range requests {
		o.loop.Post(want)
	}
	return o.updateSpecs(names, reason, func(spec *services.Spec) { spec.Enabled = up })
}

// updateSpecs gives services changed copies of their specs, and returns those.
func (o *Overlay) updateSpecs(names []string, reason string, change func(*services.Spec)) []*services.Spec {
	o.editMu.Lock()
	defer o.editMu.Unlock()
	var specs []*services.Spec
	o.mu.Lock()
	for _, name := range names {
		s := o.known[name]
		s.Spec = new(*s.Spec)
		change(s.Spec)
		o.known[name], specs = s, append(specs, s.Spec)
	}
	o.mu.Unlock()
	o.loop.Post(services.Apply{Specs: specs, Reason: reason})
	return specs
}

// awaitUp waits until each service has come up, or will not. Each must be listed after those
// that it comes after. It returns why some did not; what only waits for those is left out.
func (o *Overlay) awaitUp(ctx context.Context, specs []*services.Spec) (failures []string, err error) {
	stuck := make(map[string]bool)
	for _, spec := range specs {
		if stuck[spec.Name] = slices.ContainsFunc(spec.After, func(name string) bool { return stuck[name] }); stuck[spec.Name] {
			continue
		}
		status, err := o.loop.Await(ctx, spec.Name, upOrLost())
		if err != nil {
			return nil, err
		}
		if status.WantedUp && !status.CameUp {
			stuck[spec.Name], failures = true, append(failures, spec.Name+" did not come up: "+status.Reason)
		}
	}
	return failures, nil
}

// upOrLost returns the condition that ends the wait for one service. A longrun may exit and
// start again any number of times before it is ready, within its timeout.
func upOrLost() func(services.Status) bool {
	var begun time.Time
	return func(s services.Status) bool {
		if s.CameUp || !s.WantedUp || s.State == services.Failed {
			return true
		}
		if begun.IsZero() && s.State == services.Starting {
			begun = s.Since
		}
		limit := s.Spec.Ready.Timeout
		overdue := limit > 0 && !begun.IsZero() && time.Since(begun) >= limit
		return overdue || (s.State == services.Backoff && s.LastExit != nil && s.LastExit.Problem != "")
	}
}
