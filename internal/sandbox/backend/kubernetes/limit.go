package kubernetes

import (
	"context"
	"slices"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
)

// countingTask names the lock that is held from counting a profile's pods until a new one is made.
const countingTask = "hermes.counting"

// reserve refuses a pod that would be one more than the isolation policy allows. The caller holds the task's lock.
func (b *Backend) reserve(ctx context.Context, s settings.Settings, task string) (release func(), err error) {
	release = func() {}
	if s.Policy == nil || s.Policy.Limits.Sandboxes == 0 {
		return release, nil
	}
	if task != countingTask {
		if release, err = b.lockTask(ctx, countingTask); err != nil {
			return nil, err
		}
	}
	var pods []link.Pod
	owner, err := b.owner("")
	if err == nil {
		pods, err = b.pods(ctx, s, owner)
	}
	if err == nil {
		err = checkRoom(s, task, pods)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// checkRoom lets a task keep the pod that it has, also when the profile is over the limit.
func checkRoom(s settings.Settings, task string, pods []link.Pod) error {
	most := s.Policy.Limits.Sandboxes
	if len(pods) < most || slices.ContainsFunc(pods, func(p link.Pod) bool { return naming.Clean(p.Sandbox.Task) == naming.Clean(task) }) {
		return nil
	}
	return sandbox.Errorf(sandbox.CodeTooManyTasks, "this profile has %d pods, and isolation.limits.sandboxes is %d; remove one with `%s`",
		len(pods), most, s.Command("sandbox reset --task NAME"))
}
