package docker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/spec"
)

// step is what a container needs before it can take a command.
type step int

const (
	stepAttach step = iota
	stepResume
	stepStart
	stepReplace
	stepCreate
)

// nextStep is the lifecycle: the engine's word on a container, and nothing else, decides.
func nextStep(c *container.InspectResponse, shape string) step {
	switch {
	case c == nil:
		return stepCreate
	case c.Config.Labels[spec.LabelShape] != shape:
		return stepReplace
	case c.State.Status == container.StateRunning:
		return stepAttach
	case c.State.Status == container.StatePaused:
		return stepResume
	case c.State.Status == container.StateDead, c.State.Status == container.StateRemoving:
		return stepReplace
	}
	return stepStart
}

// errLookAgain means that the container changed while it was being prepared.
var errLookAgain = errors.New("the container keeps changing")

// connection is one call of Connect.
type connection struct {
	*Backend
	sandbox.ConnectRequest
	settings settings.Settings
	spec     *spec.Spec
	// loss is the one line that tells the caller what happened to the sandbox they had.
	loss sandbox.Event
}

// Connect brings the task's container to the running state and opens a stream into it.
func (b *Backend) Connect(ctx context.Context, s settings.Settings, req sandbox.ConnectRequest) (sandbox.Conn, error) {
	sp, err := b.plan(ctx, s, req.Task)
	if err != nil {
		return nil, err
	}
	c := &connection{Backend: b, ConnectRequest: req, settings: s, spec: sp}
	const patience = 30 * time.Second
	for start, tries := time.Now(), 1; ; tries++ {
		stream, err := c.try(ctx)
		if err == nil {
			return stream, nil
		}
		if !errors.Is(err, errLookAgain) || tries > 3 && time.Since(start) > patience {
			return nil, failed("prepare the sandbox", err)
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func (c *connection) try(ctx context.Context) (*stream, error) {
	unlock, err := c.lockTask(ctx, c.Task)
	if err != nil {
		return nil, err
	}
	defer unlock()
	found, err := c.find(ctx, c.spec.Identity)
	if err != nil {
		return nil, err
	}
	next := nextStep(found, c.spec.Shape)
	if c.Existing && (next == stepCreate || next == stepReplace && found.State.Status != container.StateRunning) {
		return nil, sandbox.Errorf(sandbox.CodeNoSandbox, "the task %q has no sandbox", c.Task)
	}
	if c.Existing && next == stepReplace {
		// Looking at jobs must not end them. The next command replaces the container.
		s, err := c.attach(ctx, found.ID)
		if err == nil {
			s.fits = ""
		}
		return s, err
	}
	if next != stepCreate && next != stepReplace {
		s, err := c.reuse(ctx, found, next)
		if err == nil || next != stepStart || c.Existing || unanswered(err) || errors.Is(err, errLookAgain) || errors.Is(err, errNotSetUp) {
			return s, err
		}
		c.lose(sandbox.EventRecovered, fmt.Sprintf("the sandbox would not start again (%v), so a new one was made", err), true)
	} else {
		c.explain(found)
	}
	return c.create(ctx, found)
}

// explain words why a new container is needed, if there was one before.
func (c *connection) explain(old *container.InspectResponse) {
	switch {
	case old != nil && old.Config.Labels[spec.LabelShape] != c.spec.Shape:
		c.lose(sandbox.EventReplaced, "the sandbox was replaced because its settings changed", true)
	case c.loss.Kind == "" && (old != nil || c.previous() != ""):
		c.lose(sandbox.EventRecovered, "the sandbox was removed, so a new one was made", true)
	}
}

func (c *connection) lose(kind sandbox.EventKind, what string, container bool) {
	lost, files := "its running processes and /tmp are gone", "/workspace and /root are kept"
	if container {
		lost = "its running processes, shell state and installed packages are gone"
	}
	if !c.settings.Persistent {
		files = "so are /workspace and /root, which are not persistent"
	}
	c.loss = sandbox.Event{Kind: kind, Message: what + ": " + lost + "; " + files}
}

func (c *connection) reuse(ctx context.Context, found *container.InspectResponse, next step) (*stream, error) {
	abilities, err := c.limits(ctx)
	if err != nil {
		return nil, err
	}
	switch next {
	case stepResume:
		if err = c.resume(ctx, found.ID); err == nil {
			c.loss = sandbox.Event{Kind: sandbox.EventRecovered, Message: resumed}
		}
	case stepStart:
		if err = c.start(ctx, found.ID, found.Config.User); err == nil && found.State.Status != container.StateCreated {
			c.lose(sandbox.EventRecovered, "the sandbox had stopped and was started again", false)
		}
	}
	if err == nil && next != stepStart && c.Reinstall {
		err = c.copySandboxd(ctx, found.ID)
	}
	var s *stream
	if err == nil {
		err = c.update(ctx, found, abilities)
	}
	if err == nil {
		s, err = c.attach(ctx, found.ID)
	}
	if err != nil {
		return nil, c.unlessChanged(ctx, found, next, err)
	}
	c.noticeOthersWork(found, next)
	c.finish(found.ID)
	return s, nil
}

// unlessChanged turns an error into errLookAgain if someone else's doing explains it.
func (c *connection) unlessChanged(ctx context.Context, before *container.InspectResponse, tried step, err error) error {
	if unanswered(err) {
		return err
	}
	now, lookErr := c.inspect(ctx, before.ID)
	switch {
	case errdefs.IsNotFound(lookErr):
		c.Previous = before.ID
	case lookErr != nil:
		return lookErr
	case tried == stepStart && nextStep(&now, c.spec.Shape) == stepStart && !stoppedFromOutside(now.State, err):
		return c.withLastWords(ctx, &now, err)
	case tried != stepStart && now.State.Status == before.State.Status && now.State.StartedAt == before.State.StartedAt && !errdefs.IsConflict(err):
		return err
	}
	return mark(err, errLookAgain)
}

// stoppedFromOutside tells a `docker stop` or `kill` just after a start from a program that failed.
func stoppedFromOutside(state *container.State, err error) bool {
	return !errors.Is(err, errNoStart) && !errors.Is(err, errNotSetUp) && !state.OOMKilled &&
		(state.ExitCode == 137 || state.ExitCode == 143 || state.ExitCode == 0)
}

// noticeOthersWork reports a loss that someone else has already mended.
func (c *connection) noticeOthersWork(found *container.InspectResponse, done step) {
	c.mu.Lock()
	last := c.started[c.Task]
	c.started[c.Task] = found.State.StartedAt
	if done == stepStart {
		delete(c.started, c.Task)
	}
	c.mu.Unlock()
	switch {
	case c.Previous != "" && c.Previous != found.ID:
		c.lose(sandbox.EventRecovered, "the sandbox was removed and made again", true)
	case c.Previous != "" && c.loss.Kind == "" && last != "" && last != found.State.StartedAt:
		c.lose(sandbox.EventRecovered, "the sandbox was restarted", false)
	}
}

func (c *connection) finish(id string) {
	if c.loss.Kind != "" {
		c.report(c.loss.Kind, id, c.loss.Message)
	}
}

func (c *connection) report(kind sandbox.EventKind, id, message string) {
	c.Report(sandbox.Event{Kind: kind, Task: c.Task, ContainerID: id, Message: message})
}

const resumed = "the sandbox was paused and has been resumed; nothing was lost"

func (b *Backend) resume(ctx context.Context, id string) error {
	return failed("resume the sandbox", b.engine.do(ctx, changeLimit, func(ctx context.Context, c *client.Client) error {
		return c.ContainerUnpause(ctx, id)
	}))
}

// update applies changed limits in place. What the engine refuses waits for a reset.
func (c *connection) update(ctx context.Context, found *container.InspectResponse, abilities spec.Abilities) error {
	host := found.HostConfig
	updates := c.spec.Updates(host.Resources, abilities)
	for _, u := range updates {
		if u.Resources == nil {
			continue
		}
		err := c.engine.do(ctx, changeLimit, func(ctx context.Context, api *client.Client) error {
			_, err := api.ContainerUpdate(ctx, found.ID, container.UpdateConfig{Resources: *u.Resources})
			return err
		})
		if unanswered(err) {
			return err
		}
	}
	if len(updates) > 0 {
		now, err := c.inspect(ctx, found.ID)
		if err != nil {
			return err
		}
		host = now.HostConfig
	}
	for _, notice := range pendingNotice(c.spec.Pending(found.Config.Labels, host, abilities)) {
		if c.firstTime(found.ID, notice) {
			c.report(sandbox.EventWarning, found.ID, notice)
		}
	}
	return nil
}

// firstTime keeps a standing condition from being reported with every reconnection.
func (c *connection) firstTime(id, notice string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.warned[c.Task]
	c.warned[c.Task] = id + notice
	return last != id+notice
}
