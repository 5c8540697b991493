package logs

import (
	"bytes"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// consoleLimit is the size at which a consoleWriter's queue is full.
	consoleLimit = 256 << 10
	// pipeBuf is PIPE_BUF: the largest write to a pipe that is atomic.
	pipeBuf = 4096
)

// consoleWriter is a write queue for stdout or stderr. Other processes may share the descriptor, so it cannot
// be made non-blocking. One goroutine writes to it, and only that goroutine can block.
type consoleWriter struct {
	fd       int
	null     bool
	regular  bool
	pipeSize int // 0 unless it is a pipe
	loss     *loss
	hasRoom  func()

	mu             sync.Mutex
	queue, writing *batch
	// written is how many bytes of writing have been written.
	written int
	// idle is closed when the writer goroutine exits, and is nil while there is none.
	idle       chan struct{}
	stall      stall
	level      int
	roomWanted bool // The pump is waiting for a call of hasRoom.
	closed     bool

	torn bool // A failed write stopped in the middle of a line. Only the writer uses this.
}

// batch is lines from any number of streams.
type batch struct {
	data  []byte
	spans []span
}

// span marks which stream owns a batch's lines up to an offset.
type span struct {
	end     int
	dropped *atomic.Uint64
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// newConsoleWriter writes to a duplicate of f's descriptor with plain system calls, because os.File would end
// the program on a broken stdout. If f is closed, every line is lost and counted.
func newConsoleWriter(f *os.File, l *loss, hasRoom func()) *consoleWriter {
	o := &consoleWriter{fd: -1, loss: l, hasRoom: hasRoom}
	if conn, err := f.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { o.fd, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3) })
	}
	var stat unix.Stat_t
	if unix.Fstat(o.fd, &stat) != nil {
		return o
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFCHR:
		o.null = stat.Rdev == unix.Mkdev(1, 3)
	case unix.S_IFREG:
		o.regular = true
	case unix.S_IFIFO:
		o.pipeSize, _ = unix.FcntlInt(uintptr(o.fd), unix.F_GETPIPE_SZ, 0)
	}
	return o
}

func (o *consoleWriter) holdsLocked(size int) bool {
	return o.queue != nil && len(o.queue.data) >= size
}

// stuckLocked reports whether the reader has stopped. A falling pipe level counts as progress, because a slow
// reader may take too little for a write to complete.
func (o *consoleWriter) stuckLocked() bool {
	if o.pipeSize > 0 && time.Since(o.stall.lastProgress) > tick {
		level := pipeLevel(o.fd)
		if level < o.level {
			o.stall.progress()
		}
		o.level = level
	}
	return o.stall.stuck()
}

func (o *consoleWriter) mustWait(factor int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	wait := o.holdsLocked(factor*consoleLimit) && !o.stuckLocked()
	o.roomWanted = o.roomWanted || wait
	return wait
}

// add queues whole lines for a caller that respects mustWait. It drops them only if the reader is stuck.
func (o *consoleWriter) add(lines []byte, dropped *atomic.Uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.holdsLocked(consoleLimit) && o.stuckLocked() {
		o.loseLocked(lines, dropped, errReaderStuck)
		return
	}
	o.pushLocked(lines, dropped)
}

// offer queues whole lines for a caller that cannot wait. It drops them if the queue is far over its limit.
func (o *consoleWriter) offer(lines []byte, dropped *atomic.Uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.holdsLocked(hardLimitFactor * consoleLimit) {
		o.loseLocked(lines, dropped, errTooSlow)
		return
	}
	o.pushLocked(lines, dropped)
}

func (o *consoleWriter) pushLocked(lines []byte, dropped *atomic.Uint64) {
	if o.null || o.closed {
		return
	}
	if o.queue == nil {
		o.queue, _ = batches.Get().(*batch)
	}
	b := o.queue
	b.data = append(b.data, lines...)
	if last := len(b.spans) - 1; last >= 0 && b.spans[last].dropped == dropped {
		b.spans = b.spans[:last]
	}
	b.spans = append(b.spans, span{len(b.data), dropped})
	if o.idle == nil {
		o.idle = make(chan struct{})
		o.stall.progress()
		go o.run()
	}
}

