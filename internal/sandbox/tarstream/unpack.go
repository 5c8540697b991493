package tarstream

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// Unpack extracts a tar into a folder, which it makes if need be. The tar is not trusted: nothing
// is written outside the folder, no owner or setuid bit is kept, and no device is made.
func Unpack(r io.Reader, folder string) error {
	if err := safefile.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	root, err := safefile.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return unpack(tar.NewReader(r), root, ".")
}

// UnpackAs extracts a tar that Pack made, so that its one file or folder becomes target. Besides
// what Unpack promises, nothing next to target is touched and a link at target is not followed.
func UnpackAs(r io.Reader, target string) error {
	tr := tar.NewReader(r)
	top, err := tr.Next()
	if err != nil {
		return malformed(err)
	}
	parent, err := safefile.OpenRoot(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer parent.Close()
	name := filepath.Base(target)
	if top.Typeflag == tar.TypeReg {
		return writeFile(parent, name, top, tr)
	}
	if top.Typeflag != tar.TypeDir {
		return malformed(errors.New("it holds no file or folder"))
	}
	if info, err := parent.Lstat(name); err == nil && !info.IsDir() {
		return fmt.Errorf("cannot put a folder at %s: %w", target, syscall.ENOTDIR)
	}
	if err := parent.MkdirAll(name, top.FileInfo().Mode().Perm()|0o700); err != nil {
		return err
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	return unpack(tr, root, path.Clean(top.Name))
}

func malformed(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return invalid{fmt.Errorf("not a usable tar archive: %w", err)}
}

// invalid is an error that counts as EINVAL without saying so.
type invalid struct{ error }

func (i invalid) Unwrap() []error { return []error{i.error, syscall.EINVAL} }

// folderStamp is the mode and time of a new folder. They are set last, since the mode may
// forbid writing.
type folderStamp struct {
	name     string
	mode     fs.FileMode
	modified time.Time
}

// maxStamps bounds the memory that an endless archive of folders can take.
const maxStamps = 100_000

// unpack extracts entries whose names all lie under top.
func unpack(tr *tar.Reader, root *os.Root, top string) error {
	var stamps []folderStamp
	for {
		header, err := tr.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return malformed(err)
		}
		name, err := below(top, header.Name)
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir && len(stamps) < maxStamps {
			if _, err := root.Lstat(name); err != nil {
				stamps = append(stamps, folderStamp{name, header.FileInfo().Mode().Perm(), header.ModTime})
			}
		}
		if err := unpackEntry(root, top, name, header, tr); err != nil {
			return err
		}
	}
	for _, s := range slices.Backward(stamps) {
		if err := errors.Join(root.Chtimes(s.name, s.modified, s.modified), root.Chmod(s.name, s.mode)); err != nil {
			return err
		}
	}
	return nil
}

// below returns an entry's name relative to top.
func below(top, entry string) (string, error) {
	name, err := filepath.Rel(top, cmp.Or(strings.TrimLeft(entry, "/"), "."))
	if err != nil || !filepath.IsLocal(name) || len(name) > syscall.PathMax {
		return "", malformed(fmt.Errorf("%.200q lies outside the destination", entry))
	}
	return name, nil
}

func unpackEntry(root *os.Root, top, name string, header *tar.Header, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeReg, tar.TypeGNUSparse:
		return writeFile(root, name, header, content)
	case tar.TypeSymlink:
		return replace(root, name, func(temp string) error { return root.Symlink(header.Linkname, temp) })
	case tar.TypeLink:
		original, err := below(top, header.Linkname)
		if err != nil {
			return err
		}
		return replace(root, name, func(temp string) error { return root.Link(original, temp) })
	}
	return nil
}

func writeFile(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	return replace(root, name, func(temp string) error {
		file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if _, err = io.Copy(file, content); errors.Is(err, io.ErrUnexpectedEOF) {
			err = malformed(err)
		}
		if err = errors.Join(err, file.Chmod(header.FileInfo().Mode().Perm()), file.Close()); err != nil {
			return err
		}
		return root.Chtimes(temp, header.ModTime, header.ModTime)
	})
}

// replace makes a file under another name and then moves it, so that a copy that is cut short
// leaves the old file whole.
func replace(root *os.Root, name string, create func(temp string) error) error {
	temp := path.Join(path.Dir(name), TempName())
	defer root.Remove(temp) //nolint:errcheck // It is gone already unless something failed.
	err := create(temp)
	if err == nil {
		err = root.Rename(temp, name)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("cannot write %q: %w", filepath.Join(root.Name(), name), errno)
	}
	return err
}

// TempName names a file that is still being written.
func TempName() string { return ".hermes-" + rand.Text()[:10] + ".tmp" }
