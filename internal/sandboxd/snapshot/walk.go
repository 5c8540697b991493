package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/filetree"
)

const (
	// maxDepth bounds the descriptors that a walk holds.
	maxDepth = 500
	// maxName is the most that a name can add to a path.
	maxName = 256
)

// found is a path that a walk has come to. It is name in the open folder dir.
type found struct {
	filetree.Entry
	dir  int
	name string
	stat unix.Stat_t
}

// walker visits a tree in the order of filetree.Compare.
type walker struct {
	ctx     context.Context // A walker lasts for one call.
	skipped map[string]string
	// opensUp lets the walk change the mode of the user's own folders for as long as it reads them.
	opensUp bool
	visit   func(*found) error
	names   [32 << 10]byte
}

// walk visits one path and all below it. What has gone meanwhile is left out.
func (w *walker) walk(dir int, name, path, absolute string, depth int) error {
	f := found{Entry: filetree.Entry{Path: path}, dir: dir, name: name}
	if reason, skip := w.skipped[absolute]; skip && depth > 0 {
		return w.visit(f.skip(reason))
	}
	var err error
	if f.stat, err = statAt(dir, name); err != nil {
		return w.unreadable(&f, absolute, err)
	}
	if f.Kind, f.Meta = kindOf(&f.stat), metaOf(&f.stat); f.Kind != filetree.Folder {
		return w.visit(&f)
	}
	if depth == maxDepth || len(path) > filetree.MaxPath-maxName {
		return w.visit(f.skip("too deep"))
	}
	if w.opensUp && openUp(dir, name, &f.stat, 0o500) {
		defer unix.Fchmodat(dir, name, uint32(f.Mode), 0) //nolint:errcheck // It has just been changed the other way.
	}
	folder, err := openAt(dir, name, folderFlags)
	if err != nil {
		return w.unreadable(&f, absolute, err)
	}
	defer unix.Close(folder)
	names, err := w.list(folder)
	if err != nil {
		return w.unreadable(&f, absolute, err)
	}
	err = w.visit(&f)
	for i := 0; err == nil && i < len(names); i++ {
		err = w.walk(folder, names[i], path+"/"+names[i], absolute+"/"+names[i], depth+1)
	}
	return err
}

func (w *walker) list(folder int) (names []string, err error) {
	for w.ctx.Err() == nil {
		n, err := retry(func() (int, error) { return unix.ReadDirent(folder, w.names[:]) })
		if n <= 0 {
			slices.Sort(names)
			return slices.Compact(names), err // A name that is made again during the listing can come twice.
		}
		_, _, names = unix.ParseDirent(w.names[:n], -1, names)
	}
	return nil, w.ctx.Err()
}

func (f *found) skip(reason string) *found {
	f.Entry = filetree.Entry{Path: f.Path, Kind: filetree.Skipped, Target: reason}
	return f
}

// unreadable decides what a failure to read a path means for the walk.
func (w *walker) unreadable(f *found, absolute string, err error) error {
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
		return w.visit(f.skip("not readable by the sandbox's user"))
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENXIO):
		return w.visit(f.skip("being replaced"))
	}
	return fmt.Errorf("cannot read %.500q: %w", absolute, err)
}

// settlesAt is when a further change to a file is sure to show in its change time, which has the precision
// of the kernel's tick or, on some file systems, of two seconds.
func settlesAt(stat *unix.Stat_t) time.Time {
	changed := time.Unix(stat.Ctim.Sec, stat.Ctim.Nsec)
	if stat.Ctim.Nsec == 0 {
		return changed.Add(2 * time.Second)
	}
	return changed.Add(25 * time.Millisecond)
}

// stampOf relies on the change time, which no program can set.
func stampOf(stat *unix.Stat_t) uint64 {
	const odd = 0x9e3779b97f4a7c15 // It spreads inode numbers, so that they cannot cancel out against times.
	return stat.Ino*odd ^ uint64(stat.Ctim.Nano())
}
