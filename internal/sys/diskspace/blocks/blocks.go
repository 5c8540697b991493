// Package blocks adds up the disk space of a folder. It is apart from diskspace so that sandboxd links no more.
package blocks

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// maxDepth bounds the descriptors that a count holds.
const maxDepth = 64

// Count is diskspace.Used, for a folder that open opens.
func Count(ctx context.Context, open func(string) (*os.Root, error), dir string) (bytes int64, partial bool) {
	root, err := open(dir)
	if err != nil {
		return 0, !errors.Is(err, fs.ErrNotExist)
	}
	defer root.Close()
	c := counter{linked: map[[2]uint64]bool{}}
	c.note(c.folder(ctx, root, 0))
	return c.bytes, c.partial
}

type counter struct {
	bytes   int64
	partial bool
	// linked holds the device and inode of each file seen that has several names.
	linked map[[2]uint64]bool
}

// note overlooks a file that has just been removed.
func (c *counter) note(err error) {
	c.partial = c.partial || err != nil && !errors.Is(err, fs.ErrNotExist)
}

func (c *counter) folder(ctx context.Context, root *os.Root, depth int) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			c.note(c.entry(ctx, root, name, depth))
		}
	}
	return ctx.Err()
}

func (c *counter) entry(ctx context.Context, root *os.Root, name string, depth int) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	if id := [2]uint64{stat.Dev, stat.Ino}; !info.IsDir() && stat.Nlink > 1 {
		if c.linked[id] {
			return nil
		}
		c.linked[id] = true
	}
	if c.bytes += stat.Blocks * 512; !info.IsDir() {
		return nil
	}
	if depth == maxDepth {
		return syscall.ELOOP
	}
	// The trailing dot makes the open fail, and not wait, if a pipe has taken the folder's place.
	inner, err := root.OpenRoot(name + "/.")
	if err != nil {
		return err
	}
	defer inner.Close()
	return c.folder(ctx, inner, depth+1)
}
