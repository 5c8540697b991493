package export

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/safefile"
)

const (
	maxEntries = 2_000_000
	// syncEach is how many files are synced one by one. For more, one sync of the file system is quicker.
	syncEach = 100
)

// Target is an empty folder to unpack into.
type Target struct {
	Dir string
	// Accept is called with the archive's top folder before anything is written, and may reject it.
	Accept func(name string) error
	// Exclude returns the reason for leaving out an entry at the top of the profile, or "".
	Exclude func(name string) string
	// TrustLinks keeps the links that unsafeLink would otherwise remove.
	TrustLinks bool
}

// Unpack reads a tar, gzipped or not, and syncs what it wrote. It writes only below the target,
// never through a link, and makes no device and no setuid file.
func Unpack(ctx context.Context, r io.Reader, target Target) (Report, error) {
	root, err := safefile.OpenRoot(target.Dir)
	if err != nil {
		return Report{}, err
	}
	defer root.Close()
	u := &unpacker{Target: target, root: root, links: map[string]string{}}
	if err := u.readAll(cancellable{ctx, r}); err != nil {
		return u.report, err
	}
	if err := u.makeLinks(); err != nil {
		return u.report, err
	}
	return u.report, u.sync()
}

type unpacker struct {
	Target
	root *os.Root
	top  string
	// links are made last, so that no entry can be written through one.
	links  map[string]string
	report Report
}

func (u *unpacker) readAll(r io.Reader) error {
	stream, err := decompress(r)
	if err != nil {
		return u.damaged(err)
	}
	source := &endWatcher{Reader: stream}
	entries := tar.NewReader(source)
	for count := 0; ; count++ {
		h, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF) && u.top != "" && source.reachedEOF:
			return u.damaged(io.ErrUnexpectedEOF)
		case errors.Is(err, io.EOF) && u.top != "":
			// The checksum of a gzip stream is at its very end.
			if _, err := io.CopyN(io.Discard, stream, 1<<20); err != nil && !errors.Is(err, io.EOF) {
				return u.damaged(err)
			}
			return nil
		case err != nil:
			return u.damaged(err)
		case count == maxEntries:
			return fmt.Errorf("the archive has more than %d entries", maxEntries)
		}
		if err := u.entry(h, entries); errors.Is(err, io.ErrUnexpectedEOF) {
			return u.damaged(err)
		} else if err != nil {
			return err
		}
	}
}

// endWatcher detects a tar that was truncated between two entries, which archive/tar does not. A complete tar
// has an end marker, so its reader never reaches the end of the input.
type endWatcher struct {
	io.Reader
	reachedEOF bool
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.reachedEOF = w.reachedEOF || (n < len(p) && errors.Is(err, io.EOF))
	return n, err
}

func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

func (u *unpacker) damaged(err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case u.top != "":
		return fmt.Errorf("the archive is damaged or cut short (%w); copy or export it again", err)
	case errors.Is(err, io.EOF):
		return errors.New("the archive is empty; to pipe one in through docker exec, pass -i")
	}
	return fmt.Errorf("this is not a .tar.gz or .tar archive (%w); make one with: hermes profile export NAME", err)
}

// locate returns an entry's path in the profile. It is "" for the top folder, and for metadata that archivers
// put beside it.
func (u *unpacker) locate(name string, isDir bool) (string, error) {
	if !filepath.IsLocal(name) || slices.Contains(strings.Split(name, "/"), "..") {
		return "", fmt.Errorf("the archive's entry %.200q points outside the profile", name)
	}
	top, rel, _ := strings.Cut(path.Clean(name), "/")
	switch {
	case top == "." || strings.HasPrefix(top, "._"): // macOS keeps a folder's attributes in ._NAME.
		return "", nil
	case rel == "" && !isDir, u.top != "" && top != u.top:
		return "", fmt.Errorf("the archive must hold one folder, the profile's, but it also has %.200q; make it with: tar -czf NAME.tar.gz NAME", top)
	case u.top == "":
		u.top = top
		return rel, u.Accept(top)
	}
	return rel, nil
}

