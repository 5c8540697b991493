package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
)

// pullRetry is how long the stand-in image is used without trying the default one again.
const pullRetry = time.Minute

// standInNotice gives the cause only in the process that tried the pull.
func (b *Backend) standInNotice(id spec.Identity, standIn bool) []string {
	if !standIn {
		return nil
	}
	notice := "the default image " + settings.DefaultImage + " could not be pulled, so the sandbox runs this container's own image, " +
		"which has few tools; set terminal.docker_image, or run " + resetCommand(id) + " once it can be pulled"
	b.mu.Lock()
	failure := b.pullFailure
	b.mu.Unlock()
	if failure != nil {
		notice += fmt.Sprintf(" (it was tried %v: %s)", b.findLogin(hubDomain), reason(failure))
	}
	return []string{notice}
}

// image returns the image for a new sandbox, pulling it if need be.
func (c *connection) image(ctx context.Context) (spec.Image, error) {
	if c.restored != nil {
		return *c.restored, nil
	}
	name := c.spec.Image
	found, err := c.inspectImage(ctx, name)
	want := c.spec.Platform
	usable := err == nil && (want == nil || want.Architecture == "" || want.Architecture == found.Architecture)
	if unanswered(err) || usable && c.spec.Pull != spec.PullAlways {
		return imageOf(name, found), err
	}
	if err = c.pull(ctx); err == nil {
		found, err = c.inspectImage(ctx, name)
	}
	if err == nil || unanswered(err) {
		return imageOf(name, found), err
	}
	if name == settings.DefaultImage {
		if own, ownErr := c.ownImage(ctx); ownErr == nil {
			own.StandIn = true
			return own, nil
		}
	}
	return spec.Image{}, sandbox.Errorf(sandbox.CodeNoImage, "%w", c.settings.Errorf("docker_image",
		"cannot pull %s: %s", name, reason(err)))
}

func (b *Backend) inspectImage(ctx context.Context, name string) (image.InspectResponse, error) {
	return call(ctx, b.engine, changeTimeout, func(ctx context.Context, c *client.Client) (image.InspectResponse, error) {
		return c.ImageInspect(ctx, name)
	})
}

// ownImage is the image that this container runs: by name, unless that name has moved on.
func (b *Backend) ownImage(ctx context.Context) (spec.Image, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return spec.Image{}, err
	}
	if p.imageID == "" {
		return spec.Image{}, errdefs.ErrNotFound
	}
	if found, err := b.inspectImage(ctx, p.imageName); err == nil && found.ID == p.imageID {
		return imageOf(p.imageName, found), nil
	}
	found, err := b.inspectImage(ctx, p.imageID)
	if !errdefs.IsNotFound(err) {
		return imageOf(p.imageID, found), err
	}
	// The containerd store drops an image when a rebuild takes its name, even if a container runs it.
	found, err = b.inspectImage(ctx, p.imageName)
	return imageOf(p.imageName, found), err
}

func imageOf(ref string, found image.InspectResponse) spec.Image {
	c := found.Config
	if c == nil {
		return spec.Image{Ref: ref, ID: found.ID}
	}
	return spec.Image{Ref: ref, ID: found.ID, User: c.User, Entrypoint: c.Entrypoint, Env: c.Env, Labels: c.Labels, Volumes: slices.Sorted(maps.Keys(c.Volumes))}
}

func (c *connection) pull(ctx context.Context) error {
	name := c.spec.Image
	if c.spec.Pull == spec.PullNever {
		return errors.New("the engine does not have it, and docker_extra_args has --pull never")
	}
	c.mu.Lock()
	failedLately, failure := time.Since(c.pullFailed) < pullRetry, c.pullFailure
	c.mu.Unlock()
	if name == settings.DefaultImage && failedLately {
		return fmt.Errorf("it failed less than a minute ago (%s); try again after that minute", reason(failure))
	}
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return err
	}
	options := image.PullOptions{}
	if p := c.spec.Platform; p != nil {
		options.Platform = path.Join(p.OS, p.Architecture, p.Variant)
	}
	domain := reference.Domain(named)
	login := c.findLogin(domain)
	options.RegistryAuth = login.auth
	c.report(sandbox.EventProgress, "", "pulling "+name)
	err = c.awaitPull(ctx, name, options, func(line string) { c.report(sandbox.EventProgress, "", name+": "+line) })
	if err != nil && !unanswered(err) {
		return fmt.Errorf("%s (it was tried %v); check the name and the engine's network and, for a private image, run `%s registry login %s -u USER`",
			reason(err), login, hermesFor(c.opts.Profile), domain)
	}
	if err == nil && len(login.problems) > 0 {
		c.report(sandbox.EventWarning, "", fmt.Sprintf("%s was pulled %v", name, login))
	}
	return err
}
