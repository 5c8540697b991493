package history

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"
)

const (
	firstRead = 32 << 10
	// longestLine is the length at which a line is split. Only a log that a program writes itself has such
	// lines.
	longestLine = 1 << 20
	// settledAfter is how long a file must be unchanged before a last line with no newline counts as
	// complete.
	settledAfter = 2 * time.Second
)

// cursor reads the lines of a chain in order.
type cursor struct {
	chain           chain
	follow, stamped bool
	fellBehind      func()

	// at is the file being read. pending is the next file, once at is known to have been rotated.
	at, pending *segment
	// unread holds lines from at; offset is where they end.
	unread, buf []byte
	offset      int64
	// midLine is set while offset may be inside a line.
	midLine bool
	// end is the live file as it was at the time of seek. The cursor stops at that size, however fast the log
	// grows.
	end *segment
}

// seek goes to about window bytes before the end, and reports whether that is the very start.
func (c *cursor) seek(window int64) (whole bool, err error) {
	c.close()
	if c.end, err = openSegment(c.chain.live()); err != nil {
		return false, err
	}
	older := c.chain.archives()
	for path := c.chain.live(); ; path, older = older[len(older)-1], older[:len(older)-1] {
		if info, err := os.Stat(path); err == nil {
			window -= info.Size()
		}
		if window < 0 || len(older) == 0 {
			break
		}
	}
	if c.at, err = c.chain.open(older); c.at != nil && window < 0 {
		c.offset, c.midLine = min(-window, c.at.info.Size()), true
	}
	return window >= 0, err
}

// unbound lets the cursor read past end, and closes that file so that its disk space can be freed.
func (c *cursor) unbound() {
	if c.end != c.at {
		c.end.close()
	}
	c.end = nil
}

// line returns the next line, valid until the next call, or false if there is none for now.
func (c *cursor) line() (line []byte, ok bool, err error) {
	for {
		for len(c.unread) == 0 {
			if more, err := c.advance(); !more {
				c.buf = nil // Free the buffer: many logs may be idle at once.
				return nil, false, err
			}
		}
		line, c.unread, _ = bytes.Cut(c.unread, []byte{'\n'})
		if !c.midLine {
			return line, true, nil
		}
		c.midLine = false
	}
}

// advance reads more lines or moves to the next file, and reports whether it did.
func (c *cursor) advance() (more bool, err error) {
	if c.at == nil {
		c.at, err = c.chain.open(nil)
		return c.at != nil, err
	}
	atEnd := c.end != nil && os.SameFile(c.at.info, c.end.info)
	if atEnd && c.offset >= c.end.info.Size() {
		return false, nil
	}
	if err := c.read(); err != nil || len(c.unread) > 0 {
		return err == nil, err
	}
	if c.pending != nil {
		c.at.close()
		c.at, c.pending, c.offset, c.midLine = c.pending, nil, 0, false
		return true, nil
	}
	if atEnd {
		return false, nil
	}
	// Lines may have been added just before the rotation, so at is read once more after this.
	next, gap, err := c.chain.next(c.at)
	if gap {
		c.fellBehind()
		if c.end != nil && c.end.refresh() {
			next.close()
			c.at.close()
			c.at, c.offset = c.end, 0 // end is the only requested file that is left.
			return true, nil
		}
	}
	c.pending = next
	return next != nil, err
}

// read fills unread with the whole lines at offset. An unfinished line is left in the file, to be read again.
func (c *cursor) read() error {
	c.at.refresh()
	left := c.at.info.Size() - c.offset
	if left < 0 {
		c.offset, c.midLine, left = 0, false, c.at.info.Size() // The file was emptied.
	}
	for size := int64(firstRead); left > 0; size *= 2 {
		want := int(min(size, left))
		if cap(c.buf) < want {
			c.buf = make([]byte, want)
		}
		n, err := c.at.file.ReadAt(c.buf[:want], c.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		end := bytes.LastIndexByte(c.buf[:n], '\n') + 1
		last := n < want || size >= left
		if end == 0 && (n >= longestLine || last && c.finished()) {
			end = n
		}
		if end > 0 || last {
			c.unread, c.offset = c.buf[:end], c.offset+int64(end)
			break
		}
	}
	return nil
}

// finished reports whether a last line with no newline should be returned now, instead of waiting for its
// rest.
func (c *cursor) finished() bool {
	return c.pending != nil || !c.follow && (!c.stamped || time.Since(c.at.info.ModTime()) > settledAfter)
}

func (c *cursor) close() {
	c.at.close()
	c.pending.close()
	c.end.close()
	c.at, c.pending, c.end, c.unread, c.offset, c.midLine = nil, nil, nil, nil, 0, false
}