func (u *unpacker) entry(h *tar.Header, content io.Reader) error {
	if h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	rel, err := u.locate(h.Name, h.Typeflag == tar.TypeDir)
	if err != nil || rel == "" {
		return err
	}
	first, _, _ := strings.Cut(rel, "/")
	if reason := u.Exclude(first); reason != "" {
		if !slices.Contains(u.report.LeftOut, Omission{first, reason}) {
			u.report.omit(first, reason)
		}
		return nil
	}
	if err = u.root.MkdirAll(path.Dir(rel), 0o755); err == nil {
		err = u.create(rel, h, content)
	}
	if err != nil {
		return fmt.Errorf("cannot unpack %.200q: %w", h.Name, err)
	}
	return nil
}

func (u *unpacker) create(rel string, h *tar.Header, content io.Reader) error {
	perm := h.FileInfo().Mode().Perm()
	switch h.Typeflag {
	case tar.TypeDir:
		if err := u.root.MkdirAll(rel, 0o700); err != nil {
			return err
		}
		return u.root.Chmod(rel, perm|0o700)
	case tar.TypeReg, tar.TypeGNUSparse:
		if err := u.file(rel, h.Size, perm|0o400, content); err != nil {
			return err
		}
		return u.root.Chtimes(rel, h.ModTime, h.ModTime)
	case tar.TypeSymlink:
		u.links[rel] = h.Linkname
	case tar.TypeLink:
		original, err := u.locate(h.Linkname, false)
		if err != nil {
			return err
		}
		target, isLink := u.links[original]
		if !isLink {
			return u.root.Link(original, rel)
		}
		u.links[rel] = target
	default:
		u.report.omit(rel, special)
	}
	return nil
}

func (u *unpacker) file(rel string, size int64, perm fs.FileMode, content io.Reader) error {
	// A few compressed bytes can expand to terabytes, and running gateways need the disk space.
	var disk unix.Statfs_t
	if unix.Statfs(u.Dir, &disk) == nil && disk.Blocks > 0 && float64(size) > float64(disk.Bavail)*float64(disk.Bsize) {
		return fmt.Errorf("its %d bytes do not fit on the data volume; make room first", size)
	}
	// If two entries have the same name, the later one wins, as with tar.
	if err := u.root.Remove(rel); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := u.root.OpenFile(rel, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	u.report.Files++
	u.report.Bytes += size
	if _, err = io.CopyN(f, content, size); err == nil {
		err = f.Chmod(perm)
	}
	if err == nil && u.report.Files <= syncEach {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// makeLinks fails when a link has the name of a file or a folder, so every link's parent is a real folder.
func (u *unpacker) makeLinks() error {
	names := slices.Sorted(maps.Keys(u.links))
	for _, rel := range names {
		if err := u.root.Symlink(u.links[rel], rel); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("the archive writes through its link %.200q", rel)
		} else if err != nil {
			return err
		}
	}
	for _, rel := range names {
		if reason := u.unsafeLink(rel); reason != "" && !u.TrustLinks {
			u.report.omit(rel, reason)
			if err := u.root.Remove(rel); err != nil {
				return err
			}
		}
	}
	return nil
}

// unsafeLink returns why a link must be removed, or "". It checks only the links that this product would
// follow: those at the top of the profile, and those down to sandboxes/docker/<task>/<folder>. Deeper links,
// such as a virtual environment's interpreter, belong to the agent.
func (u *unpacker) unsafeLink(rel string) string {
	parts := strings.Split(rel, "/")
	if parts[0] == "sandboxes" && len(parts) <= 4 {
		return "a link in the place of a sandbox's folder"
	}
	if _, err := u.root.Stat(rel); len(parts) == 1 && err != nil {
		return "a link to something that is not in the profile"
	}
	return ""
}

func (u *unpacker) sync() error {
	if u.report.Files <= syncEach {
		return nil
	}
	dir, err := u.root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}
