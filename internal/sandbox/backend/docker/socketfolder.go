package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/safefile"
)

// newSocketMount makes the socket folder of a new container, and returns as much of the mount as the volume can hold.
func (c *connection) newSocketMount(im spec.Image) spec.SocketMount {
	m := c.spec.SocketMountFor(im)
	if m.Folder == "" {
		return m
	}
	var probe *listener
	err := makeSocketFolder(m.Folder)
	if err == nil {
		probe, err = listenIn(m.Folder)
	}
	if err != nil || probe.Close() != nil { // The disk is full, or its file system has no sockets.
		_ = safefile.RemoveAll(m.Folder)
		return spec.SocketMount{}
	}
	// A checkpoint's image has state that only the copy clears.
	m.HasProgram = m.HasProgram && c.restored == nil && c.linkSandboxd(m.Folder) == nil
	return m
}

// makeSocketFolder makes a folder that any user of the sandbox can enter, in one that no other user of the host can.
func makeSocketFolder(dir string) error {
	profiles := filepath.Dir(dir)
	for _, one := range []struct {
		dir  string
		mode fs.FileMode
	}{{filepath.Dir(profiles), 0o700}, {profiles, 0o700}, {dir, 0o755}} {
		if err := safefile.Mkdir(one.dir, one.mode); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := safefile.Chmod(one.dir, one.mode); err != nil {
			return err
		}
	}
	return nil
}

// supplySandboxd gives a container that is about to start its program and these files.
func (c *connection) supplySandboxd(files []extraFile) error {
	dir := c.socketMount.Folder
	err := c.linkSandboxd(dir)
	for _, file := range files {
		name := filepath.Join(dir, file.name)
		if old, readErr := safefile.Read(name); readErr != nil || !slices.Equal(old, file.content) {
			err = errors.Join(err, replaceFile(name, func(draft string) error { return safefile.WriteFile(draft, file.content, fs.FileMode(file.mode)) }))
		}
	}
	// On a full disk, what the last start left will do.
	if err != nil && unix.Access(filepath.Join(dir, path.Base(wire.MountedProgram)), unix.X_OK) != nil {
		return mark(sandbox.Errorf(sandbox.CodeFailed, "cannot put sandboxd in %s: %w; mend that, or make a new sandbox with %s",
			dir, err, resetCommand(c.spec.Identity)), errNotSetUp)
	}
	return nil
}

// replaceFile has create make a file under another name, and renames that.
func replaceFile(name string, create func(draft string) error) error {
	draft := name + ".new"
	_ = safefile.Remove(draft)
	defer safefile.Remove(draft) //nolint:errcheck // It is left only after a failure, or by a rename onto the same file.
	if err := create(draft); err != nil {
		return err
	}
	return safefile.Rename(draft, name)
}

// linkSandboxd puts today's program in a socket folder. All containers share one file, and so its pages in memory.
func (b *Backend) linkSandboxd(dir string) error {
	shared, err := b.sharedSandboxd(filepath.Dir(filepath.Dir(dir)))
	if err == nil {
		err = unix.Access(shared, unix.X_OK) // The volume may be mounted noexec.
	}
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, path.Base(wire.MountedProgram)), func(draft string) error { return safefile.Link(shared, draft) })
}

// sharedPrefix has a character that the folder of no profile can have.
const sharedPrefix = "sandboxd@"

// sharedSandboxd returns a copy of the program in top, which the engine can see. Making it removes that of any other build.
func (b *Backend) sharedSandboxd(top string) (string, error) {
	name, err := b.sandboxd()
	if err != nil {
		return "", err
	}
	program, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer program.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(program.Fd()), &stat); err != nil {
		return "", err
	}
	shared := filepath.Join(top, sharedPrefix+naming.Hash(fmt.Sprint(stat.Ino, stat.Size, stat.Ctim.Nano())))
	if info, err := os.Lstat(shared); err == nil && info.Size() == stat.Size {
		return shared, nil
	}
	entries, _ := safefile.ReadDir(top) // What cannot be listed stays.
	for _, entry := range entries {
		if old := filepath.Join(top, entry.Name()); strings.HasPrefix(entry.Name(), sharedPrefix) && !strings.HasPrefix(old, shared) {
			_ = safefile.Remove(old)
		}
	}
	draft, err := os.CreateTemp(top, filepath.Base(shared)+".*")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	_, err = draft.ReadFrom(program)
	if err := errors.Join(err, draft.Chmod(0o555), draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	return shared, safefile.Rename(draft.Name(), shared)
}

func (b *Backend) socketFolders() string { return spec.SocketFolders(b.opts.Volume, b.opts.Profile) }

// removeSocketFolder does what it can. sweepSocketFolders gets the rest.
func (b *Backend) removeSocketFolder(containerName string) {
	if filepath.IsLocal(containerName) {
		_ = safefile.RemoveAll(filepath.Join(b.socketFolders(), containerName))
	}
}

// socketFolderGrace is how long a folder may be there before its container is.
const socketFolderGrace = 10 * time.Minute

// sweepSocketFolders removes those of the profile's containers that were removed from outside.
func (b *Backend) sweepSocketFolders(existing []container.Summary) {
	entries, _ := safefile.ReadDir(b.socketFolders()) // A profile that has had no sandbox has none.
	for _, entry := range entries {
		inUse := slices.ContainsFunc(existing, func(c container.Summary) bool {
			return nameOf(c) == entry.Name() || spec.SocketFolderOf(c.Mounts) == entry.Name()
		})
		if info, err := entry.Info(); err == nil && !inUse && time.Since(info.ModTime()) > socketFolderGrace {
			b.removeSocketFolder(entry.Name())
		}
	}
}
