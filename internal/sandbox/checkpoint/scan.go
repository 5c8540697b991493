package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"hermes-supervisor/internal/sandbox/filetree"
)

// Exchange carries out one of sandboxd's operations on a tree. It may leave a Read of input waiting.
type Exchange func(ctx context.Context, input io.Reader, output io.Writer) error

// maxEntries bounds what a sandbox can make a scan take in.
const maxEntries = 20_000_000

// latest returns the listing against which a scan finds the files that have not changed.
func latest(records []Record) Ref {
	for _, r := range slices.Backward(records) {
		if r.Damage == nil {
			return r.Listing
		}
	}
	return Ref{}
}

// scan yields the sandbox's tree, and passes the content that base lacks to put.
func (b *blobs) scan(ctx context.Context, exchange Exchange, base Ref, put putFunc) items {
	return func(yield func(item, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		known, knownOut := io.Pipe()
		tree, treeOut := io.Pipe()
		var running sync.WaitGroup
		running.Go(func() {
			b.sendKnown(knownOut, base)
			knownOut.Close()
		})
		running.Go(func() { treeOut.CloseWithError(exchange(ctx, known, treeOut)) })
		err := b.receive(filetree.NewReader(tree), base, put, yield)
		cancel()
		known.Close()
		tree.Close()
		if running.Wait(); err != nil {
			yield(item{}, err)
		}
	}
}

// sendKnown lists the files that need not be sent again. Where the base is damaged, more is sent.
func (b *blobs) sendKnown(w io.Writer, base Ref) {
	out := filetree.NewWriter(w)
	for it, err := range b.items(base) {
		if err == nil && it.Kind == filetree.File && it.Stamp != 0 && b.has(it.content) == nil && out.Entry(filetree.Keep, it.Entry) != nil {
			return
		}
	}
	_ = out.Close() // sandboxd need not read to the end.
}

func (b *blobs) receive(in *filetree.Reader, base Ref, put putFunc, yield func(item, error) bool) error {
	known := newCursor(b.items(base))
	defer known.stop()
	files := splitter{joiner: joiner{put: put}}
	var order filetree.Order
	for range maxEntries {
		action, e, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = order.Check(e)
		}
		it := item{Entry: e}
		switch {
		case err != nil:
		case action == filetree.Put && e.Kind == filetree.File:
			it.content, err = files.store(in)
		case action == filetree.Keep && e.Kind == filetree.File && known.seek(e.Path) != nil:
			it.content = known.item.content
		case action != filetree.Put:
			err = errors.Join(fmt.Errorf("%w: %.100q has no content", filetree.ErrMalformed, e.Path), known.err)
		}
		if it.Size = it.content.size; err != nil || !yield(it, nil) {
			return err
		}
	}
	return fmt.Errorf("%w: a checkpoint can have %d paths", ErrTooBig, maxEntries)
}

// Draft is a checkpoint that has been read and is not yet part of the store.
type Draft struct {
	Record
	// Skipped lists the first few paths that were left out, and that the user may miss.
	Skipped []filetree.Entry
}

const maxSkipped = 10

// Take reads the sandbox's tree. It gives up with ErrTooBig once it has stored more than limit, unless that is 0.
// What it has stored lasts only until the next Take, Restore or Close, unless Commit is called.
func (s *Store) Take(ctx context.Context, exchange Exchange, limit int64) (*Draft, error) {
	return s.take(ctx, exchange, func(b *blobs) putFunc {
		return func(k kind, data []byte) (Ref, error) {
			ref, err := b.put(k, data)
			if err == nil && limit > 0 && b.added > limit {
				err = ErrTooBig
			}
			return ref, err
		}
	})
}

// take stores the listing, and passes the files' content to what putContent returns.
func (s *Store) take(ctx context.Context, exchange Exchange, putContent func(*blobs) putFunc) (*Draft, error) {
	records, err := s.Records()
	if err != nil {
		return nil, err
	}
	s.unload()
	b, err := s.load()
	if err != nil {
		return nil, err
	}
	d, base := &Draft{Record: Record{ID: NewID()}}, latest(records)
	listing := listingWriter{joiner: joiner{put: b.put}}
	for it, err := range b.scan(ctx, exchange, base, putContent(b)) {
		if err == nil {
			err = listing.write(it)
		}
		if err != nil {
			return nil, err
		}
		d.count(it)
	}
	if d.Listing, err = listing.close(); err != nil {
		return nil, err
	}
	d.Added = b.added
	return d, b.flush()
}

func (d *Draft) count(it item) {
	switch {
	case it.Kind == filetree.File && it.Path != filetree.Shell:
		d.Files, d.Size = d.Files+1, d.Size+it.Size
	case it.Kind == filetree.Skipped && it.Target != "" && len(d.Skipped) < maxSkipped:
		d.Skipped = append(d.Skipped, it.Entry)
	}
}