func (o *consoleWriter) loseLocked(lines []byte, dropped *atomic.Uint64, cause error) {
	n := bytes.Count(lines, newline)
	dropped.Add(uint64(n)) // n is never negative.
	o.loss.add(n, cause)
}

// loseFromLocked counts the lines of b from an offset on as lost.
func (o *consoleWriter) loseFromLocked(b *batch, offset int, cause error) {
	if b == nil {
		return
	}
	for _, s := range b.spans {
		if s.end > offset {
			o.loseLocked(b.data[offset:s.end], s.dropped, cause)
			offset = s.end
		}
	}
}

func (o *consoleWriter) run() {
	for b := o.next(); b != nil; b = o.next() {
		err := o.write(b.data)
		o.mu.Lock()
		if err != nil {
			o.loseFromLocked(o.writing, o.written, err)
		} else {
			o.loss.recovered()
		}
		o.writing = nil
		o.mu.Unlock()
		b.data, b.spans = b.data[:0], b.spans[:0]
		batches.Put(b)
	}
}

// next takes the queued batch. If there is none it returns nil, and the writer goroutine must exit.
func (o *consoleWriter) next() *batch {
	o.mu.Lock()
	b, roomWanted := o.queue, o.roomWanted
	o.queue, o.writing, o.written, o.roomWanted = nil, b, 0, false
	if b == nil {
		if o.closed {
			_ = unix.Close(o.fd)
		}
		close(o.idle)
		o.idle = nil
	}
	o.mu.Unlock()
	if roomWanted {
		o.hasRoom()
	}
	return b
}

func (o *consoleWriter) write(data []byte) error {
	if o.torn {
		if _, err := writeSome(o.fd, newline); err != nil {
			return err
		}
		o.torn = false
	}
	for len(data) > 0 {
		n, err := writeSome(o.fd, data[:o.pieceSize(data)])
		if err != nil {
			return err
		}
		o.torn, data = data[n-1] != '\n', data[n:]
		o.mu.Lock()
		o.written, o.level = o.written+n, 0
		o.stall.progress()
		closed := o.closed
		o.mu.Unlock()
		if closed && !o.torn {
			return os.ErrClosed
		}
	}
	return nil
}

// pieceSize returns how much of data to write at once: whole lines that fit without blocking. If a write
// blocked halfway, the main command's output could land inside a line, and a slow reader would look stuck.
func (o *consoleWriter) pieceSize(data []byte) int {
	limit := pipeBuf
	if o.regular || len(data) <= limit {
		return len(data)
	}
	if o.pipeSize > 0 {
		// The pipe's pages may be only half full.
		limit = max(limit, o.pipeSize-2*pipeLevel(o.fd))
	}
	if len(data) <= limit {
		return len(data)
	}
	if end := bytes.LastIndexByte(data[:limit], '\n'); end >= 0 {
		return end + 1
	}
	return limit
}

// writeSome writes at least one byte, also when another process has made fd non-blocking.
func writeSome(fd int, data []byte) (int, error) {
	for {
		n, err := unix.Write(fd, data)
		switch {
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1) // Descriptors are C ints.
		case errors.Is(err, unix.EINTR):
		case err == nil && n == 0:
			return 0, unix.EIO
		default:
			return n, err
		}
	}
}

// flush waits until the queue is written, and reports whether it was.
func (o *consoleWriter) flush(deadline time.Time) bool {
	o.mu.Lock()
	idle := o.idle
	o.mu.Unlock()
	return idle == nil || await(idle, deadline, func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.stuckLocked()
	})
}

// close writes what it can by the deadline and reports the rest as lost.
func (o *consoleWriter) close(deadline time.Time) {
	o.flush(deadline)
	o.mu.Lock()
	if o.idle == nil {
		_ = unix.Close(o.fd)
	} else {
		cause := errTooSlow
		if o.stuckLocked() {
			cause = errReaderStuck
		}
		o.loseFromLocked(o.writing, o.written, cause)
		o.loseFromLocked(o.queue, 0, cause)
	}
	o.queue, o.writing, o.closed = nil, nil, true
	o.mu.Unlock()
	o.loss.report()
}
