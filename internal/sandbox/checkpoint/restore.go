package checkpoint

import (
	"context"
	"errors"
	"io"
	"slices"

	"hermes-supervisor/internal/sandbox/filetree"
)

// Selection is the paths of a tree to restore, each with all below it. The empty one is the whole tree.
type Selection []string

func (s Selection) has(path string) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(top string) bool { return filetree.Within(top, path) })
}

func (s Selection) leadsThrough(dir string) bool {
	return slices.ContainsFunc(s, func(top string) bool { return filetree.Within(dir, top) })
}

// Verify reads all that a restore from the checkpoint could need, and fails with ErrDamaged unless it is intact.
func (s *Store) Verify(ctx context.Context, r Record, paths Selection) error {
	if r.Listing == (Ref{}) {
		return damaged("it has no listing")
	}
	b, err := s.load()
	if err != nil {
		return err
	}
	out, buffer := filetree.NewWriter(cancellable{ctx}), make([]byte, maxBlob)
	for it, err := range b.items(r.Listing) {
		if err == nil && paths.has(it.Path) {
			err = b.copyContent(out, it.content, buffer)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cancellable discards what it is given, until its context ends.
type cancellable struct{ ctx context.Context }

func (c cancellable) Write(p []byte) (int, error) { return len(p), c.ctx.Err() }

// VerifyUndo reads the files of a draft that a restore of target would replace or remove. The draft may have
// taken those over from earlier checkpoints, unread. After ErrDamaged, another Take stores them again.
func (s *Store) VerifyUndo(ctx context.Context, d *Draft, target Record, paths Selection) error {
	b := s.blobs
	out, buffer := filetree.NewWriter(cancellable{ctx}), make([]byte, maxBlob)
	return join(b.items(d.Listing), b.items(target.Listing), func(p pair) error {
		if p.now == nil || !paths.has(p.path) || p.then != nil && p.then.content == p.now.content {
			return nil
		}
		return b.copyContent(out, p.now.content, buffer)
	})
}

// Presence is what two trees know of a path.
type Presence int

// The presences.
const (
	InNeither Presence = iota
	InEither
	// LeftOut is at or below a path that one of them skipped.
	LeftOut
)

// Find looks for each of the paths in a draft and a checkpoint.
func (s *Store) Find(d *Draft, target Record, paths Selection) ([]Presence, error) {
	found := make([]Presence, len(paths))
	err := join(s.blobs.items(d.Listing), s.blobs.items(target.Listing), func(p pair) error {
		for i, path := range paths {
			if p.isSkipped() && filetree.Within(p.path, path) {
				found[i] = LeftOut
			} else if path == p.path {
				found[i] = InEither
			}
		}
		return nil
	})
	return found, err
}

// Restore makes the sandbox's tree as it is in target, a checkpoint of the store from. It sends only what differs,
// so it can be repeated until it has succeeded. It returns the first few paths that it had to leave as they are.
func (s *Store) Restore(ctx context.Context, scan, apply Exchange, from *Store, target Record, paths Selection) (left []filetree.Entry, err error) {
	defer s.unload()
	now, err := s.take(ctx, scan, func(*blobs) putFunc { return nameOnly })
	if err != nil {
		return nil, err
	}
	source, err := from.load()
	if err != nil {
		return nil, err
	}
	changes, w := io.Pipe()
	p := &planner{source: source, paths: paths, out: filetree.NewWriter(w), buffer: make([]byte, maxBlob)}
	planned := make(chan error, 1)
	go func() {
		err := p.send(s.blobs.items(now.Listing), source.items(target.Listing))
		planned <- err
		w.CloseWithError(err)
	}()
	err = apply(ctx, changes, io.Discard)
	changes.Close()
	if planErr := <-planned; planErr != nil && !errors.Is(planErr, io.ErrClosedPipe) {
		err = planErr
	}
	return p.left, err
}

// planner writes the changes that lead from one tree to another.
type planner struct {
	source *blobs
	paths  Selection
	out    *filetree.Writer
	buffer []byte
	left   []filetree.Entry
	// present are the paths of the selection that the checkpoint has. Only for those are missing folders made.
	present Selection
}

// send removes before it adds, which makes room, and lets a file take a folder's place.
func (p *planner) send(now, then items) error {
	for it, err := range then {
		if err != nil || len(p.paths) == 0 {
			break // The passes below meet the same error.
		}
		if slices.Contains(p.paths, it.Path) {
			p.present = append(p.present, it.Path)
		}
	}
	if err := join(now, then, p.remove); err != nil {
		return err
	}
	if err := join(now, then, p.put); err != nil {
		return err
	}
	return p.out.Close()
}

func (p *planner) remove(at pair) error {
	now, then := at.now, at.then
	switch {
	case at.isSkipped(), now == nil, !p.paths.has(at.path) && !p.present.leadsThrough(at.path):
		return nil
	case then == nil, now.Kind != then.Kind && (now.Kind == filetree.Folder || then.Kind == filetree.Folder || then.Kind == filetree.Other):
		return p.out.Entry(filetree.Remove, now.Entry)
	}
	return nil
}

func (p *planner) put(at pair) error {
	now, then := at.now, at.then
	switch {
	case then == nil, then.Kind == filetree.Other:
		return nil
	case at.isSkipped():
		p.noteSkipped(at)
		return nil
	case !p.paths.has(at.path):
		if p.present.leadsThrough(at.path) {
			return p.out.Entry(filetree.Enter, then.Entry)
		}
		return nil
	case then.Kind == filetree.Folder:
		// Every folder is sent, since a change in one moves its time.
		return p.out.Entry(filetree.Put, then.Entry)
	case now == nil, now.Kind != then.Kind, now.content != then.content, now.Target != then.Target, at.path == filetree.Shell:
		return p.write(*then)
	case now.Meta != then.Meta:
		return p.out.Entry(filetree.Keep, then.Entry)
	}
	return nil
}

// noteSkipped passes over what is skipped in both trees, as a mount usually is.
func (p *planner) noteSkipped(at pair) {
	if at.now == nil || at.now.Kind == at.then.Kind || !p.paths.has(at.path) || len(p.left) == maxSkipped {
		return
	}
	for _, it := range []*item{at.now, at.then} {
		if it.Kind == filetree.Skipped && it.Target != "" {
			p.left = append(p.left, it.Entry)
		}
	}
}

func (p *planner) write(it item) error {
	if it.Kind != filetree.File {
		return p.out.Entry(filetree.Put, it.Entry)
	}
	if !p.paths.has(it.Target) {
		it.Target = "" // Its other name is not being restored, and may hold something else by now.
	}
	err := p.out.Entry(filetree.Put, it.Entry)
	if err == nil && it.Target == "" {
		err = p.source.copyContent(p.out, it.content, p.buffer)
	}
	if err != nil {
		return err
	}
	return p.out.EndContent()
}
