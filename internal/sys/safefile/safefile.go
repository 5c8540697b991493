// Package safefile reads and writes files that someone else may have replaced with something hostile or
// broken: a FIFO, a folder, a huge file, or a partial write.
package safefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Limit is the most that a config, .env or state file may hold.
const Limit = 1 << 20

// Reasons for refusing a file. They come wrapped in an *fs.PathError.
var (
	ErrNotRegular = errors.New("not a regular file")
	ErrTooLarge   = errors.New("larger than the 1 MB limit")
)

// Open opens a regular file. It never blocks on a pipe or a device.
func Open(path string, flag int, perm fs.FileMode) (*os.File, error) {
	f, err := OpenFile(path, flag|syscall.O_NONBLOCK|syscall.O_NOCTTY, perm)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = &fs.PathError{Op: "open", Path: path, Err: ErrNotRegular}
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Read returns the bytes of a regular file of at most Limit bytes.
func Read(path string) ([]byte, error) {
	f, err := Open(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, Limit+1))
	if err != nil {
		return nil, err
	}
	if len(data) > Limit {
		return nil, &fs.PathError{Op: "read", Path: path, Err: ErrTooLarge}
	}
	return data, nil
}

// ReadText is Read followed by Text.
func ReadText(path string) ([]byte, error) {
	data, err := Read(path)
	return Text(data), err
}

// Write replaces path atomically and durably: after a crash it holds the old bytes or the
// new ones. A link at path is replaced, not followed.
func Write(path string, data []byte, perm fs.FileMode) error {
	if err := inParent(path, func(path string) error { return replace(path, data, perm) }); err != nil {
		// Leave the temporary file's name out of the message: it would only confuse the user.
		if cause := errors.Unwrap(err); cause != nil {
			err = cause
		}
		return fmt.Errorf("write %s: %w", path, err)
	}
	return SyncDir(filepath.Dir(path))
}

func replace(path string, data []byte, perm fs.FileMode) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".tmp-*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil {
		err = f.Chmod(perm)
	}
	if err == nil {
		err = f.Sync()
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// SyncDir makes a rename or a removal in dir durable, where the file system can.
func SyncDir(dir string) error {
	d, err := OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer d.Close()
	if err := d.Sync(); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.ENOTSUP) {
		return err
	}
	return nil
}

// MakeDirs makes private folders, each inside the one before. The parent of the first must exist, so that
// the folder of a profile that has just been deleted does not come back.
func MakeDirs(dirs ...string) error {
	for _, dir := range dirs {
		err := Mkdir(dir, 0o700)
		if err == nil {
			err = SyncDir(filepath.Dir(dir))
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
