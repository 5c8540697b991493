package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/wire"
)

// expectMounts returns the file that tells sandboxd what a container is about to mount. The sources are held
// open until release, so that nothing else can get their inodes. Without isolation the file lists nothing, and
// only replaces one that came with the image.
func (c *connection) expectMounts(ctx context.Context, id string) (file extraFile, release func(), err error) {
	var expected wire.Mounts
	var held []*hostpath.Held
	release = func() {
		for _, h := range held {
			h.Close()
		}
	}
	mounts, err := c.guardedIn(ctx, id)
	for _, g := range mounts {
		if g.Anchor != "" {
			expected.Expected = append(expected.Expected, wire.Mount{Target: g.Target, At: g.At, Anchor: g.Anchor, Below: g.Below})
		}
		if g.Here == "" {
			continue
		}
		h, err := hostpath.Hold(g.Here)
		if err != nil {
			return file, release, mark(sandbox.Errorf(sandbox.CodeFailed, "cannot mount %s: %w", g.Target, err), errNotSetUp)
		}
		held = append(held, h)
		expected.Expected = append(expected.Expected, wire.Mount{Target: g.Target, At: g.At, Device: h.Device, Inode: h.Inode})
	}
	expected.Links = spec.Links(mounts)
	text, _ := json.Marshal(expected) // Strings and numbers always encode.
	return extraFile{wire.MountsName, text, 0o644}, release, err
}

// guardedIn returns the plan's mounts that a stopped container has, if none of its own files can redirect one.
func (c *connection) guardedIn(ctx context.Context, id string) ([]spec.Guarded, error) {
	if c.settings.Policy == nil {
		return nil, nil
	}
	found, err := c.inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	// The engine mounts these three itself, and a sandbox can write to them.
	targets := []string{sandbox.SandboxdDir, "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}
	for _, m := range found.Mounts {
		if m.Type != mount.TypeTmpfs {
			targets = append(targets, path.Clean(m.Destination))
		}
	}
	var unknown error
	seen := map[string]container.PathStat{}
	stat := func(name string) (found container.PathStat, err error) {
		if found, ok := seen[name]; ok {
			return found, nil
		}
		if found, err = c.statIn(ctx, id)(name); err == nil {
			seen[name] = found
		} else if !errdefs.IsNotFound(err) {
			unknown = err // What cannot be looked at may be a link.
		}
		return found, err
	}
	for _, target := range targets {
		resolved, err := followLinks(target, stat)
		if err = cmp.Or(err, unknown); err != nil {
			return nil, mark(failed("look at "+target+" in the sandbox", err), errNoStart)
		}
		if err := c.spec.CheckTarget(target, resolved); err != nil {
			return nil, mark(sandbox.Errorf(sandbox.CodeBadSettings, "%w", c.settings.Errorf("docker_image", "%w", err)), errNoStart)
		}
	}
	return slices.DeleteFunc(slices.Clone(c.spec.Guarded()), func(g spec.Guarded) bool { return !slices.Contains(targets, g.At) }), nil
}

// confirmMounts hears sandboxd's verdict on a container that has just started, and stops one that it does not confirm.
func (c *connection) confirmMounts(ctx context.Context, id string) error {
	if c.settings.Policy == nil {
		return nil
	}
	var verdict strings.Builder
	err := c.runIn(ctx, id, container.ExecOptions{User: "0:0", Cmd: []string{sandbox.SandboxdPath, "confirm"}}, nil, &verdict)
	if err == nil && strings.TrimSpace(verdict.String()) == wire.Confirmed {
		return nil
	}
	_ = c.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error { // Every attach refuses it too.
		return api.ContainerKill(ctx, id, "KILL")
	})
	if words := c.finalOutput(ctx, id); words != "" {
		err = errors.New(words[strings.LastIndexByte(words, '\n')+1:])
	}
	return mark(sandbox.Errorf(sandbox.CodeFailed, "isolation stopped the sandbox before it ran anything: %w", err), errNotSetUp)
}

