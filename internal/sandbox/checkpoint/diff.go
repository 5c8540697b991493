package checkpoint

import (
	"context"
	"errors"

	"hermes-supervisor/internal/sandbox/filetree"
)

// Change is what has become of a path since a checkpoint.
type Change int

// The changes.
const (
	Unchanged Change = iota
	Added
	Changed
	Removed
)

// change leaves out times, which move with no change to see, and what a checkpoint does not hold.
func (p pair) change() Change {
	held := func(it *item) bool { return it != nil && it.Kind != filetree.Other }
	switch now, then := p.now, p.then; {
	case p.isSkipped(), p.path == filetree.Shell, !held(now) && !held(then):
	case !held(then):
		return Added
	case !held(now):
		return Removed
	case now.Kind != then.Kind, now.content != then.content, now.Kind == filetree.Symlink && now.Target != then.Target,
		now.Mode != then.Mode, now.UID != then.UID, now.GID != then.GID:
		return Changed
	}
	return Unchanged
}

// Diff visits the paths of the sandbox's tree that differ from a checkpoint. It stores nothing.
func (s *Store) Diff(ctx context.Context, exchange Exchange, since Record, visit func(Change, string) error) error {
	records, err := s.Records()
	if err != nil {
		return err
	}
	b, err := s.load()
	if err != nil {
		return err
	}
	return join(b.scan(ctx, exchange, latest(records), nameOnly), b.items(since.Listing), func(p pair) error {
		if p.then != nil {
			if err := b.has(p.then.content); err != nil {
				return err
			}
		}
		if change := p.change(); change != Unchanged {
			return visit(change, p.path)
		}
		return nil
	})
}

// IsNews reports whether a draft differs from the latest checkpoint as Diff sees it. So it does if there is none.
func (s *Store) IsNews(d *Draft, records []Record) bool {
	return join(s.blobs.items(d.Listing), s.blobs.items(latest(records)), func(p pair) error {
		if p.change() != Unchanged {
			return errors.New("changed")
		}
		return nil
	}) != nil
}
