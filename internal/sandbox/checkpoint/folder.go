package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/safefile"
)

// partial ends the name of a file that is not complete. Whoever takes a store's lock removes those.
const partial = ".partial"

// folder is an open folder. Its methods follow no link, because a profile's agent can write here.
type folder struct{ *os.File }

// openBelow opens a folder below home, one name at a time. With create, it makes those that are missing.
func openBelow(home string, create bool, names ...string) (folder, error) {
	top, err := safefile.OpenFile(home, os.O_RDONLY|unix.O_DIRECTORY, 0)
	dir := folder{top}
	for i := 0; err == nil && i < len(names); i++ {
		parent := dir
		if create {
			err = parent.mkdir(names[i])
		}
		if err == nil {
			dir.File, err = parent.openAt(names[i], unix.O_RDONLY|unix.O_DIRECTORY)
		}
		parent.Close()
	}
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		err = fmt.Errorf("%w; checkpoints are kept only in real folders, not behind a link", err)
	}
	return dir, err
}

func (d folder) fd() int { return int(d.Fd()) }

func (d folder) failed(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: filepath.Join(d.Name(), name), Err: err}
}

func (d folder) mkdir(name string) error {
	err := unix.Mkdirat(d.fd(), name, 0o700)
	switch {
	case err == nil:
		return d.sync()
	case errors.Is(err, unix.EEXIST):
		return nil
	}
	return d.failed("mkdir", name, err)
}

func (d folder) openAt(name string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Openat(d.fd(), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
		if err == nil {
			return os.NewFile(uintptr(fd), filepath.Join(d.Name(), name)), nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, d.failed("open", name, err)
		}
	}
}

// open opens a regular file. Anything else under that name is damage.
func (d folder) open(name string, flags int) (*os.File, fs.FileInfo, error) {
	f, err := d.openAt(name, flags)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO) {
		return nil, nil, damaged("%s is not a regular file", name)
	} else if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = damaged("%s is not a regular file", name)
	}
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}

// read returns the start of a small file.
func (d folder) read(name string) ([]byte, error) {
	f, _, err := d.open(name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, safefile.Limit))
}

// create starts a file that publish will give this name.
func (d folder) create(name string) (*os.File, error) {
	return d.openAt(name+partial, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
}

// stage writes and syncs a file that publish will give this name.
func (d folder) stage(name string, data []byte) error {
	f, err := d.create(name)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = d.remove(name + partial) // Failing that, the next holder of the lock does.
	}
	return err
}

func (d folder) publish(name string) error {
	return d.failed("rename", name, unix.Renameat(d.fd(), name+partial, d.fd(), name))
}

// write replaces a file atomically and durably.
func (d folder) write(name string, data []byte) error {
	if err := d.stage(name, data); err != nil {
		return err
	}
	if err := d.publish(name); err != nil {
		return errors.Join(err, d.remove(name+partial))
	}
	return d.sync()
}

func (d folder) remove(name string) error {
	if err := unix.Unlinkat(d.fd(), name, 0); !errors.Is(err, unix.ENOENT) {
		return d.failed("remove", name, err)
	}
	return nil
}

func (d folder) sync() error {
	if err := d.Sync(); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	return nil
}

func (d folder) names() ([]string, error) {
	again, err := d.openAt(".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer again.Close()
	return again.Readdirnames(0)
}
