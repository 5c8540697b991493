package export

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// visitor is called for one entry of dir, which rel names. It returns fs.SkipDir to stay out of a folder.
type visitor func(ctx context.Context, dir *os.Root, rel string, info fs.FileInfo) error

// walk opens each folder as an os.Root of its own. If an entry is swapped for a link meanwhile, the link can
// lead only further down, never up to the profile's secrets.
func walk(ctx context.Context, dir *os.Root, rel string, visit visitor) error {
	if strings.Count(rel, "/") >= maxDepth {
		return fmt.Errorf("%.100s… is more than %d folders deep", rel, maxDepth)
	}
	f, err := dir.Open(".")
	if err != nil {
		return newReadError(rel, err)
	}
	names, err := f.Readdirnames(0)
	if err = errors.Join(err, f.Close()); err != nil {
		return newReadError(rel, err)
	}
	slices.Sort(names)
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A running agent removes files all the time.
		if err := walkEntry(ctx, dir, path.Join(rel, name), visit); err != nil && !errors.Is(err, fs.SkipDir) && !vanished(err) {
			return err
		}
	}
	return nil
}

func walkEntry(ctx context.Context, dir *os.Root, rel string, visit visitor) error {
	info, err := dir.Lstat(path.Base(rel))
	if err != nil {
		return newReadError(rel, err)
	}
	if err := visit(ctx, dir, rel, info); err != nil || !info.IsDir() {
		return err
	}
	// The "/." makes the open fail, instead of blocking, if a FIFO has replaced the folder.
	sub, err := dir.OpenRoot(path.Base(rel) + "/.")
	if err != nil {
		return newReadError(rel, err)
	}
	defer sub.Close()
	return walk(ctx, sub, rel, visit)
}

// readError is a failure to read the folder, as opposed to writing the archive.
type readError struct {
	rel string
	err error
}

func (e *readError) Error() string { return fmt.Sprintf("cannot read %q: %v", e.rel, e.err) }

func (e *readError) Unwrap() error { return e.err }

func newReadError(rel string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return &readError{rel: rel, err: err}
}

func vanished(err error) bool {
	e, ok := errors.AsType[*readError](err)
	return ok && errors.Is(e.err, fs.ErrNotExist)
}
