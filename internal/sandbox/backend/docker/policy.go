package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
)

var _ sandbox.Enforcer = (*Backend)(nil)

// isIsolated takes a policy that cannot be read for one that is there.
func isIsolated() bool {
	p, err := policy.InForce()
	return p != nil || err != nil
}

// rootsVariable is one of the Docker client's variables under isolation, where .env has no say.
func (b *Backend) rootsVariable(p *policy.Policy, name string) string {
	if value, pinned := p.Profiles[p.ProfileAt(b.opts.Home)].Env[name]; pinned {
		return value
	}
	return os.Getenv(name)
}

// checkAuthenticates refuses an engine that any agent could use by its address alone.
func (b *Backend) checkAuthenticates() error {
	if host := b.engine.host(); strings.HasPrefix(host, "tcp://") && !b.engine.usesTLS() {
		return sandbox.Errorf(sandbox.CodeNoEngine, "the engine at %s takes calls with no authentication, so isolation could not keep agents from it; "+
			"use its socket, or start it with --tlsverify and set DOCKER_CERT_PATH", host)
	}
	return nil
}

// objection says why the policy does not allow a container as it is, or is empty. Without a plan, it goes by the
// container alone. With mayUpdate, it first gives the container the plan's limits.
func (c *connection) objection(ctx context.Context, found *container.InspectResponse, mayUpdate bool) (string, error) {
	judge, labels, image := spec.JudgeOf(c.settings), found.Config.Labels, found.Config.Image
	if labels[spec.LabelStandIn] != "" {
		image = settings.DefaultImage
	}
	asPlanned := c.spec != nil && c.spec.Matches(labels, found.HostConfig)
	switch {
	case !judge.On():
		return "", nil
	case !asPlanned && !judge.Grants(labels):
		return "it was made with mounts, flags or settings that the isolation policy does not allow now", nil
	case !judge.AllowsImage(image) && !c.isOwnCheckpoint(labels, image):
		return "isolation.images does not allow its image", nil
	}
	exceeded := judge.Exceeded(found.HostConfig)
	if exceeded != "" && asPlanned && mayUpdate {
		if err := c.update(ctx, found); err != nil {
			return "", err
		}
		now, err := c.inspect(ctx, found.ID)
		if err != nil {
			return "", err
		}
		*found, exceeded = now, judge.Exceeded(now.HostConfig)
	}
	if exceeded != "" {
		return "it is over " + exceeded, nil
	}
	return "", nil
}

// isOwnCheckpoint reports whether a container was restored from one of the profile's checkpoints. Podman puts a registry first.
func (b *Backend) isOwnCheckpoint(labels map[string]string, image string) bool {
	repository := repositoryOf(&location{install: labels[spec.LabelInstall]}, b.opts.Profile)
	return strings.HasPrefix(strings.TrimPrefix(strings.TrimPrefix(image, "localhost/"), "docker.io/library/"), repository+":")
}

// admit returns the step that takes the place of next under the policy. Only a command replaces a sandbox for it.
func (c *connection) admit(ctx context.Context, found *container.InspectResponse, next step) (step, error) {
	if found == nil || next >= stepReplace {
		return next, nil
	}
	why, err := c.objection(ctx, found, !c.Purpose.Keeps())
	isolated, labels := c.settings.Policy != nil, found.Config.Labels
	switch {
	case err != nil, why != "", !next.starts():
	case isolated != (labels[spec.LabelGrants] != ""):
		why = "it had to start again, and isolation, which mounts its folders in another way, was turned on or off"
	case c.spec.AllowsSharedSockets(found.Config):
		why = "it had to start again, and isolation lets no sandbox have sockets in the folders that it shares with its agent"
	case isolated && (!c.spec.Matches(labels, found.HostConfig) || c.spec.HasStaleMounts(labels)):
		why = "it had to start again, and under isolation only the mounts that the settings now name can be confirmed"
	}
	switch {
	case err != nil || why == "":
		return next, err
	case c.Purpose.Keeps():
		return next, sandbox.Errorf(sandbox.CodeNoSandbox, "the sandbox cannot be used, because %s; the next command replaces it", why)
	}
	c.setLoss(sandbox.EventReplaced, "the sandbox was replaced because "+why, true)
	return stepReplace, nil
}

// checkNew refuses a new container for what only the engine can tell.
func (c *connection) checkNew(engine spec.Abilities, image spec.Image) error {
	if err := errors.Join(c.spec.CheckEngine(engine), c.spec.CheckImage(image, c.restored != nil)); err != nil {
		return sandbox.Errorf(sandbox.CodeBadSettings, "%w", err)
	}
	return nil
}

