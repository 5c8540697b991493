package setup

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"syscall"
)

// fill unpacks a tar into a folder, with its owners. It replaces no file, and stays out of
// whatever is mounted below the folder.
func fill(folder, archive string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	top, _ := folderDevice(root, ".")
	isOurs := func(name string) bool {
		device, isFolder := folderDevice(root, name)
		return isFolder && device == top
	}
	var failures error
	for entries := tar.NewReader(file); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return failures
		} else if err != nil {
			return errors.Join(failures, err)
		}
		name := path.Clean(header.Name)
		if !isOurs(path.Dir(name)) {
			continue
		}
		if err = create(root, name, header, entries); err == nil || os.IsExist(err) && header.Typeflag == tar.TypeDir && isOurs(name) {
			err = stamp(root, name, header)
		}
		if failures == nil && !os.IsExist(err) {
			failures = err
		}
	}
}

func folderDevice(root *os.Root, name string) (device uint64, isFolder bool) {
	info, err := root.Lstat(name)
	if err != nil || !info.IsDir() {
		return 0, false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return stat.Dev, ok
}

func create(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// stamp sets the owner last, since root may lack the capability to change another user's file.
func stamp(root *os.Root, name string, header *tar.Header) error {
	var err error
	if header.Typeflag == tar.TypeDir && os.Getuid() != 0 {
		header.Mode |= 0o700 // Its files are yet to be written.
	}
	if header.Typeflag != tar.TypeSymlink {
		err = errors.Join(root.Chmod(name, header.FileInfo().Mode()), root.Chtimes(name, header.ModTime, header.ModTime))
	}
	return errors.Join(err, root.Lchown(name, header.Uid, header.Gid))
}
