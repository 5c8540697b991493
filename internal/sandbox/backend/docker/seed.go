package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/tarstream"
	"hermes-supervisor/internal/sys/safefile"
)

// Names beside a task's folders, out of the sandbox's reach. The image's files are copied into
// seedPartial. Renaming that to seedReady commits them, and the next start finishes what a kill cut short.
const (
	seedPartial = ".seed-partial"
	seedReady   = ".seed-ready"
	// seededName marks a task that is not to be seeded. It holds the id of the image last compared with the folders;
	// an empty one stands for every image.
	seededName = ".seeded"
)

func markSeeded(dir, imageID string) error {
	f, err := safefile.Open(filepath.Join(dir, seededName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(imageID)
	return errors.Join(err, f.Close())
}

// seed gives a task whose folders are empty what the image has in their place, once.
func (c *connection) seed(ctx context.Context, files *hiddenFiles) error {
	if len(c.spec.Folders) == 0 || files.folders == nil || files.image.StandIn {
		return nil
	}
	dir := filepath.Dir(c.spec.Folders[0])
	unlock, err := lockFolder(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	// A caller with a short timeout would otherwise begin the copy again and again.
	ctx = context.WithoutCancel(ctx)
	partial, ready := filepath.Join(dir, seedPartial), filepath.Join(dir, seedReady)
	compared, err := safefile.Read(filepath.Join(dir, seededName))
	switch marked := !errors.Is(err, fs.ErrNotExist); {
	case marked && (len(compared) == 0 || string(compared) == files.image.ID):
		return errors.Join(c.erase(ctx, partial), c.erase(ctx, ready))
	case !marked && exists(ready):
		err = c.commitSeed(ctx, ready)
	case marked || slices.ContainsFunc(c.spec.Folders, c.hasContent):
		c.noticeHidden(files)
		err = nil
	case !slices.ContainsFunc(c.spec.Folders, func(folder string) bool { return files.folders[spec.TargetOf(folder)].entries > 0 }):
		return nil // Another image may have something.
	default:
		if err = c.stageSeed(ctx, files, partial); err == nil {
			err = safefile.Rename(partial, ready)
		}
		if err == nil {
			err = c.commitSeed(ctx, ready)
		}
	}
	if err == nil {
		_ = markSeeded(dir, files.image.ID) // On a full disk, the folders' content says as much.
	}
	return errors.Join(err, c.erase(ctx, partial), c.erase(ctx, ready))
}

// lockFolder waits for as long as another process seeds, which may be longer than lockTask does.
func lockFolder(ctx context.Context, dir string) (unlock func(), err error) {
	f, err := safefile.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	for errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		if err := pause(ctx); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return func() { _ = f.Close() }, nil
}

// hasContent reports whether a folder holds anything but mount points and the folders that lead to them.
func (c *connection) hasContent(folder string) bool {
	var check func(here, there string) bool
	check = func(here, there string) bool {
		info, err := os.Lstat(here)
		if err != nil {
			return here != folder || !errors.Is(err, fs.ErrNotExist)
		}
		if !info.IsDir() {
			return !info.Mode().IsRegular() || info.Size() > 0 || !c.spec.IsMountPoint(there)
		}
		entries, err := safefile.ReadDir(here)
		if err != nil || len(entries) == 0 && here != folder && !c.spec.IsMountPoint(there) {
			return true
		}
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return check(filepath.Join(here, e.Name()), path.Join(there, e.Name())) })
	}
	return check(folder, spec.TargetOf(folder))
}

func (c *connection) noticeHidden(files *hiddenFiles) {
	var missing []string
	for _, folder := range c.spec.Folders {
		target := spec.TargetOf(folder)
		for _, name := range files.folders[target].subfolders {
			if there := path.Join(target, name); !exists(filepath.Join(folder, name)) && !c.spec.IsMountPoint(there) {
				missing = append(missing, there)
			}
		}
	}
	if len(missing) > 0 {
		c.report(sandbox.EventWarning, "", fmt.Sprintf("the task's own folders hide the image's %.200q; a new task starts with the image's files", strings.Join(missing, ", ")))
	}
}

func (c *connection) stageSeed(ctx context.Context, files *hiddenFiles, partial string) error {
	if err := c.erase(ctx, partial); err != nil {
		return err
	}
	for _, folder := range c.spec.Folders {
		target, name := spec.TargetOf(folder), filepath.Base(folder)
		if files.folders[target].entries == 0 {
			continue
		}
		if err := safefile.MkdirAll(filepath.Join(partial, name), 0o755); err != nil {
			return err
		}
		if err := c.stageFolder(ctx, files, target, partial, name); err != nil {
			return err
		}
	}
	return nil
}

// stageFolder copies the image's target to partial/name. Only the engine can give files their
// owners; a few plain ones, such as Debian's .bashrc and .profile, do without, which is quicker.
func (c *connection) stageFolder(ctx context.Context, files *hiddenFiles, target, partial, name string) error {
	folder := files.folders[target]
	unpack := func(r io.Reader) error { return tarstream.Unpack(r, partial) }
	needsRoot := folder.special || c.spec.IsOtherUser(c.spec.User(files.image))
	if needsRoot {
		c.report(sandbox.EventProgress, "", "copying the image's "+target+" into the task's folder")
	}
	if needsRoot && c.settings.Policy != nil {
		unpack = func(r io.Reader) error { return c.unpackConfirmed(ctx, partial, r) }
	} else if needsRoot {
		id, err := c.makeHelper(ctx, partial, mount.Mount{Target: "/mnt"}, []string{"true"})
		if err != nil {
			return err
		}
		defer c.discard(ctx, id, id)
		unpack = func(r io.Reader) error {
			return c.engine.do(ctx, noTimeout, func(ctx context.Context, api *client.Client) error {
				return api.CopyToContainer(ctx, id, "/mnt", r, container.CopyToContainerOptions{})
			})
		}
	}
	copyFrom := func(source io.Reader) error {
		r, pipe := io.Pipe()
		copied := make(chan error, 1)
		go func() {
			w := tar.NewWriter(pipe)
			err := c.copyFolder(w, source, files, target, name)
			copied <- err
			pipe.CloseWithError(errors.Join(err, w.Close()))
		}()
		err := unpack(r)
		r.Close()
		return errors.Join(err, <-copied)
	}
	if folder.archive != nil {
		return copyFrom(bytes.NewReader(folder.archive))
	}
	id, err := c.createHelper(ctx, files.image, []string{"true"}, nil)
	if err != nil {
		return err
	}
	defer c.discard(ctx, id, id)
	err = errors.New("the container that it was read from is gone")
	if readErr := c.readImage(ctx, id, target+"/", func(r io.Reader) error { err = copyFrom(r); return nil }); readErr != nil {
		return readErr
	}
	return err
}

// commitSeed moves each staged folder into place, unless the task's own has got content meanwhile.
func (c *connection) commitSeed(ctx context.Context, ready string) error {
	for _, folder := range c.spec.Folders {
		staged := filepath.Join(ready, filepath.Base(folder))
		if !exists(staged) || c.hasContent(folder) {
			continue
		}
		if err := c.erase(ctx, folder); err != nil {
			return err
		}
		if err := safefile.Rename(staged, folder); err != nil {
			return err
		}
	}
	return nil
}

// seedVolumesOnce leaves the copying to the engine, which would repeat it whenever a volume is empty.
func (c *connection) seedVolumesOnce(ctx context.Context) error {
	for _, name := range c.spec.Volumes() {
		err := c.engine.do(ctx, queryTimeout, func(ctx context.Context, api *client.Client) error {
			_, err := api.VolumeInspect(ctx, name)
			return err
		})
		if err == nil {
			c.spec.NoCopy(name)
		} else if unanswered(err) {
			return err
		}
	}
	return nil
}
