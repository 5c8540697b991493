package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// The image of a checkpoint is tagged REPOSITORY:KEY. The repository says whose it is, because a label could
// not follow a rename. The key is random, and ends with the task.
const checkpointRepository = "hermes-checkpoint-"

var (
	_ sandbox.PackageKeeper   = (*Backend)(nil)
	_ driver.CheckpointImages = (*Backend)(nil)
)

func repositoryOf(p *location, profile string) string {
	return checkpointRepository + naming.Hash(p.install, profile)
}

// isCheckpointImage allows for the registry that Podman puts before a name.
func isCheckpointImage(name string) bool {
	return strings.HasPrefix(path.Base(name), checkpointRepository)
}

// Folders implements sandbox.PackageKeeper. It goes by what the container has, which the settings may no longer say.
func (b *Backend) Folders(ctx context.Context, s settings.Settings, task, id string) (sandbox.Folders, error) {
	folders := sandbox.Folders{Workspace: settings.Workspace, Home: spec.Home}
	p, err := b.locate(ctx)
	if err != nil {
		return folders, err
	}
	found, err := b.inspect(ctx, id)
	for _, m := range found.Mounts {
		name := map[string]string{settings.Workspace: "workspace", spec.Home: "home"}[path.Clean(m.Destination)]
		switch {
		case m.Type == mount.TypeTmpfs, m.Destination == wire.SocketDir:
		case m.Type == mount.TypeVolume && !namesVolume(found.HostConfig, m.Name): // An anonymous one goes with the container.
		case name != "" && m.Name == b.identity(p, s, task).Shared().Name()+"-"+name:
		case name != "" && m.Type == mount.TypeBind && strings.HasSuffix(m.Source, "/"+path.Join(tasksName(s), filepath.Base(spec.TaskFolder(s, task)), name)):
		default:
			folders.UserMounts = append(folders.UserMounts, m.Destination)
		}
	}
	return folders, err
}

func tasksName(s settings.Settings) string { return filepath.Base(spec.TasksFolder(s)) }

func namesVolume(host *container.HostConfig, name string) bool {
	return len(host.VolumesFrom) > 0 || slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return m.Source == name }) ||
		slices.ContainsFunc(host.Binds, func(bind string) bool { return strings.HasPrefix(bind, name+":") })
}

// SavePackages implements sandbox.PackageKeeper. It does not pause the container, which could deadlock Engine 20.10.
func (b *Backend) SavePackages(ctx context.Context, task, id string) (string, error) {
	p, err := b.locate(ctx)
	if err != nil {
		return "", err
	}
	found, err := b.inspect(ctx, id)
	if err != nil {
		return "", err
	}
	key := naming.Hash(rand.Text()) + "-" + naming.Clean(task)
	// The engine takes from the container whatever is not given, but the user is for the settings to choose again.
	config := &container.Config{User: found.Config.User, Labels: map[string]string{spec.LabelCheckpoint: key}}
	if base, err := b.inspectImage(ctx, found.Image); err == nil && base.Config != nil {
		config.User = cmp.Or(base.Config.User, "0")
	}
	err = b.engine.do(ctx, noTimeout, func(ctx context.Context, api *client.Client) error {
		_, err := api.ContainerCommit(ctx, id, container.CommitOptions{Reference: repositoryOf(p, b.opts.Profile) + ":" + key, Config: config, Pause: false})
		return err
	})
	if err != nil && !unanswered(err) {
		err = sandbox.Errorf(sandbox.CodeFailed, "the engine cannot save the installed packages: %s; try again, or leave them out with --files-only", reason(err))
	}
	return key, err
}

// checkpointImage returns nil unless the key is that of an image which this profile made.
func (b *Backend) checkpointImage(ctx context.Context, key string) (*spec.Image, error) {
	p, err := b.locate(ctx)
	if random, task, _ := strings.Cut(key, "-"); err != nil || naming.Clean(random) != random || naming.Clean(task) != task {
		return nil, err
	}
	name := repositoryOf(p, b.opts.Profile) + ":" + key
	found, err := b.inspectImage(ctx, name)
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	im := imageOf(name, found)
	if err != nil || !carries(im.Labels, map[string]string{spec.LabelInstall: p.install, spec.LabelCheckpoint: key}) {
		return nil, failed("inspect a checkpoint's image", err)
	}
	im.StandIn = im.Labels[spec.LabelStandIn] != ""
	return &im, nil
}

// HasPackages implements sandbox.PackageKeeper.
func (b *Backend) HasPackages(ctx context.Context, key string) (bool, error) {
	im, err := b.checkpointImage(ctx, key)
	return im != nil, err
}

