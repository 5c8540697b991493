package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

// helperTask labels the short-lived containers that reach files which only root can. They also
// carry this process's label, so the reaper removes one that is left behind.
const helperTask = "hermes.maintenance"

// Reclaim gives everything in a folder to this process's user, who can then read and remove it.
// No sandbox should be using the folder. Links in it are not followed.
func (b *Backend) Reclaim(ctx context.Context, dir string) error {
	const script = `chown -hR "$2" "$1" && chmod -R u+rwX "$1"`
	p, err := b.locate(ctx)
	if err != nil {
		return err
	}
	engine, err := b.platform(ctx)
	if err != nil {
		return err
	}
	owner := engine.OwnUser(fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), p.paths)
	if isIsolated() {
		job := rootJob{dir: dir, mount: mount.Mount{Target: "/mnt"}, script: script, args: []string{owner}, stdout: io.Discard}
		return failed("take over the files that a sandbox left in "+dir, b.runConfirmed(ctx, job))
	}
	id, err := b.makeHelper(ctx, dir, mount.Mount{Target: "/mnt"}, []string{"sh", "-c", script, "sh", "/mnt", owner})
	if err != nil {
		return err
	}
	defer b.discard(ctx, id, id)
	code, err := call(ctx, b.engine, noTimeout, func(ctx context.Context, c *client.Client) (int64, error) {
		if err := c.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
			return 0, err
		}
		ended, broke := c.ContainerWait(ctx, id, container.WaitConditionNotRunning)
		select {
		case result := <-ended:
			return result.StatusCode, nil
		case err := <-broke:
			return 0, err
		}
	})
	if err == nil && code != 0 {
		err = fmt.Errorf("exit code %d: %q", code, b.finalOutput(ctx, id))
	}
	return failed("take over the files that a sandbox left in "+dir, err)
}

// ReadTar returns a tar of a folder, read with root's rights. Names start with the folder's own.
// It changes nothing and follows no link, so a sandbox may go on using the folder.
func (b *Backend) ReadTar(ctx context.Context, dir string) (io.ReadCloser, error) {
	target := path.Join("/mnt", filepath.Base(dir))
	if isIsolated() {
		return b.readTarConfirmed(ctx, dir, target), nil
	}
	id, err := b.makeHelper(ctx, dir, mount.Mount{Target: target, ReadOnly: true}, []string{"true"})
	if err != nil {
		return nil, err
	}
	archive, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := b.engine.do(ctx, noTimeout, func(ctx context.Context, c *client.Client) error {
			content, _, err := c.CopyFromContainer(ctx, id, target)
			if err != nil {
				return err
			}
			defer content.Close()
			_, err = io.Copy(w, content)
			return err
		})
		w.CloseWithError(failed("read "+dir, err))
		b.discard(ctx, id, id)
	}()
	return readCloser{archive, func() error {
		defer func() { <-done }()
		return archive.Close()
	}}, nil
}

// makeHelper creates a container with no network, whose only mount is dir.
func (b *Backend) makeHelper(ctx context.Context, dir string, m mount.Mount, argv []string) (string, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return "", err
	}
	s, _ := settings.LoadPartly(b.opts.Home) // A broken config must not keep a profile from being erased.
	m.Type = mount.TypeBind
	if m.Source, _, err = p.site(s).Shared(dir); err != nil {
		return "", failed("reach "+dir+" as root", err)
	}
	image, err := b.ownImage(ctx)
	if err != nil && !unanswered(err) {
		image = spec.Image{Ref: s.Image}
	} else if err != nil {
		return "", err
	}
	id, err := b.createHelper(ctx, image, argv, []mount.Mount{m})
	return id, failed("make a container to reach "+dir+" as root", err)
}

func (b *Backend) createHelper(ctx context.Context, image spec.Image, argv []string, mounts []mount.Mount) (string, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return "", err
	}
	engine, err := b.platform(ctx)
	if err != nil {
		return "", err
	}
	b.markAlive()
	id := spec.Identity{Install: p.install, Profile: b.opts.Profile, Task: helperTask, Process: b.process}
	config := &container.Config{
		Image: cmp.Or(image.ID, image.Ref), User: "0:0", Entrypoint: argv, WorkingDir: "/", Labels: id.Labels(),
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
	}
	config.Labels[spec.LabelShape] = "" // An image that was committed from a sandbox would pass one on.
	host := &container.HostConfig{
		Mounts: mounts, NetworkMode: network.NetworkNone, SecurityOpt: []string{"no-new-privileges"},
		CapDrop: []string{"ALL"}, CapAdd: []string{"CHOWN", "DAC_OVERRIDE", "FOWNER"}, Tmpfs: map[string]string{},
	}
	engine.Unconfine(host)
	for _, volume := range image.Volumes {
		host.Tmpfs[path.Clean(volume)] = ""
	}
	made, err := call(context.WithoutCancel(ctx), b.engine, changeTimeout, func(ctx context.Context, c *client.Client) (container.CreateResponse, error) {
		return c.ContainerCreate(ctx, config, host, nil, nil, "hermes-"+naming.Hash(rand.Text()))
	})
	return made.ID, err
}

// erase removes a folder, with what a sandbox left in it as root.
func (b *Backend) erase(ctx context.Context, dir string) error {
	err := safefile.RemoveAll(dir)
	if errors.Is(err, fs.ErrPermission) {
		if err := b.Reclaim(ctx, dir); err != nil {
			return err
		}
		err = safefile.RemoveAll(dir)
	}
	if err != nil {
		return sandbox.Errorf(sandbox.CodeFailed, "cannot remove the sandbox's folders: %w", err)
	}
	return nil
}
