package logscript

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// retryAfter is the pause before a write that failed is tried again.
const retryAfter = 2 * time.Second

// folder is a log folder: `current`, and archives named for the time of their rotation.
type folder struct {
	dir string
	// keep and, unless 0, total bound the archives' number and bytes. size bounds one file.
	keep        int
	size, total int64
	// processor, if set, is the argv that each archive is passed through.
	processor []string
	warn      func(error)
	// processed is closed when the last rotation's processor has ended. It is nil before the first.
	processed chan struct{}

	lock, current *os.File
	written       int64
}

func (f *folder) open() (err error) {
	if err = os.Mkdir(f.dir, 0o700|fs.ModeSetgid); err == nil || errors.Is(err, fs.ErrExist) {
		f.lock, err = os.OpenFile(filepath.Join(f.dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o644)
	}
	if err != nil {
		return fmt.Errorf("unable to log to %s: %w; make the folder first, and give it to uid %d", f.dir, err, os.Geteuid())
	}
	if err := syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("unable to lock %s: %w; another logger has it", f.dir, err)
	}
	if _, err := os.Stat(f.path(unprocessed)); err == nil {
		f.archive() // The last logger was killed during its processor.
	}
	return f.openCurrent()
}

func (f *folder) openCurrent() error {
	current, err := os.OpenFile(filepath.Join(f.dir, "current"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	info, err := current.Stat()
	if err != nil {
		return errors.Join(err, current.Close())
	}
	f.current, f.written = current, info.Size()
	return nil
}

// write writes whole lines, and rotates between two of them.
func (f *folder) write(lines []byte) {
	for len(lines) > 0 {
		room := int(max(min(f.size-f.written, int64(len(lines))), 0))
		end := bytes.LastIndexByte(lines[:room], '\n') + 1
		if end == 0 && f.written > 0 {
			f.rotate()
			continue
		} else if end == 0 {
			end = bytes.IndexByte(lines, '\n') + 1
		}
		piece := lines[:end]
		f.retry(func() error {
			n, err := f.current.Write(piece)
			piece = piece[n:]
			return err
		})
		f.written, lines = f.written+int64(end), lines[end:]
	}
}

// retry tries until it works. Meanwhile the service waits on its pipe, and no line is lost.
func (f *folder) retry(try func() error) {
	for err := try(); err != nil; err = try() {
		f.warn(fmt.Errorf("%w; trying again in %s", err, retryAfter))
		time.Sleep(retryAfter)
	}
}

func (f *folder) rotate() {
	if f.written == 0 {
		return
	}
	_ = f.current.Close() // Each write has reported its own failure.
	f.awaitProcessor()
	f.retry(func() error {
		err := os.Rename(f.current.Name(), f.path(unprocessed))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	f.retry(f.openCurrent)
	f.archive()
}

// prune removes the oldest archives. One that stays is tried again at the next rotation.
func (f *folder) prune() {
	entries, _ := os.ReadDir(f.dir)
	count, total := 0, int64(0)
	for _, entry := range slices.Backward(entries) {
		info, err := entry.Info()
		if ext := filepath.Ext(entry.Name()); err != nil || !strings.HasPrefix(entry.Name(), "@") || (ext != ".s" && ext != ".u") {
			continue
		}
		if count, total = count+1, total+info.Size(); count > f.keep || (f.total > 0 && total > f.total) {
			_ = os.Remove(filepath.Join(f.dir, entry.Name()))
		}
	}
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) close() {
	f.awaitProcessor()
	_ = errors.Join(f.current.Close(), f.lock.Close()) // Each write has reported its own failure.
}
