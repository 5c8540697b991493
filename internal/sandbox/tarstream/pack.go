// Package tarstream moves files into and out of a sandbox as tar streams.
package tarstream

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"hermes-supervisor/internal/sys/safefile"
)

// Pack writes a tar of source, under the given name. It follows source itself if that is a link,
// but no link below it, and leaves out sockets, pipes and devices.
func Pack(w io.Writer, source, name string) error {
	info, err := safefile.Stat(source)
	if err != nil {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file or a folder: %w", source, syscall.EINVAL)
	}
	tw := tar.NewWriter(w)
	if err := pack(tw, source, name, info); err != nil {
		return err
	}
	return tw.Close()
}

func pack(tw *tar.Writer, source, name string, info fs.FileInfo) error {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		return packFile(tw, source, header)
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return packFolder(tw, source, header)
	case fs.ModeSymlink:
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, target
		return tw.WriteHeader(header)
	}
	return nil
}

func packFile(tw *tar.Writer, source string, header *tar.Header) error {
	file, err := safefile.OpenFile(source, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := tw.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.Copy(tw, io.LimitReader(file, header.Size))
	if err == nil && n < header.Size {
		return fmt.Errorf("%s shrank while it was being copied", source)
	}
	return err
}

func packFolder(tw *tar.Writer, source string, header *tar.Header) error {
	entries, err := safefile.ReadDir(source)
	if err != nil {
		return err
	}
	if err := tw.WriteHeader(header); err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if err := pack(tw, filepath.Join(source, entry.Name()), path.Join(header.Name, entry.Name()), info); err != nil {
			return err
		}
	}
	return nil
}
