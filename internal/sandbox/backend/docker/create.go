package docker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
)

// Marks on errors.
var (
	// errNotSetUp is a failure on this side, such as a full disk. It is no reason to remove a container.
	errNotSetUp = errors.New("not set up")
	// errNoStart is the engine's refusal to start a container.
	errNoStart = errors.New("not started")
)

// create makes the container, in place of old if there is one. Old goes only once the image is at hand.
func (c *connection) create(ctx context.Context, old *container.InspectResponse) (*stream, error) {
	engine, err := c.fit(ctx)
	if err != nil {
		return nil, err
	}
	image, err := c.image(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.checkNew(engine.Abilities, image); err != nil {
		return nil, err
	}
	release, err := c.reserve(ctx, old)
	if err != nil {
		return nil, err
	}
	release = sync.OnceFunc(release)
	defer release()
	hidden, err := c.hidden(ctx, image)
	if err == nil {
		err = c.seedVolumesOnce(ctx)
	}
	if err != nil {
		return nil, err
	}
	image = hidden.image
	targets, err := c.resolveTargets(ctx, image)
	if err != nil {
		return nil, err
	}
	request := c.spec.Request(image, engine.Abilities)
	request.Retarget(targets)
	if err := c.makeFolders(request.Config.User); err != nil {
		return nil, err
	}
	if old != nil {
		if err := c.remove(ctx, old.ID, old.Name, true); err != nil {
			return nil, err
		}
	}
	if c.spec.Identity.Process != "" {
		c.markAlive()
	}
	c.socketMount = c.newSocketMount(image)
	id, err := c.request(ctx, request)
	if err != nil && engine.Disk && !unanswered(err) && !errdefs.IsConflict(err) {
		engine.Disk = false
		request = c.spec.Request(image, engine.Abilities)
		request.Retarget(targets)
		if id, err = c.request(ctx, request); err == nil {
			c.setPlatform(engine)
		}
	}
	release()
	if errdefs.IsConflict(err) {
		return nil, mark(err, errRetry)
	} else if err != nil {
		return nil, err
	}
	c.entry = spec.EntryOf(request.Config, request.Host)
	s, err := c.launch(ctx, id, request.Config.User, hidden)
	if err != nil {
		return nil, err
	}
	c.updateTask(c.Task, func(m *taskState) { m.made = id })
	c.report(sandbox.EventCreated, id, fmt.Sprintf("made the sandbox %s from %s", c.spec.Identity.Name(), image.Ref))
	c.finish(id)
	lacking := spec.LackingNotice(c.lackingForCaller(engine.Abilities))
	for _, warning := range slices.Concat(c.standInNotice(c.spec.Identity, image.StandIn), c.spec.Warnings, c.spec.EngineWarnings(), lacking) {
		c.report(sandbox.EventWarning, id, warning)
	}
	return s, nil
}

// request is not cancelled by the caller: the engine would go on, and leave a container that nobody knows of.
func (c *connection) request(ctx context.Context, r spec.Request) (string, error) {
	r.AddSocketMount(c.socketMount)
	made, err := call(context.WithoutCancel(ctx), c.engine, changeTimeout, func(ctx context.Context, api *client.Client) (container.CreateResponse, error) {
		return api.ContainerCreate(ctx, r.Config, r.Host, r.Network, c.spec.Platform, c.spec.Identity.Name())
	})
	return made.ID, failed("create the sandbox", err)
}

// launch starts a new container, and removes it if that fails.
func (c *connection) launch(ctx context.Context, id, user string, hidden *hiddenFiles) (*stream, error) {
	err := c.dropInheritedState(ctx, id)
	if err == nil {
		err = c.startWith(ctx, id, user, hidden)
	}
	var s *stream
	if err == nil {
		s, err = c.attach(ctx, id, user, true)
	}
	if err == nil {
		return s, nil
	}
	err = c.unlessChanged(ctx, &container.InspectResponse{ContainerJSONBase: &container.ContainerJSONBase{ID: id}}, stepStart, err)
	if sandbox.CodeOf(err) != sandbox.CodeNoEngine && !errors.Is(err, errRetry) {
		c.discard(ctx, id, c.spec.Identity.Name())
	}
	return nil, err
}

func (c *connection) start(ctx context.Context, id, user string) error {
	hidden, err := c.hiddenOf(ctx, id)
	if err != nil {
		return err
	}
	return c.startWith(ctx, id, user, hidden)
}

func (c *connection) startWith(ctx context.Context, id, user string, hidden *hiddenFiles) error {
	if err := c.makeFolders(user); err != nil {
		return err
	}
	if err := c.seed(ctx, hidden); unanswered(err) {
		return err
	} else if err != nil {
		c.report(sandbox.EventWarning, id, fmt.Sprintf("the task's folders may lack the image's files, which could not be copied: %v", err))
	}
	if err := c.makeFolders(user); err != nil { // Seeding replaces them.
		return err
	}
	if dir := c.socketMount.Folder; dir != "" {
		if err := makeSocketFolder(dir); err != nil && !exists(dir) {
			return mark(sandbox.Errorf(sandbox.CodeFailed, "cannot make the sandbox's socket folder: %w", err), errNotSetUp)
		}
	}
	setup, err := c.setupFiles(hidden, user)
	if err != nil {
		return mark(failed("prepare the image's files", err), errNotSetUp)
	}
	mounts, release, err := c.expectMounts(ctx, id)
	defer release()
	if err != nil {
		return err
	}
	if c.socketMount.HasProgram {
		err = c.supplySandboxd(append(setup, mounts))
	} else {
		err = c.copySandboxd(ctx, id, append(setup, mounts)...)
	}
	if err != nil {
		return mark(err, errNoStart)
	}
	if c.settings.Policy != nil {
		ctx = context.WithoutCancel(ctx) // Only this call can confirm the mounts and link to them.
	}
	err = c.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
		return api.ContainerStart(ctx, id, container.StartOptions{})
	})
	if err != nil {
		return mark(failed("start the sandbox", err), errNoStart)
	}
	if err := c.confirmMounts(ctx, id); err != nil {
		return err
	}
	c.saveRecord(id)
	if !spec.IsRoot(user) { // Under root, the server does this itself.
		return c.runAsRoot(ctx, id, []string{sandbox.SandboxdPath, "setup"})
	}
	return nil
}

