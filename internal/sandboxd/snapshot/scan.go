package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/filetree"
)

const (
	// block is the unit in which files are read. One of only zeros is sent as a hole, whether or not it is one
	// on the disk, so that equal bytes always give an equal stream.
	block = 64 << 10
	// maxLinkMemory bounds what is spent on finding hard links. Further ones are taken for copies.
	maxLinkMemory = 16 << 20
	linkOverhead  = 64
)

var zeros [block]byte

type scanner struct {
	walker
	tree *Tree
	out  *filetree.Writer
	// known reads the files that the client has. next is the first that the walk has not passed.
	known *filetree.Reader
	next  filetree.Entry
	// links holds the first path of each file that has more to come.
	links      map[uint64]*link
	linkMemory int
	buffer     [block]byte
}

type link struct {
	path string
	left uint64
}

// Scan writes the tree to out, with the content of each file that known does not list as it is now.
func (t *Tree) Scan(ctx context.Context, shellState []byte, known io.Reader, out io.Writer) error {
	s := &scanner{tree: t, out: filetree.NewWriter(out), known: filetree.NewReader(known)}
	s.walker = walker{ctx: ctx, skipped: t.skipped, opensUp: true, visit: s.send}
	for _, name := range []string{filetree.Home, filetree.Shell, filetree.UserHome, filetree.Workspace} {
		var err error
		switch root := t.Roots[name]; {
		case name == filetree.Shell:
			err = errors.Join(s.out.Entry(filetree.Put, filetree.Entry{Path: name, Kind: filetree.File, Size: int64(len(shellState))}),
				s.out.Data(shellState), s.out.EndContent())
		case root == "":
			err = s.out.Entry(filetree.Put, filetree.Entry{Path: name, Kind: filetree.Skipped})
		case t.lent[name]:
			err = s.out.Entry(filetree.Put, filetree.Entry{Path: name, Kind: filetree.Skipped, Target: filetree.IsMount})
		default:
			s.links, s.linkMemory = map[uint64]*link{}, 0
			err = s.walk(unix.AT_FDCWD, root, name, root, 0)
		}
		if err != nil {
			return err
		}
	}
	return s.out.Close()
}

func (s *scanner) send(f *found) error {
	switch f.Kind {
	case filetree.File:
		return s.sendFile(f)
	case filetree.Symlink:
		n, err := retry(func() (int, error) { return unix.Readlinkat(f.dir, f.name, s.buffer[:filetree.MaxPath]) })
		if err != nil {
			return s.unreadable(f, s.tree.absolute(f.Path), err)
		}
		f.Target = string(s.buffer[:n])
	default:
	}
	return s.out.Entry(filetree.Put, f.Entry)
}

func (s *scanner) sendFile(f *found) error {
	f.describeFile()
	if s.isKnown(f.Entry) {
		f.Target = s.firstName(f)
		return s.out.Entry(filetree.Keep, f.Entry)
	}
	openedUp := openUp(f.dir, f.name, &f.stat, 0o400)
	file, err := openAt(f.dir, f.name, fileFlags)
	if openedUp {
		_ = unix.Fchmodat(f.dir, f.name, uint32(f.Mode), 0) // It has just been changed the other way.
	}
	if err == nil {
		defer unix.Close(file)
		// The path may lead to another file by now.
		if err = unix.Fstat(file, &f.stat); err == nil && kindOf(&f.stat) != filetree.File {
			err = unix.EINVAL
		}
	}
	if err != nil {
		return s.unreadable(f, s.tree.absolute(f.Path), err)
	}
	f.describeFile()
	f.Target = s.firstName(f)
	if err := s.out.Entry(filetree.Put, f.Entry); err != nil {
		return err
	}
	if err := s.sendContent(file, f.Size); err != nil {
		return fmt.Errorf("cannot read %.500q: %w", s.tree.absolute(f.Path), err)
	}
	return s.out.EndContent()
}

func (f *found) describeFile() {
	f.Meta, f.Size, f.Stamp = metaOf(&f.stat), f.stat.Size, 0
	if time.Now().After(settlesAt(&f.stat)) {
		f.Stamp = stampOf(&f.stat)
	}
}

// isKnown takes a failure to read the client's list for its end, which only means that more is sent.
func (s *scanner) isKnown(e filetree.Entry) bool {
	for s.known != nil && filetree.Compare(s.next.Path, e.Path) < 0 {
		var err error
		if _, s.next, err = s.known.Next(); err != nil {
			s.known = nil
		}
	}
	return e.Stamp != 0 && s.next.Path == e.Path && s.next.Stamp == e.Stamp && s.next.Size == e.Size && s.next.Meta == e.Meta
}

// firstName returns the earlier path of a hard link, or nothing.
func (s *scanner) firstName(f *found) string {
	if f.stat.Nlink < 2 {
		return ""
	}
	first := s.links[f.stat.Ino]
	if first == nil {
		if s.linkMemory < maxLinkMemory {
			s.links[f.stat.Ino] = &link{path: f.Path, left: uint64(f.stat.Nlink) - 1} //nolint:unconvert // Nlink has 32 bits on arm64.
			s.linkMemory += len(f.Path) + linkOverhead
		}
		return ""
	}
	if first.left--; first.left == 0 {
		delete(s.links, f.stat.Ino)
		s.linkMemory -= len(first.path) + linkOverhead
	}
	return first.path
}

// sendContent stops at the size that the file had when it was opened, or sooner if it has shrunk.
func (s *scanner) sendContent(file int, size int64) error {
	for at := int64(0); at < size && s.ctx.Err() == nil; {
		n, err := retry(func() (int, error) { return unix.Pread(file, s.buffer[:min(block, size-at)], at) })
		if n <= 0 {
			return err
		}
		next := at + int64(n)
		if bytes.Equal(s.buffer[:n], zeros[:]) {
			next = max(next, nextData(file, next, size)/block*block)
			err = s.out.Hole(next - at)
		} else {
			err = s.out.Data(s.buffer[:n])
		}
		if at = next; err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

// nextData returns an offset up to which a file has only zeros.
func nextData(file int, from, size int64) int64 {
	at, err := unix.Seek(file, from, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return size
	case err != nil:
		return from
	}
	return min(at, size)
}
