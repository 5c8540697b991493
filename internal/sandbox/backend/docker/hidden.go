package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/client"
	"github.com/moby/sys/user"
	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
)

// hiddenFiles is what an image has where our mounts go. It is never modified once it is read.
type hiddenFiles struct {
	image   spec.Image
	folders map[string]hiddenFolder
	// account is the container's user, unless that is root or the image does not know its name.
	account *user.ExecUser
}

// hiddenFolder is one folder of an image. The zero value is one that is missing.
type hiddenFolder struct {
	top *tar.Header
	// archive is the engine's tar of it, or nil if it is too large.
	archive []byte
	entries int
	// subfolders are those at its top, as far as it was read.
	subfolders []string
	// special says that it has more than files at its top which everyone may read.
	special bool
}

// maxRemembered bounds the files that a Backend keeps in memory, to spare the next sandbox the reading.
const maxRemembered = 256 << 10

// hiddenCache remembers the last image that was read.
type hiddenCache struct {
	mu    sync.Mutex
	key   string
	files *hiddenFiles
}

// hidden returns what our mounts would hide of an image. If the engine will not tell, the sandbox
// starts without those files, and the caller is warned.
func (c *connection) hidden(ctx context.Context, im spec.Image) (*hiddenFiles, error) {
	limits := map[string]int64{}
	for _, folder := range c.spec.Folders {
		limits[spec.TargetOf(folder)] = maxRemembered / 4
	}
	for _, target := range c.spec.TmpfsTargets(im) {
		limits[target] = c.spec.FillLimit()
	}
	cache, key := &c.hiddenCache, fmt.Sprint(im.ID, c.spec.User(im), limits)
	cache.mu.Lock()
	files := cache.files
	if cache.key != key {
		files = nil
	}
	cache.mu.Unlock()
	if files == nil {
		var err error
		if files, err = c.readHidden(ctx, im, limits); unanswered(err) || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		} else if err != nil {
			c.report(sandbox.EventWarning, "", fmt.Sprintf("the sandbox lacks what its image has in /root, /workspace, /tmp and the like: %v", err))
			return &hiddenFiles{image: im}, nil
		}
		if files.size() <= maxRemembered {
			cache.mu.Lock()
			cache.key, cache.files = key, files
			cache.mu.Unlock()
		}
	}
	im.Large, im.OwnsHome = files.image.Large, files.image.OwnsHome
	if files.account != nil {
		im.UID = files.account.Uid
	}
	return &hiddenFiles{image: im, folders: files.folders, account: files.account}, nil
}

func (h *hiddenFiles) size() (bytes int) {
	for _, folder := range h.folders {
		bytes += len(folder.archive)
	}
	return bytes
}

// readHidden reads each folder, up to its limit, out of a container that has none of our mounts and never starts.
func (c *connection) readHidden(ctx context.Context, im spec.Image, limits map[string]int64) (*hiddenFiles, error) {
	id, err := c.createHelper(ctx, im, []string{"true"}, nil)
	if err != nil {
		return nil, failed("make a container to read "+im.Ref, err)
	}
	defer c.discard(ctx, id, id)
	files := &hiddenFiles{image: im, folders: map[string]hiddenFolder{}}
	if !spec.IsRoot(c.spec.User(im)) {
		if err := c.readAccount(ctx, id, files); err != nil {
			return nil, err
		}
	}
	var mu sync.Mutex
	var group errgroup.Group
	for target, limit := range limits {
		group.Go(func() error {
			return c.readImage(ctx, id, target+"/", func(r io.Reader) error {
				folder, err := readFolder(r, limit)
				c.spec.Unmap(folder.top)
				mu.Lock()
				defer mu.Unlock()
				if target == spec.Home && files.isClosed(folder.top) {
					return err
				}
				if files.folders[target] = folder; folder.top != nil && folder.archive == nil {
					files.image.Large = append(files.image.Large, target)
				}
				return err
			})
		})
	}
	return files, group.Wait()
}

// isClosed reports whether the image keeps its own user out of a file or folder.
func (h *hiddenFiles) isClosed(top *tar.Header) bool {
	a := h.account
	return top != nil && a != nil && !spec.IsRoot(h.image.User) && top.Uid != a.Uid && top.Mode&0o005 == 0 && (top.Gid != a.Gid || top.Mode&0o050 == 0)
}

// readImage passes a tar of a path in a container to read, unless the path is missing.
func (b *Backend) readImage(ctx context.Context, id, name string, read func(io.Reader) error) error {
	return failed("read "+name+" in the image", b.engine.do(ctx, noTimeout, func(ctx context.Context, api *client.Client) error {
		content, _, err := api.CopyFromContainer(ctx, id, name)
		if errdefs.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		defer content.Close()
		return read(content)
	}))
}