// countingTask names the lock that is held from counting a profile's sandboxes until a new one is made.
const countingTask = "hermes.counting"

// reserve refuses a sandbox that would be one too many. Stopped ones count, since they keep their disk.
func (c *connection) reserve(ctx context.Context, old *container.InspectResponse) (release func(), err error) {
	p := c.settings.Policy
	if p == nil || p.Limits.Sandboxes == 0 {
		return func() {}, nil
	}
	c.counting.Lock()
	unlock, err := c.lockTask(ctx, countingTask)
	if err != nil {
		c.counting.Unlock()
		return nil, err
	}
	release = func() { unlock(); c.counting.Unlock() }
	found, err := c.ownSandboxes(ctx)
	if err == nil && old == nil && len(found) >= p.Limits.Sandboxes {
		err = sandbox.Errorf(sandbox.CodeTooManyTasks, "this profile has %d sandboxes, and isolation.limits.sandboxes is %d; remove one with `%s sandbox reset --task NAME`",
			len(found), p.Limits.Sandboxes, hermesFor(c.opts.Profile))
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// ownSandboxes lists the profile's containers but for the helpers, which have no shape.
func (b *Backend) ownSandboxes(ctx context.Context) ([]container.Summary, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return nil, err
	}
	found, err := b.list(ctx, b.profileLabels(p))
	return slices.DeleteFunc(found, func(c container.Summary) bool { return c.Labels[spec.LabelShape] == "" }), err
}

// Enforce implements sandbox.Enforcer. It works whatever is wrong with the profile's files, which are the agent's to break.
func (b *Backend) Enforce(ctx context.Context, report func(sandbox.Event)) error {
	s, _ := settings.LoadPartly(b.opts.Home)
	if s.Policy == nil {
		return errors.New("the isolation policy cannot be read")
	}
	found, err := b.ownSandboxes(ctx)
	for _, listed := range found {
		if listed.State == container.StateRunning {
			c := &connection{Backend: b, settings: s, ConnectRequest: sandbox.ConnectRequest{Task: listed.Labels[spec.LabelTask], Report: report}}
			if failure := c.enforce(ctx, listed.ID); !errdefs.IsNotFound(failure) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

func (c *connection) enforce(ctx context.Context, id string) error {
	unlock, err := c.lockTask(ctx, c.Task)
	if err != nil {
		return err
	}
	defer unlock()
	if s, err := c.settings.ForTask(c.Task); err == nil && !s.Partial() {
		c.spec, _ = c.plan(ctx, s, c.Task) // Settings that are refused vouch for nothing.
	}
	found, err := c.inspect(ctx, id)
	if err != nil || found.State.Status != container.StateRunning {
		return err
	}
	why, err := c.objection(ctx, &found, true)
	if why == "" {
		return err
	}
	if err = c.freeze(ctx, &found); err == nil {
		c.report(sandbox.EventWarning, id, fmt.Sprintf("the sandbox was paused, because %s; the next command replaces it", why))
	}
	return err
}

// reinstall copies sandboxd into a running container. For that the engine mounts the container's folders anew, and
// nothing confirms them. So under isolation no process of the container may run, to lead the copy into one by a link.
func (c *connection) reinstall(ctx context.Context, found *container.InspectResponse) error {
	if c.settings.Policy == nil {
		return c.copySandboxd(ctx, found.ID)
	}
	ctx = context.WithoutCancel(ctx)
	if err := c.freeze(ctx, found); err != nil {
		return err
	}
	return cmp.Or(c.copySandboxd(ctx, found.ID), c.resume(ctx, found.ID))
}

func (b *Backend) freeze(ctx context.Context, found *container.InspectResponse) error {
	return failed("pause the sandbox", b.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
		awaitExecs(ctx, api, found.ExecIDs)
		return api.ContainerPause(ctx, found.ID)
	}))
}

// awaitExecs lets the execs that are starting get their processes: a pause before that deadlocks Engine 20.10.
func awaitExecs(ctx context.Context, api *client.Client, ids []string) {
	abandoned := time.Now().Add(2 * time.Second) // One that was made and never started gets none.
	for _, id := range ids {
		for {
			exec, err := api.ContainerExecInspect(ctx, id)
			if err != nil || exec.Pid != 0 || !exec.Running && time.Now().After(abandoned) || pause(ctx) != nil {
				break
			}
		}
	}
}

// policyChanged reports whether the policy is another than when the stream's container was judged.
func (s *stream) policyChanged() bool {
	p, err := policy.InForce()
	return err != nil || p.Version() != s.policy
}
