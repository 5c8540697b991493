package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
)

// step is what a container needs before it can take a command.
type step int

const (
	stepAttach step = iota
	stepResume
	stepStart
	stepRestart
	// The steps from here on make a new container.
	stepReplace
	stepCreate
)

func (s step) starts() bool { return s == stepStart || s == stepRestart }

// nextStep is the lifecycle: the engine's report of a container, and nothing else, decides.
func nextStep(c *container.InspectResponse, sp *spec.Spec) step {
	switch {
	case c == nil:
		return stepCreate
	case !sp.Matches(c.Config.Labels, c.HostConfig):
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

// errRetry means that the container changed while it was being prepared.
var errRetry = errors.New("the container keeps changing")

// connection is one call of Connect.
type connection struct {
	*Backend
	sandbox.ConnectRequest
	settings settings.Settings
	spec     *spec.Spec
	// loss is the one line that tells the caller what happened to the sandbox they had.
	loss sandbox.Event
	// memoryWaits is set when a lower memory limit was held back.
	memoryWaits bool
	// restored, if set, is the image of a checkpoint, from which a new container is to be made.
	restored *spec.Image
	// socketMount and entry are those of the container that is being connected to.
	socketMount spec.SocketMount
	entry       spec.Entry
}

// Connect brings the task's container to the running state and opens a stream into it.
func (b *Backend) Connect(ctx context.Context, s settings.Settings, req sandbox.ConnectRequest) (sandbox.Conn, error) {
	sp, err := b.plan(ctx, s, req.Task)
	if err != nil {
		return nil, err
	}
	c := &connection{Backend: b, ConnectRequest: req, settings: s, spec: sp}
	return c.connect(ctx)
}

func (c *connection) connect(ctx context.Context) (sandbox.Conn, error) {
	const timeout = 30 * time.Second
	for start, tries := time.Now(), 1; ; tries++ {
		stream, err := c.try(ctx)
		if err == nil {
			return stream, nil
		}
		if !errors.Is(err, errRetry) || tries > 3 && time.Since(start) > timeout {
			return nil, c.withHint(failed("prepare the sandbox", err))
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
	if c.restored != nil {
		return c.create(ctx, found)
	}
	c.socketMount = c.spec.SocketMountOf(found)
	next := nextStep(found, c.spec)
	if (next == stepAttach || next == stepResume) && c.foldersMoved(found.ID) {
		next = stepRestart
	}
	if next.starts() && c.spec.HasStaleMounts(found.Config.Labels) {
		next = stepReplace
	}
	if c.Purpose.Keeps() {
		next = c.keepingStep(found, next)
	}
	if next, err = c.admit(ctx, found, next); err != nil {
		return nil, err
	}
	if err := c.checkPurpose(ctx, found, next); err != nil {
		return nil, err
	}
	if next >= stepReplace {
		c.explainReplacement(found)
		return c.create(ctx, found)
	}
	if next.starts() {
		if _, err := c.fit(ctx); err != nil {
			return nil, err
		}
	}
	var s *stream
	if next == stepStart && c.Reinstall && found.ID == c.Previous && c.failedByItself(found.State) {
		// It ended before sandboxd could greet. If it is new, another would do the same.
		if err = c.withFinalOutput(ctx, found); c.updateTask(c.Task, func(*taskState) {}).made == found.ID {
			c.discard(ctx, found.ID, found.Name)
			return nil, err
		}
	} else {
		s, err = c.reuse(ctx, found, next)
	}
	if err == nil || !next.starts() || !c.Purpose.Makes() || unanswered(err) || errors.Is(err, errRetry) || errors.Is(err, errNotSetUp) {
		return s, err
	}
	c.setLoss(sandbox.EventRecovered, fmt.Sprintf("the sandbox would not start again (%v), so a new one was made", err), true)
	return c.create(ctx, found)
}

func (c *connection) reuse(ctx context.Context, found *container.InspectResponse, next step) (*stream, error) {
	var err error
	switch next {
	case stepResume:
		if err = c.resume(ctx, found.ID); err == nil {
			c.loss = sandbox.Event{Kind: sandbox.EventRecovered, Message: resumed}
		}
	case stepStart:
		if err = c.start(ctx, found.ID, found.Config.User); err == nil && found.State.Status != container.StateCreated {
			c.setLoss(sandbox.EventRecovered, "the sandbox had stopped and was started again", false)
		}
	case stepRestart:
		if err = c.restart(ctx, found); err == nil {
			c.loss = sandbox.Event{Kind: sandbox.EventRecovered, Message: "the sandbox's folders were removed or replaced from outside, " +
				"so it was restarted on those that are there now: its running processes and /tmp are gone"}
		}
	}
	if err == nil && !next.starts() && c.Reinstall {
		err = c.reinstall(ctx, found)
	}
	var s *stream
	if err == nil && !c.Purpose.Keeps() {
		err = c.update(ctx, found)
	}
	if err == nil {
		c.entry = spec.EntryOf(found.Config, found.HostConfig)
		s, err = c.attach(ctx, found.ID, found.Config.User, next.starts())
	}
	if err != nil {
		return nil, c.unlessChanged(ctx, found, next, err)
	}
	if c.memoryWaits || c.Purpose.Keeps() && !c.fitsAsItIs(found) {
		s.fits = "" // The next command comes back for the change.
	}
	if c.clearSleeping(found.ID) && next == stepStart {
		c.setLoss(sandbox.EventWoken, "the sandbox was stopped while it was idle or its profile was paused, and was started again", false)
	}
	c.noticeOutsideChange(found, next)
	c.finish(found.ID)
	return s, nil
}

// unlessChanged turns an error into errRetry if someone else's doing explains it.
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
	case tried.starts() && nextStep(&now, c.spec) == stepStart && (errors.Is(err, errNoStart) || errors.Is(err, errNotSetUp)):
		return err
	case tried.starts() && c.failedByItself(now.State):
		return c.withFinalOutput(ctx, &now)
	case !tried.starts() && now.State.Status == before.State.Status && now.State.StartedAt == before.State.StartedAt && !errdefs.IsConflict(err):
		return err
	}
	return mark(err, errRetry)
}

// failedByItself tells a program that failed from a `docker stop`, a `docker kill` or a lost engine.
// Code 255 is a lost engine's, and also that of a program which could not be executed.
func (c *connection) failedByItself(state *container.State) bool {
	refused := state.ExitCode == 255 && c.spec.MayNotExecute()
	return state.Status == container.StateExited && (state.OOMKilled || refused || !slices.Contains([]int{0, 137, 143, 255}, state.ExitCode))
}

const resumed = "the sandbox was paused and has been resumed; nothing was lost"

func (b *Backend) resume(ctx context.Context, id string) error {
	return failed("resume the sandbox", b.engine.do(ctx, changeTimeout, func(ctx context.Context, c *client.Client) error {
		return c.ContainerUnpause(ctx, id)
	}))
}

func (c *connection) restart(ctx context.Context, found *container.InspectResponse) error {
	if err := c.stop(ctx, found); err != nil {
		return err
	}
	return c.start(ctx, found.ID, found.Config.User)
}
