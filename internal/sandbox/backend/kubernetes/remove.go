package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/settings"
)

// remove sends an OpRemove to each namespace.
func (b *Backend) remove(ctx context.Context, s settings.Settings, req link.Request) error {
	return b.inEachNamespace(s, func(namespace string) error {
		req.Op, req.Namespace = link.OpRemove, namespace
		_, err := b.ask(ctx, req)
		return err
	})
}

// Reset removes a task's pod and, with purge, its claim and the pods of other processes that have it mounted.
func (b *Backend) Reset(ctx context.Context, s settings.Settings, task string, purge bool) error {
	owner, err := b.owner(task)
	if err != nil {
		return err
	}
	unlock, err := b.lockTask(ctx, task)
	if err != nil {
		return err
	}
	defer unlock()
	if !purge {
		owner.Process = b.process
	}
	return b.remove(ctx, s, link.Request{Owner: owner, Shared: !purge, Purge: purge})
}

// Stop implements sandbox.Stopper by removing the pod. A cluster has no stopped pod, and a halt cannot be left to
// a program in the sandbox, which a command may have replaced.
func (b *Backend) Stop(ctx context.Context, s settings.Settings, box sandbox.Sandbox) error {
	owner, err := b.owner(box.Task)
	if err != nil {
		return err
	}
	return b.remove(ctx, s, link.Request{Owner: owner, UID: box.ContainerID})
}

// RemoveProfile implements driver.Driver. A pod left behind would serve the next profile of this name,
// so only a profile that has never had one, or has moved to another backend, may do without the cluster.
func (b *Backend) RemoveProfile(ctx context.Context, s settings.Settings, removal driver.Removal) error {
	if s.Backend != link.Name && b.Unused() || !b.idFile.Exists() {
		return nil
	}
	owner, err := b.owner("")
	if err == nil {
		err = b.remove(ctx, s, link.Request{Owner: owner, Purge: removal.Purge})
	}
	if code := sandbox.CodeOf(err); code != sandbox.CodeNoEngine && code != sandbox.CodePermission || removal.Warn == nil {
		return err
	}
	switch {
	case b.Unused():
	case s.Backend != link.Name && !s.Partial():
		removal.Warn(fmt.Sprintf("any pod or claim of %s stays in the cluster: %v", b.profile.Name, err))
	default:
		return err
	}
	return nil
}

// reapRule says which of this install's and this profile's pods are abandoned.
type reapRule struct {
	before time.Time
	all    bool
	isDead func(process string) bool
}

func (b *Backend) reapRule(s settings.Settings, opts sandbox.ReapOptions) reapRule {
	age := s.ReapAge()
	if opts.OlderThan != nil {
		age = *opts.OlderThan
	}
	return reapRule{before: time.Now().Add(-age), all: opts.All, isDead: func(process string) bool { return process != b.process && b.idFile.IsDead(process) }}
}

func (r reapRule) takes(pod link.Pod) bool {
	switch box := pod.Sandbox; {
	case box.State == link.StateRemoving:
		return false
	case pod.Process != "" && r.isDead(pod.Process):
		return true
	case box.State == sandbox.StateRunning, pod.Process == "" && box.Task == sandbox.DefaultTask && !r.all:
		return false
	}
	return pod.Since.Before(r.before)
}

// Reap removes the profile's abandoned pods, and leaves their claims. One that cannot be removed stops no other.
func (b *Backend) Reap(ctx context.Context, s settings.Settings, opts sandbox.ReapOptions) (reaped []sandbox.Sandbox, err error) {
	if b.Unused() && !b.idFile.Exists() {
		return nil, b.Ping(ctx)
	}
	owner, err := b.owner("")
	if err != nil {
		return nil, err
	}
	pods, err := b.pods(ctx, s, owner)
	rule := b.reapRule(s, opts)
	for _, pod := range pods {
		if !rule.takes(pod) {
			continue
		}
		taken, failure := b.reapOne(ctx, owner, pod, rule, opts.DryRun)
		if err = errors.Join(err, failure); taken {
			reaped = append(reaped, pod.Sandbox)
		} else if sandbox.CodeOf(failure) == sandbox.CodeNoEngine {
			break
		}
	}
	return reaped, err
}

// reapOne looks again under the task's lock, since a command may be bringing a pending pod to life.
func (b *Backend) reapOne(ctx context.Context, owner link.Owner, pod link.Pod, rule reapRule, dryRun bool) (bool, error) {
	try, unlock := b.idFile.TaskLock(b.profile.Name, pod.Sandbox.Task)
	defer unlock()
	if !try() {
		return false, nil
	}
	req := link.Request{Op: link.OpList, Namespace: pod.Namespace, Owner: owner, UID: pod.Sandbox.ContainerID, NoWait: true}
	now, err := b.ask(ctx, req)
	if err != nil || len(now.Pods) == 0 || !rule.takes(now.Pods[0]) {
		return false, err
	}
	if !dryRun {
		req.Op = link.OpRemove
		_, err = b.ask(ctx, req)
	}
	return err == nil, err
}

// Close removes the pods that were to end with this process.
func (b *Backend) Close(ctx context.Context) error {
	defer b.helper.stop()
	b.mu.Lock()
	alive := b.alive
	b.alive = nil
	b.mu.Unlock()
	if alive == nil {
		return nil
	}
	defer alive.Close()
	owner, err := b.owner("")
	if err != nil {
		return err
	}
	owner.Process = b.process
	return b.remove(ctx, settings.Settings{}, link.Request{Owner: owner, NoWait: true})
}