// RestorePackages implements sandbox.PackageKeeper.
func (b *Backend) RestorePackages(ctx context.Context, s settings.Settings, task, key string) error {
	im, err := b.checkpointImage(ctx, key)
	if err != nil {
		return err
	} else if im == nil {
		return sandbox.Errorf(sandbox.CodeNoImage, "the checkpoint's image has just been removed")
	}
	sp, err := b.plan(ctx, s, task)
	if err != nil {
		return err
	}
	c := &connection{Backend: b, ConnectRequest: sandbox.ConnectRequest{Task: task, Report: func(sandbox.Event) {}}, settings: s, spec: sp, restored: im}
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	return conn.Close()
}

// dropInheritedState removes the jobs and the shell that a checkpoint's image has of the sandboxd that ran in it.
// The engine has no call to remove a folder, but a file that is copied over it does that.
func (c *connection) dropInheritedState(ctx context.Context, id string) error {
	if c.restored == nil || c.spec.ReadOnly() {
		return nil
	}
	if _, err := c.guardedIn(ctx, id); err != nil { // A link in the image could lead the file into a mount.
		return err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := errors.Join(w.WriteHeader(&tar.Header{Name: sandbox.StateDir[1:], Mode: 0o600}), w.Close()); err != nil {
		return err
	}
	return failed("clear the state in a checkpoint's image", c.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
		return api.CopyToContainer(ctx, id, "/", &archive, container.CopyToContainerOptions{AllowOverwriteDirWithFile: true})
	}))
}

// ownedImage is a checkpoint's image under one of its tags.
type ownedImage struct {
	image.Summary
	tag, key string
}

// checkpointImages returns the profile's images, and the number of this install's that are built on each image.
func (b *Backend) checkpointImages(ctx context.Context) (owned []ownedImage, children map[string]int, err error) {
	p, err := b.locate(ctx)
	if err != nil {
		return nil, nil, err
	}
	labels := map[string]string{spec.LabelInstall: p.install}
	filter := labelFilter(labels)
	filter.Add("label", spec.LabelCheckpoint)
	all, err := call(ctx, b.engine, changeTimeout, func(ctx context.Context, api *client.Client) ([]image.Summary, error) {
		return api.ImageList(ctx, image.ListOptions{Filters: filter})
	})
	children = map[string]int{}
	for _, im := range all {
		children[im.ParentID]++
		key := im.Labels[spec.LabelCheckpoint]
		for _, tag := range im.RepoTags {
			if carries(im.Labels, labels) && path.Base(tag) == repositoryOf(p, b.opts.Profile)+":"+key {
				owned = append(owned, ownedImage{im, tag, key})
			}
		}
	}
	return owned, children, failed("list images", err)
}

// SweepPackages implements sandbox.PackageKeeper. An image keeps its tag for as long as another is built on it,
// since it could not be found again without. Letting the engine remove such parents could take the user's image too.
func (b *Backend) SweepPackages(ctx context.Context, needed func() (func(key, task string) bool, error)) error {
	owned, children, err := b.checkpointImages(ctx)
	if err != nil || len(owned) == 0 {
		return err
	}
	isNeeded, err := needed()
	if err != nil {
		return err
	}
	for {
		at := slices.IndexFunc(owned, func(im ownedImage) bool {
			_, task, _ := strings.Cut(im.key, "-")
			return children[im.ID] == 0 && !isNeeded(im.key, task)
		})
		if at < 0 {
			return nil
		}
		if err := b.untag(ctx, owned[at].tag); err == nil || errdefs.IsNotFound(err) {
			children[owned[at].ParentID]--
		} else if !errdefs.IsConflict(err) { // A conflict is a container that runs it.
			return failed("remove an image", err)
		}
		owned = slices.Delete(owned, at, at+1)
	}
}

// untag also removes the image, if that was its last tag.
func (b *Backend) untag(ctx context.Context, tag string) error {
	return b.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
		_, err := api.ImageRemove(ctx, tag, image.RemoveOptions{})
		return err
	})
}

// MovePackages implements driver.CheckpointImages.
func (b *Backend) MovePackages(ctx context.Context, name string) error {
	if name == "" {
		return b.SweepPackages(ctx, func() (func(key, task string) bool, error) { return func(string, string) bool { return false }, nil })
	}
	p, err := b.locate(ctx)
	if err != nil {
		return err
	}
	owned, _, err := b.checkpointImages(ctx)
	for i := 0; err == nil && i < len(owned); i++ {
		err = b.engine.do(ctx, changeTimeout, func(ctx context.Context, api *client.Client) error {
			return api.ImageTag(ctx, owned[i].ID, repositoryOf(p, name)+":"+owned[i].key)
		})
		if err == nil {
			err = b.untag(ctx, owned[i].tag)
		}
	}
	return failed("tag an image", err)
}
