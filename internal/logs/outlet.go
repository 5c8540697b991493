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
	// outletLimit is the size at which an outlet's queue is full.
	outletLimit = 256 << 10
	// pipeBuf is the largest write that the kernel never mixes with another writer's.
	pipeBuf = 4096
)

// outlet is a queue in front of stdout or stderr. Other processes may share the descriptor, so it
// stays as it is, usually blocking, and one goroutine takes the risk of writing to it.
type outlet struct {
	fd       int
	null     bool
	regular  bool
	pipeSize int // 0 unless it is a pipe
	loss     *loss
	hasRoom  func()

	mu             sync.Mutex
	queue, writing *batch
	// written is how much of writing is out.
	written int
	// idle is closed when the writer ends, and nil while there is none.
	idle   chan struct{}
	stall  stall
	level  int
	wanted bool // Someone waits for hasRoom.
	closed bool

	torn bool // The writer's own: a failed write stopped in the middle of a line.
}

// batch is lines from any number of streams.
type batch struct {
	data  []byte
	spans []span
}

// span says whose lines a batch holds up to an offset.
type span struct {
	end     int
	dropped *atomic.Uint64
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// newOutlet writes to a copy of f's descriptor, with plain system calls: os.File would end the
// program on a broken stdout. If f is closed, every line is lost and counted.
func newOutlet(f *os.File, l *loss, hasRoom func()) *outlet {
	o := &outlet{fd: -1, loss: l, hasRoom: hasRoom}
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

func (o *outlet) holds(size int) bool { return o.queue != nil && len(o.queue.data) >= size }

// stuck needs the lock. A reader that takes less than a write's worth at a time still moves the pipe's level.
func (o *outlet) stuck() bool {
	if o.pipeSize > 0 && time.Since(o.stall.moved) > tick {
		level := pipeLevel(o.fd)
		if level < o.level {
			o.stall.progress()
		}
		o.level = level
	}
	return o.stall.stuck()
}

func (o *outlet) mustWait(factor int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	wait := o.holds(factor*outletLimit) && !o.stuck()
	o.wanted = o.wanted || wait
	return wait
}

// add queues whole lines for a caller that heeds mustWait.
func (o *outlet) add(lines []byte, dropped *atomic.Uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.holds(outletLimit) && o.stuck() {
		o.lose(lines, dropped, errReaderStuck)
		return
	}
	o.push(lines, dropped)
}

// offer queues whole lines for a caller that cannot wait.
func (o *outlet) offer(lines []byte, dropped *atomic.Uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.holds(overdraft * outletLimit) {
		o.lose(lines, dropped, errTooSlow)
		return
	}
	o.push(lines, dropped)
}

func (o *outlet) push(lines []byte, dropped *atomic.Uint64) {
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

func (o *outlet) lose(lines []byte, dropped *atomic.Uint64, cause error) {
	n := bytes.Count(lines, newline)
	dropped.Add(uint64(n)) // A count is not negative.
	o.loss.add(n, cause)
}

// loseFrom counts the lines of b from an offset on as lost.
func (o *outlet) loseFrom(b *batch, offset int, cause error) {
	if b == nil {
		return
	}
	for _, s := range b.spans {
		if s.end > offset {
			o.lose(b.data[offset:s.end], s.dropped, cause)
			offset = s.end
		}
	}
}

func (o *outlet) run() {
	for b := o.next(); b != nil; b = o.next() {
		err := o.write(b.data)
		o.mu.Lock()
		if err != nil {
			o.loseFrom(o.writing, o.written, err)
		} else {
			o.loss.recovered()
		}
		o.writing = nil
		o.mu.Unlock()
		b.data, b.spans = b.data[:0], b.spans[:0]
		batches.Put(b)
	}
}

// next takes the queue, or ends the writer.
func (o *outlet) next() *batch {
	o.mu.Lock()
	b, wanted := o.queue, o.wanted
	o.queue, o.writing, o.written, o.wanted = nil, b, 0, false
	if b == nil {
		if o.closed {
			_ = unix.Close(o.fd)
		}
		close(o.idle)
		o.idle = nil
	}
	o.mu.Unlock()
	if wanted {
		o.hasRoom()
	}
	return b
}

func (o *outlet) write(data []byte) error {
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

// pieceSize picks whole lines that can be written without waiting halfway, where the main command's
// output could land inside a line and a slow reader would look stuck.
func (o *outlet) pieceSize(data []byte) int {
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
func (o *outlet) flush(deadline time.Time) bool {
	o.mu.Lock()
	idle := o.idle
	o.mu.Unlock()
	return idle == nil || await(idle, deadline, func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.stuck()
	})
}

// close writes what it can by the deadline and reports the rest as lost.
func (o *outlet) close(deadline time.Time) {
	o.flush(deadline)
	o.mu.Lock()
	if o.idle == nil {
		_ = unix.Close(o.fd)
	} else {
		cause := errTooSlow
		if o.stuck() {
			cause = errReaderStuck
		}
		o.loseFrom(o.writing, o.written, cause)
		o.loseFrom(o.queue, 0, cause)
	}
	o.queue, o.writing, o.closed = nil, nil, true
	o.mu.Unlock()
	o.loss.report()
}