func readFolder(r io.Reader, limit int64) (folder hiddenFolder, err error) {
	var archive bytes.Buffer
	limited := &io.LimitedReader{R: r, N: limit}
	for entries := tar.NewReader(io.TeeReader(limited, &archive)); ; {
		header, err := entries.Next()
		switch {
		case limited.N == 0:
			folder.special, folder.entries = true, max(folder.entries, 1)
			return folder, nil
		case errors.Is(err, io.EOF):
			folder.archive = archive.Bytes()
			return folder, nil
		case err != nil:
			return hiddenFolder{}, err
		}
		name := belowTop(header.Name)
		if name == "." {
			folder.top = header
			continue
		}
		folder.entries++
		folder.special = folder.special || header.Typeflag != tar.TypeReg || header.Mode&0o004 == 0
		if header.Typeflag == tar.TypeDir && path.Dir(name) == "." {
			folder.subfolders = append(folder.subfolders, name)
		}
	}
}

// belowTop takes the folder's own name off the name of an entry in the engine's tar.
func belowTop(name string) string {
	_, below, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	return path.Clean(below)
}

func (c *connection) readAccount(ctx context.Context, id string, files *hiddenFiles) error {
	name := c.spec.User(files.image)
	var passwd []byte
	err := c.readImage(ctx, id, "/etc/passwd", func(r io.Reader) error {
		entries := tar.NewReader(r)
		_, err := entries.Next()
		if err == nil {
			passwd, err = io.ReadAll(io.LimitReader(entries, 1<<20))
		}
		return err
	})
	if err != nil {
		return err
	}
	account, unknown := user.GetExecUser(name, nil, bytes.NewReader(passwd), nil)
	if unknown != nil { // It names a group, and the user's own will do here.
		name, _, _ = strings.Cut(name, ":")
		account, _ = user.GetExecUser(name, nil, bytes.NewReader(passwd), nil)
	}
	if files.account = account; account == nil || account.Home == "" || account.Home == "/" {
		return nil
	}
	return c.readImage(ctx, id, account.Home, func(r io.Reader) error {
		top, err := tar.NewReader(r).Next()
		c.spec.Unmap(top)
		files.image.OwnsHome = err == nil && top.Typeflag == tar.TypeDir && top.Uid == account.Uid
		return err
	})
}

// copyFolder writes the entries of the engine's tar of target under the name prefix. It leaves out
// devices, setuid bits, and what another mount covers. A user that the settings chose gets the files.
func (c *connection) copyFolder(w *tar.Writer, r io.Reader, files *hiddenFiles, target, prefix string) error {
	given := files.account != nil && c.spec.User(files.image) != files.image.User
	var closed []string
	isLeftOut := func(name string) bool {
		return c.spec.IsMounted(target, path.Join(target, name)) ||
			slices.ContainsFunc(closed, func(top string) bool { return top == "." || name == top || strings.HasPrefix(name, top+"/") })
	}
	for entries := tar.NewReader(r); ; {
		from, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		c.spec.Unmap(from)
		name := belowTop(from.Name)
		if prefix == "." && !given && !isLeftOut(name) && files.isClosed(from) {
			closed = append(closed, name) // The user fills a tmpfs, and would own the copy.
		}
		header := &tar.Header{
			Typeflag: from.Typeflag, Name: path.Join(prefix, name), Linkname: from.Linkname, Size: from.Size, ModTime: from.ModTime,
			Mode: from.Mode & (0o1000 | int64(fs.ModePerm)), Uid: from.Uid, Gid: from.Gid,
		}
		switch {
		case !slices.Contains([]byte{tar.TypeDir, tar.TypeReg, tar.TypeSymlink, tar.TypeLink}, from.Typeflag), isLeftOut(name):
			continue
		case name == "." && (prefix != "." || given || from.Uid == 0):
			continue // The mount's own owner and mode stand.
		case from.Typeflag != tar.TypeDir && path.Join(target, name) == spec.ProfileFiles:
			continue // The engine needs a folder there.
		case from.Typeflag == tar.TypeLink && isLeftOut(belowTop(from.Linkname)):
			continue
		case from.Typeflag == tar.TypeLink:
			header.Linkname = path.Join(prefix, belowTop(from.Linkname))
		}
		if given {
			header.Uid, header.Gid = files.account.Uid, files.account.Gid
		}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(w, entries); err != nil { //nolint:gosec // The tar is not compressed.
			return err
		}
	}
}
