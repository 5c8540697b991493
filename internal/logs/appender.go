package logs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"gopkg.in/natefinch/lumberjack.v2"
)

const (
	// Current is the name of the file that is being written.
	Current = "current"
	// TimeLayout is the form of the time, in UTC, that comes before each line and a space.
	TimeLayout = "2006-01-02T15:04:05.000000Z"
)

// page is the buffer in which lines are given their timestamps. It has room for the longest line.
type page = [256 << 10]byte

var pages = sync.Pool{New: func() any { return new(page) }}

// writeJob is one batch of work that a writer does on one file.
type writeJob struct {
	chunks []chunk
	// gap is the number of lines that were dropped after chunks.
	gap    int
	limits limits
	// last means that the file must be closed afterwards.
	last    bool
	rotator *lumberjack.Logger
}

// appender does the I/O for one log file.
type appender struct {
	owner *file
	path  string
	fd    int
	// dev and ino tell whether path still names the open file.
	dev, ino uint64
	size     int64
	// rest is the unwritten end of a line that a full disk cut short, and tornAt is where that line starts.
	// Finishing the line later keeps it whole without shrinking the file under `tail -F`.
	rest   []byte
	tornAt int64
	// unnoted is the number of lost lines that the file has no note about yet.
	unnoted int
	// kept is the limit on archives that was last applied to the folder.
	kept int
}

// run performs a job, and returns how many of its lines were written.
func (a *appender) run(t writeJob) (written int, err error) {
	if len(t.chunks) > 0 || a.unnoted+t.gap+len(a.rest) > 0 {
		written, err = a.append(t)
	}
	a.unnoted += t.gap - written
	for _, c := range t.chunks {
		a.unnoted += c.lines
	}
	if err == nil {
		err = a.noteLoss(t)
	}
	if t.last {
		a.close()
	}
	return written, err
}

func (a *appender) append(t writeJob) (written int, err error) {
	if err := a.prepare(t.limits); err != nil {
		return 0, err
	}
	if err := a.noteLoss(t); err != nil {
		return 0, err
	}
	return a.stamp(t.chunks, t)
}

// noteLoss writes a line that says how many lines were lost at this point.
func (a *appender) noteLoss(t writeJob) error {
	if a.unnoted == 0 {
		return nil
	}
	note := chunk{data: fmt.Appendf(nil, "supervisor: WARNING lost %s here\n", countLines(a.unnoted)), at: time.Now()}
	if len(t.chunks) > 0 {
		note.at = t.chunks[0].at
	}
	written, err := a.stamp([]chunk{note}, t)
	if written > 0 {
		a.unnoted = 0
	}
	return err
}

// stamp writes lines with their timestamps, rotating between lines.
func (a *appender) stamp(chunks []chunk, t writeJob) (written int, err error) {
	buffer, _ := pages.Get().(*page)
	defer pages.Put(buffer)
	out, room := buffer[:0], 0
	flush := func() error {
		n, err := a.write(out)
		written, out = written+n, out[:0]
		return err
	}
	var stampBuffer [len(TimeLayout) + 1]byte
	for _, c := range chunks {
		stamp := append(c.at.UTC().AppendFormat(stampBuffer[:0], TimeLayout), ' ')
		for data := c.data; len(data) > 0; {
			end := bytes.IndexByte(data, '\n') + 1
			if need := len(stamp) + end; len(out)+need > room {
				if err := flush(); err != nil {
					return written, err
				}
				if a.size+int64(need) > t.limits.maxSize {
					if err := a.rotate(t); err != nil {
						return written, err
					}
				}
				room = int(min(int64(len(buffer)), t.limits.maxSize-a.size))
			}
			out, data = append(append(out, stamp...), data[:end]...), data[end:]
		}
	}
	err = flush()
	return written, err
}

// write returns the number of lines written, including a partial one that rest will finish.
func (a *appender) write(lines []byte) (int, error) {
	if len(lines) == 0 {
		return 0, nil
	}
	n, err := a.writeAll(lines)
	if start := bytes.LastIndexByte(lines[:n], '\n') + 1; start < n {
		a.rest = bytes.Clone(lines[n : n+bytes.IndexByte(lines[n:], '\n')+1])
		a.tornAt = a.size - int64(n-start)
	}
	return bytes.Count(lines[:n+len(a.rest)], newline), err
}

func (a *appender) writeAll(data []byte) (written int, err error) {
	for written < len(data) {
		if !a.owner.proceed() {
			return written, os.ErrClosed
		}
		n, err := writeSome(a.fd, data[written:])
		if err != nil {
			return written, err
		}
		written, a.size = written+n, a.size+int64(n)
	}
	return written, nil
}

// prepare makes sure that fd is the file at path and ends with a whole line.
func (a *appender) prepare(l limits) error {
	if a.kept != 0 && l.keep < a.kept {
		a.prune(l.keep)
	}
	a.kept = l.keep
	var stat unix.Stat_t
	if a.fd < 0 || unix.Lstat(a.path, &stat) != nil || stat.Dev != a.dev || stat.Ino != a.ino {
		a.close()
		return a.open()
	}
	if stat.Size != a.size && len(a.rest) > 0 {
		a.loseTornLine() // Someone truncated the file to make room.
	}
	a.size = stat.Size
	n, err := a.writeAll(a.rest)
	a.rest = a.rest[n:]
	return err
}

func (a *appender) open() error {
	fd, err := a.openCurrent()
	if errors.Is(err, unix.ENOENT) && a.owner.proceed() {
		if err = os.MkdirAll(filepath.Dir(a.path), 0o755); err == nil { // The mode lets users on the host read the logs.
			fd, err = a.openCurrent()
		}
	}
	if err != nil && a.owner.proceed() && a.moveAside(err) {
		fd, err = a.openCurrent()
	}
	if err != nil {
		return err
	}
	a.fd = fd
	if err := a.endTornLine(); err != nil {
		a.close()
		return err
	}
	return nil
}

var errNotRegular = errors.New("not a regular file")

// openCurrent opens the file without following a symbolic link or blocking on a FIFO.
func (a *appender) openCurrent() (int, error) {
	if !a.owner.proceed() {
		return -1, os.ErrClosed
	}
	const flags = unix.O_RDWR | unix.O_APPEND | unix.O_CREAT | unix.O_CLOEXEC | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := unix.Open(a.path, flags, 0o644)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Open(a.path, flags, 0o644)
	}
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errNotRegular
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	if stat.Size == 0 && stat.Mode&0o777 != 0o644 {
		_ = unix.Fchmod(fd, 0o644) // This overrides the umask. It may fail: some file systems have no modes.
	}
	a.dev, a.ino, a.size = stat.Dev, stat.Ino, stat.Size
	return fd, nil
}

// endTornLine adds a newline if a power cut left the last line unfinished, so that the next line starts on
// its own.
func (a *appender) endTornLine() error {
	last := []byte{'\n'}
	if a.size > 0 {
		_, _ = unix.Pread(a.fd, last, a.size-1)
	}
	if last[0] == '\n' {
		return nil
	}
	_, err := a.writeAll(newline)
	return err
}

func (a *appender) loseTornLine() {
	a.rest = nil
	a.unnoted++
	a.owner.loss.add(1, unix.ENOSPC)
}

func (a *appender) close() {
	if len(a.rest) > 0 {
		_ = unix.Ftruncate(a.fd, a.tornAt)
		a.loseTornLine()
	}
	if a.fd >= 0 {
		_ = unix.Close(a.fd)
		a.fd = -1
	}
}
