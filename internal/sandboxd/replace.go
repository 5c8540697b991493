package sandboxd

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/tarstream"
)

// staged is a file's new content, complete and in a temporary file.
type staged struct {
	path string
	temp *os.File
	// inPlace is set if the temporary file cannot stand in for the old one, which is then overwritten.
	inPlace bool
}

func (s *server) writeFile(path string, content io.Reader) error {
	staged, err := stage(path, content)
	if err != nil {
		return err
	}
	defer staged.discard()
	// A patch takes the lock before its disk slot, so the slot is given up to wait for the lock.
	s.disk.release()
	s.editing.Lock()
	defer s.editing.Unlock()
	s.disk.acquire()
	return staged.commit()
}

// stage leaves the file at path as it is. The caller must discard the result.
func stage(path string, content io.Reader) (*staged, error) {
	path, old, err := writable(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	s, mode := &staged{path: path}, fs.FileMode(0o666)
	if old != nil {
		mode = 0o600
	}
	s.temp, err = os.OpenFile(filepath.Dir(path)+"/"+tarstream.TempName(), os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	if old != nil && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)) {
		s.inPlace = true
		s.temp, err = os.CreateTemp("", tarstream.TempName())
	}
	if err != nil {
		return nil, err
	}
	if _, err = io.Copy(s.temp, content); err == nil {
		// This follows the write, which would clear a setuid bit.
		s.inPlace = s.inPlace || old != nil && !imitate(s.temp, path, old)
		err = s.temp.Sync()
	}
	if err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

// imitate gives temp the owner, mode and extended attributes of the file at path. It reports whether temp can
// then replace that file with nothing lost.
func imitate(temp *os.File, path string, old fs.FileInfo) bool {
	stat, ok := old.Sys().(*syscall.Stat_t)
	owned := ok && temp.Chown(int(stat.Uid), int(stat.Gid)) == nil
	return temp.Chmod(old.Mode()) == nil && copyAttributes(temp, path) && owned && stat.Nlink == 1
}

// copyAttributes copies extended attributes, which include access control lists.
func copyAttributes(temp *os.File, path string) bool {
	const maxAttribute = 64 << 10
	buffer := make([]byte, maxAttribute)
	size, err := unix.Listxattr(path, buffer)
	if err != nil {
		return errors.Is(err, syscall.ENOTSUP)
	}
	for name := range strings.FieldsFuncSeq(string(buffer[:size]), func(r rune) bool { return r == 0 }) {
		if strings.HasPrefix(name, "security.") {
			continue // The kernel labels a new file itself, and a write drops capabilities.
		}
		size, err := unix.Getxattr(path, name, buffer)
		if err != nil || unix.Fsetxattr(int(temp.Fd()), name, buffer[:size], 0) != nil {
			return false
		}
	}
	return true
}

// commit prefers a rename: no reader sees half of it, and a running script goes on with its old text.
func (s *staged) commit() error {
	if !s.inPlace {
		// A file that is a mount of its own cannot be replaced.
		if err := os.Rename(s.temp.Name(), s.path); !errors.Is(err, syscall.EBUSY) {
			return err
		}
	}
	file, err := os.OpenFile(s.path, os.O_WRONLY, 0)
	if errors.Is(err, syscall.ETXTBSY) {
		return os.Rename(s.temp.Name(), s.path) // A running program can only be replaced.
	}
	if err != nil {
		return err
	}
	return errors.Join(overwrite(file, s.temp), file.Close())
}

// overwrite writes what the file grows by first, so that a full disk leaves the old content whole.
func overwrite(file, content *os.File) error {
	old, oldErr := file.Stat()
	wanted, err := content.Stat()
	if err := errors.Join(oldErr, err); err != nil {
		return err
	}
	copyRange := func(from, to int64) error {
		_, err := io.Copy(io.NewOffsetWriter(file, from), io.NewSectionReader(content, from, to-from))
		return err
	}
	shared := min(old.Size(), wanted.Size())
	if err := copyRange(shared, wanted.Size()); err != nil {
		return errors.Join(err, file.Truncate(old.Size()))
	}
	if err := copyRange(0, shared); err != nil {
		return err
	}
	return errors.Join(file.Truncate(wanted.Size()), file.Sync())
}

func (s *staged) discard() {
	s.temp.Close()
	_ = os.Remove(s.temp.Name()) // After a rename it is gone.
}