// runIn runs a command of ours in a container, and fails unless it succeeds.
func (b *Backend) runIn(ctx context.Context, id string, options container.ExecOptions, stdin io.Reader, stdout io.Writer) error {
	options.AttachStdin = stdin != nil
	s, err := b.exec(ctx, id, options)
	if err != nil {
		return err
	}
	defer s.Close()
	return b.engine.do(ctx, noTimeout, func(ctx context.Context, api *client.Client) error {
		defer context.AfterFunc(ctx, func() { _ = s.Close() })()
		if stdin != nil {
			_, _ = io.Copy(s, stdin) // The command says so if it got too little.
			if half, ok := s.conn.(interface{ CloseWrite() error }); ok {
				_ = half.CloseWrite()
			}
		}
		if _, err := io.Copy(stdout, s); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for {
			ended, err := api.ContainerExecInspect(ctx, s.execID)
			switch {
			case err != nil, !ended.Running && ended.ExitCode == 0:
				return err
			case !ended.Running:
				return fmt.Errorf("exit code %d: %q", ended.ExitCode, strings.TrimSpace(s.stderr.String()))
			}
			if err := pause(ctx); err != nil {
				return err
			}
		}
	})
}

// rootJob is a script that root runs on a folder of the volume, in a container of this one's image.
type rootJob struct {
	dir   string
	mount mount.Mount
	// script gets the mount's target as $1, and args after that.
	script string
	args   []string
	stdin  io.Reader
	stdout io.Writer
}

// runConfirmed is how a helper works under isolation. The engine's own calls to copy files would mount the
// folder anew, where nothing can confirm it.
func (b *Backend) runConfirmed(ctx context.Context, job rootJob) error {
	const confirm = `[ "$(stat -c %d:%i "$1")" = "$0" ] || { echo "the folder was swapped for another" >&2; exit 1; }; `
	p, err := b.locate(ctx)
	if err != nil {
		return err
	}
	image, err := b.ownImage(ctx)
	if err != nil {
		return fmt.Errorf("under isolation that takes this container's own image, which the engine does not have: %w", err)
	}
	here, _, err := p.sealed(job.dir)
	if err != nil {
		return err
	}
	held, err := hostpath.Hold(here)
	if err != nil {
		return err
	}
	defer held.Close()
	job.mount.Type = mount.TypeBind
	if job.mount.Source, _, err = (spec.Site{Paths: p.paths, Resolve: p.sealed}).Shared(here); err != nil {
		return err
	}
	id, err := b.createHelper(ctx, image, []string{"sleep", "86400"}, []mount.Mount{job.mount})
	if err != nil {
		return err
	}
	defer b.discard(ctx, id, id)
	err = b.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
		return api.ContainerStart(ctx, id, container.StartOptions{})
	})
	if err != nil {
		return err
	}
	argv := append([]string{"sh", "-c", confirm + job.script, fmt.Sprintf("%d:%d", held.Device, held.Inode), job.mount.Target}, job.args...)
	return b.runIn(ctx, id, container.ExecOptions{Cmd: argv}, job.stdin, job.stdout)
}

func (b *Backend) readTarConfirmed(ctx context.Context, dir, target string) io.ReadCloser {
	// To tar, 1 means that a file changed meanwhile.
	const script = `tar -C /mnt --numeric-owner -cf - -- "${1##*/}" || [ $? = 1 ]`
	archive, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.CloseWithError(failed("read "+dir, b.runConfirmed(ctx, rootJob{dir: dir, mount: mount.Mount{Target: target, ReadOnly: true}, script: script, stdout: w})))
	}()
	return readCloser{archive, func() error {
		defer func() { <-done }()
		return archive.Close()
	}}
}

func (b *Backend) unpackConfirmed(ctx context.Context, dir string, r io.Reader) error {
	const script = `tar -C "$1" --numeric-owner -xpf -`
	return b.runConfirmed(ctx, rootJob{dir: dir, mount: mount.Mount{Target: "/mnt"}, script: script, stdin: r, stdout: io.Discard})
}
