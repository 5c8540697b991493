package docker

import (
	"context"
	"errors"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
)

// reapRule says which of this install's and this profile's containers are abandoned.
type reapRule struct {
	now    time.Time
	age    time.Duration
	all    bool
	isDead func(process string) bool
}

// takes also says whether the container may be running, and so needs force.
func (r reapRule) takes(c container.InspectResponse) (take, force bool) {
	owner := c.Config.Labels[spec.LabelProcess]
	if owner != "" && r.isDead(owner) {
		return true, true
	}
	if owner == "" && c.Config.Labels[spec.LabelTask] == sandbox.DefaultTask && !r.all {
		return false, false
	}
	var stamp string
	switch c.State.Status {
	case container.StateExited, container.StateDead:
		stamp = c.State.FinishedAt
	case container.StateCreated:
		stamp = c.Created
	}
	since, err := time.Parse(time.RFC3339Nano, stamp)
	return err == nil && since.Unix() > 0 && r.now.Sub(since) > r.age, false
}

// Reap removes the profile's abandoned containers. One that cannot be removed stops no other.
func (b *Backend) Reap(ctx context.Context, s settings.Settings, opts sandbox.ReapOptions) ([]sandbox.Sandbox, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return nil, err
	}
	found, err := b.list(ctx, b.profileLabels(p))
	if err != nil {
		return nil, err
	}
	if !opts.DryRun {
		b.sweepSocketFolders(found)
	}
	return b.reapAmong(ctx, found, p, s, opts)
}

func (b *Backend) reapAmong(ctx context.Context, found []container.Summary, p *location, s settings.Settings, opts sandbox.ReapOptions) ([]sandbox.Sandbox, error) {
	rule := reapRule{now: time.Now(), age: s.ReapAge(), all: opts.All, isDead: b.isDead}
	if opts.OlderThan != nil {
		rule.age = *opts.OlderThan
	}
	var reaped []sandbox.Sandbox
	var problems []error
	for _, c := range found {
		kept := c.State == container.StateRunning || c.Labels[spec.LabelTask] == sandbox.DefaultTask && !opts.All
		if kept && c.Labels[spec.LabelProcess] == "" {
			continue
		}
		taken, err := b.reapOne(ctx, c, rule, opts.DryRun)
		if unanswered(err) {
			return reaped, err
		}
		if problems = append(problems, err); taken {
			reaped = append(reaped, describe(c, p))
		}
	}
	return reaped, errors.Join(problems...)
}

func (b *Backend) reapOne(ctx context.Context, listed container.Summary, rule reapRule, dryRun bool) (bool, error) {
	unlock, err := b.lockTask(ctx, listed.Labels[spec.LabelTask])
	if err != nil {
		return false, err
	}
	defer unlock()
	c, err := b.inspect(ctx, listed.ID)
	take, force := false, false
	if err == nil {
		take, force = rule.takes(c)
		take = take && (force || !b.sleeps(c.ID, c.State.Status))
	}
	if take && !dryRun {
		err = b.remove(ctx, c.ID, c.Name, force)
	}
	if errdefs.IsNotFound(err) || errdefs.IsConflict(err) { // It went, or came back to life, in the meantime.
		return false, nil
	}
	return take && err == nil, err
}
