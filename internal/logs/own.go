package logs

import (
	"bytes"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// earlyLimit bounds the messages that are kept for a file that is not known yet.
const earlyLimit = 256 << 10

// OwnLog is the log of the supervisor's own messages. Writing to it never blocks.
type OwnLog struct {
	disk    *disk
	stderr  *consoleWriter
	dropped atomic.Uint64

	mu                 sync.Mutex
	file               *file
	configured, closed bool
	// early holds the messages from before Configure, and earlyLost counts those that did not fit.
	early                []chunk
	earlyCost, earlyLost int
}

// Own returns the hub's one OwnLog, which writes to stderr and, once configured, to a file.
func (h *Hub) Own(stderr *os.File) *OwnLog {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.own == nil {
		l := &loss{where: "the container's stderr", notice: h.notice, carriesNotices: true}
		h.own = &OwnLog{disk: h.disk, stderr: newConsoleWriter(stderr, l, func() {})}
	}
	return h.own
}

// Write queues one message, adding the newline if it has none. It never fails: what does not fit is counted.
func (o *OwnLog) Write(message []byte) (int, error) {
	text := message
	if !bytes.HasSuffix(text, newline) {
		text = append(bytes.Clone(text), '\n')
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	cutLines(text, o.emit)
	return len(message), nil
}

func (o *OwnLog) emit(lines []byte) {
	o.stderr.offer(lines, &o.dropped)
	switch {
	case o.file != nil:
		o.file.offer(newChunk(lines, &o.dropped))
	case o.configured:
	case o.earlyCost < earlyLimit:
		c := newChunk(lines, &o.dropped)
		o.early, o.earlyCost = append(o.early, c), o.earlyCost+c.cost()
	default:
		o.earlyLost += bytes.Count(lines, newline)
	}
}

// Configure sets the file; Console is ignored. The first file also gets the messages from before it. It does no I/O.
func (o *OwnLog) Configure(options Options) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	if o.file = o.disk.exchange(o.file, options, true); o.file == nil {
		return
	}
	for _, c := range o.early {
		o.file.offer(c)
	}
	if o.earlyLost > 0 {
		o.disk.mu.Lock()
		o.file.dropLocked(chunk{lines: o.earlyLost, dropped: &o.dropped}, errEarly)
		o.disk.mu.Unlock()
	}
	o.early, o.earlyLost, o.configured = nil, 0, true
}

// close flushes stderr and the file, in an order that lets each record the other's lost lines where possible.
func (o *OwnLog) close(deadline time.Time) {
	if flushed := o.stderr.flush(deadline.Add(-ownCloseWait / 2)); flushed {
		o.stderr.loss.report()
		defer o.stderr.close(deadline.Add(tick))
	} else {
		o.stderr.close(time.Time{})
	}
	o.mu.Lock()
	f := o.file
	o.file, o.configured, o.closed = o.disk.exchange(f, Options{}, true), true, true
	o.mu.Unlock()
	f.await(deadline)
}