// runAsRoot runs a short command in a container and waits for it to end.
func (b *Backend) runAsRoot(ctx context.Context, id string, argv []string) error {
	s, err := b.exec(ctx, id, container.ExecOptions{User: "0:0", Cmd: argv})
	if err != nil {
		return err
	}
	defer s.Close()
	return b.engine.do(ctx, changeTimeout, func(ctx context.Context, _ *client.Client) error {
		defer context.AfterFunc(ctx, func() { _ = s.Close() })()
		_, _ = io.Copy(io.Discard, s) // If it failed, the user's first write says so more plainly.
		return ctx.Err()
	})
}

// withFinalOutput explains a container that ended by itself just after its start.
func (b *Backend) withFinalOutput(ctx context.Context, c *container.InspectResponse) error {
	return sandbox.Errorf(sandbox.CodeFailed, "the sandbox ended right after its start, with code %d: %q; check terminal.docker_image and docker_extra_args",
		c.State.ExitCode, b.finalOutput(ctx, c.ID))
}

func (b *Backend) finalOutput(ctx context.Context, id string) string {
	var out bytes.Buffer
	_ = b.engine.do(ctx, queryTimeout, func(ctx context.Context, api *client.Client) error { // Without the output, the exit code must do.
		logs, err := api.ContainerLogs(ctx, id, container.LogsOptions{ShowStdout: true, ShowStderr: true, Tail: "5"})
		if err != nil {
			return err
		}
		defer logs.Close()
		_, err = stdcopy.StdCopy(&out, &out, io.LimitReader(logs, maxQuoted))
		return err
	})
	return strings.TrimSpace(out.String())
}
