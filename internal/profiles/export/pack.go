// Package export turns a profile's folder into a tar stream and back. It trusts neither side:
// a sandbox writes part of the folder, and an archive may come from anyone.
package export

import (
	"archive/tar"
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
	"syscall"

	"hermes-supervisor/internal/sys/safefile"
)

// Omission is something that was left out, by its path in the profile.
type Omission struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Report says what was packed or unpacked.
type Report struct {
	Files   int        `json:"files"`
	Bytes   int64      `json:"bytes"`
	LeftOut []Omission `json:"left_out"`
}

func (r *Report) omit(path, reason string) { r.LeftOut = append(r.LeftOut, Omission{path, reason}) }

const (
	special = "a device, pipe or socket"
	// maxDepth bounds the descriptors that a walk holds.
	maxDepth = 256
)

// Source is a folder to pack. Paths in it are relative to Home.
type Source struct {
	// Name is the archive's one top folder.
	Name string
	Home string
	// Exclude returns the reason for leaving an entry out, or "".
	Exclude func(path string, info fs.FileInfo) string
	// Follow names the files that are stored by content even when they are links.
	Follow []string
	// Sandboxes is the folder that may hold files which only root can read. ReadAsRoot returns a tar of it,
	// in which each name starts with the folder's name.
	Sandboxes  string
	ReadAsRoot func(ctx context.Context, dir string) (io.ReadCloser, error)
}

// Pack writes the folder as a tar. After an error, the stream has no proper end.
func Pack(ctx context.Context, w io.Writer, src Source) (Report, error) {
	home, err := safefile.OpenRoot(src.Home)
	if err != nil {
		return Report{}, err
	}
	defer home.Close()
	p := &packer{Source: src, tar: tar.NewWriter(w)}
	info, err := home.Stat(".")
	if err == nil {
		err = p.header(".", info, "")
	}
	if err == nil {
		err = walk(ctx, home, ".", p.visit)
	}
	if err == nil {
		err = p.tar.Close()
	}
	return p.report, err
}

type packer struct {
	Source
	tar    *tar.Writer
	report Report
}

func (p *packer) visit(ctx context.Context, dir *os.Root, rel string, info fs.FileInfo) error {
	if reason := p.Exclude(rel, info); reason != "" {
		p.report.omit(rel, reason)
		return fs.SkipDir
	}
	isLink := info.Mode()&fs.ModeSymlink != 0
	switch {
	case info.IsDir():
		if err := p.header(rel, info, ""); err != nil || rel != p.Sandboxes || !needsRoot(ctx, dir, rel) {
			return err
		}
		if err := p.sandboxesAsRoot(ctx); err != nil {
			return fmt.Errorf("%s holds files that only root can read, and reading them through a container failed: %w", rel, err)
		}
		return fs.SkipDir
	case info.Mode().IsRegular():
		f, err := openEntry(dir, rel)
		if err != nil {
			return err
		}
		return p.file(ctx, rel, f)
	case isLink && slices.Contains(p.Follow, rel):
		f, err := safefile.Open(filepath.Join(p.Home, rel), os.O_RDONLY, 0)
		if err != nil {
			return newReadError(rel, err)
		}
		return p.file(ctx, rel, f)
	case isLink:
		target, err := dir.Readlink(path.Base(rel))
		if err != nil {
			return newReadError(rel, err)
		}
		return p.header(rel, info, target)
	}
	p.report.omit(rel, special)
	return nil
}

func openEntry(dir *os.Root, rel string) (*os.File, error) {
	f, err := dir.OpenFile(path.Base(rel), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, newReadError(rel, err)
	}
	return f, nil
}

// needsRoot reports whether the folder holds a file that we cannot read. It checks in advance, because what
// has been written to the archive cannot be taken back.
func needsRoot(ctx context.Context, parent *os.Root, rel string) bool {
	err := walkEntry(ctx, parent, rel, func(_ context.Context, dir *os.Root, rel string, info fs.FileInfo) error {
		if !info.Mode().IsRegular() {
			return nil
		}
		f, err := openEntry(dir, rel)
		if err != nil {
			return err
		}
		return f.Close()
	})
	return errors.Is(err, fs.ErrPermission)
}

func (p *packer) header(rel string, info fs.FileInfo, target string) error {
	h := &tar.Header{Name: path.Join(p.Name, rel), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch {
	case info.IsDir():
		h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"
	case target == "":
		h.Typeflag, h.Size = tar.TypeReg, info.Size()
		p.report.Files++
		p.report.Bytes += h.Size
	case info.Mode()&fs.ModeSymlink != 0:
		h.Typeflag, h.Linkname = tar.TypeSymlink, target
	default:
		h.Typeflag, h.Linkname = tar.TypeLink, path.Join(p.Name, target)
	}
	return p.tar.WriteHeader(h)
}

// file stores f at the size that it has now, and closes it.
func (p *packer) file(ctx context.Context, rel string, f *os.File) error {
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return newReadError(rel, err)
	}
	if !info.Mode().IsRegular() {
		p.report.omit(rel, special)
		return nil
	}
	if err := p.header(rel, info, ""); err != nil {
		return err
	}
	if _, err = io.CopyN(p.tar, cancellable{ctx, f}, info.Size()); errors.Is(err, io.EOF) {
		return fmt.Errorf("%q shrank while it was read; try again, or stop the gateway first", rel)
	}
	return err
}

func (p *packer) sandboxesAsRoot(ctx context.Context) error {
	stream, err := p.ReadAsRoot(ctx, filepath.Join(p.Home, p.Sandboxes))
	if err != nil {
		return err
	}
	defer stream.Close()
	for entries := tar.NewReader(cancellable{ctx, stream}); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := p.copyEntry(h, entries); err != nil {
			return err
		}
	}
}

func (p *packer) copyEntry(h *tar.Header, content io.Reader) error {
	// Cleaning from "/" keeps any name inside the folder.
	inside := func(name string) string {
		_, below, _ := strings.Cut(name, "/")
		return path.Join(p.Sandboxes, path.Clean("/"+below))
	}
	rel := inside(h.Name)
	if rel == p.Sandboxes {
		return nil
	}
	if reason := p.Exclude(rel, h.FileInfo()); reason != "" {
		p.report.omit(rel, reason)
		return nil
	}
	switch h.Typeflag {
	case tar.TypeDir, tar.TypeSymlink:
		return p.header(rel, h.FileInfo(), h.Linkname)
	case tar.TypeLink:
		return p.header(rel, h.FileInfo(), inside(h.Linkname))
	case tar.TypeReg:
		if err := p.header(rel, h.FileInfo(), ""); err != nil {
			return err
		}
		_, err := io.CopyN(p.tar, content, h.Size)
		return err
	}
	p.report.omit(rel, special)
	return nil
}

// cancellable lets an interrupt end the copy of a large file.
type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(b []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(b)
}
