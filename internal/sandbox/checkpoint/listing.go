package checkpoint

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"iter"

	"hermes-supervisor/internal/sandbox/filetree"
)

// item is an entry of a listing. In the store, a File's entry is followed by its Ref.
type item struct {
	filetree.Entry
	content Ref
}

// items is a tree in order. An error is the last that it yields.
type items = iter.Seq2[item, error]

// A listing is cut after the paths whose checksum is a multiple of cutEvery. Since that depends on nothing
// else, a change to one entry changes one piece.
const (
	cutEvery     = 128
	maxListPiece = maxBlob / 2
)

type listingWriter struct {
	joiner
	piece []byte
}

func (w *listingWriter) write(it item) error {
	if w.piece = it.Append(w.piece); it.Kind == filetree.File {
		w.piece = it.content.append(w.piece)
	}
	if crc32.ChecksumIEEE([]byte(it.Path))%cutEvery != 0 && len(w.piece) < maxListPiece {
		return nil
	}
	return w.cut()
}

func (w *listingWriter) cut() error {
	if len(w.piece) == 0 {
		return nil
	}
	ref, err := w.put(entriesKind, w.piece)
	if w.piece = w.piece[:0]; err != nil {
		return err
	}
	return w.add(0, ref)
}

func (w *listingWriter) close() (Ref, error) {
	if err := w.cut(); err != nil {
		return Ref{}, err
	}
	return w.finish()
}

// eachInPiece visits the items in one piece of a listing.
func (b *blobs) eachInPiece(ref Ref, visit func(item) error) error {
	if ref.kind != entriesKind {
		return damaged("a listing is not one")
	}
	piece, err := b.read(ref, nil)
	if err != nil {
		return err
	}
	var content [refSize]byte
	for in := bytes.NewReader(piece); in.Len() > 0; {
		var it item
		if it.Entry, err = filetree.Read(in); err == nil && it.Kind == filetree.File {
			_, err = io.ReadFull(in, content[:])
			it.content = parseRef(content[:])
		}
		if err != nil || it.Size != it.content.size {
			return damaged("an entry of its listing is malformed")
		}
		if err := visit(it); err != nil {
			return err
		}
	}
	return nil
}

var errStopped = errors.New("stopped")

// items reads a listing. The zero Ref has none.
func (b *blobs) items(listing Ref) items {
	return func(yield func(item, error) bool) {
		var order filetree.Order
		err := b.walk(listing, func(ref Ref) error {
			if ref.kind == indexKind || ref == (Ref{}) {
				return nil
			}
			return b.eachInPiece(ref, func(it item) error {
				if err := order.Check(it.Entry); err != nil {
					return damaged("%v", err)
				}
				if !yield(it, nil) {
					return errStopped
				}
				return nil
			})
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(item{}, err)
		}
	}
}

// cursor steps through items on demand.
type cursor struct {
	next func() (item, error, bool)
	stop func()
	// item is nil at the end, and after an error.
	item *item
	err  error
}

func newCursor(list items) *cursor {
	c := &cursor{}
	c.next, c.stop = iter.Pull2(list)
	c.advance()
	return c
}

func (c *cursor) advance() {
	c.item = nil
	if it, err, ok := c.next(); err != nil {
		c.err = err
	} else if ok {
		c.item = &it
	}
}

// seek passes the items before a path, and returns the one at it, if any.
func (c *cursor) seek(path string) *item {
	for c.item != nil && filetree.Compare(c.item.Path, path) < 0 {
		c.advance()
	}
	if c.item == nil || c.item.Path != path {
		return nil
	}
	return c.item
}

// pair is one path as it is now and as it was in a checkpoint. One of the two may be nil.
type pair struct {
	path      string
	now, then *item
}

func (p pair) isSkipped() bool {
	return p.now != nil && p.now.Kind == filetree.Skipped || p.then != nil && p.then.Kind == filetree.Skipped
}

// join visits each path of two trees, but for those below one that is skipped in either.
func join(now, then items, visit func(pair) error) error {
	a, b := newCursor(now), newCursor(then)
	defer a.stop()
	defer b.stop()
	var skipped string
	for a.err == nil && b.err == nil && (a.item != nil || b.item != nil) {
		var p pair
		if b.item == nil || a.item != nil && filetree.Compare(a.item.Path, b.item.Path) < 0 {
			p.path = a.item.Path
		} else {
			p.path = b.item.Path
		}
		p.now, p.then = a.seek(p.path), b.seek(p.path)
		if skipped == "" || !filetree.Within(skipped, p.path) {
			if p.isSkipped() {
				skipped = p.path
			}
			if err := visit(p); err != nil {
				return err
			}
		}
		if p.now != nil {
			a.advance()
		}
		if p.then != nil {
			b.advance()
		}
	}
	return errors.Join(a.err, b.err)
}
