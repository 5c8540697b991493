package logs

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// pipe is the read end of one process's output. All but fd and stream belongs to the pump's goroutine.
type pipe struct {
	fd     int
	stream *Stream
	// partial is the line that has no newline yet; it is ended at due.
	partial []byte
	due     time.Time
	// ready is set while the pipe is in the pump's list of that name.
	ready, hungUp, closed bool
}

// pump reads all pipes and cuts what it reads into whole lines.
type pump struct {
	poller *poller

	mu      sync.Mutex
	pipes   map[int]*pipe
	calls   []func()
	stopped bool

	// ready holds the pipes that may have data, the longest unserved first.
	ready, served []*pipe
	unfinished    map[*pipe]struct{}
	nextSweep     time.Time
	// buf has room for a partial line and one read.
	buf []byte
}

func newPump() (*pump, error) {
	poller, err := newPoller()
	if err != nil {
		return nil, err
	}
	return &pump{poller: poller, pipes: map[int]*pipe{}, unfinished: map[*pipe]struct{}{}, buf: make([]byte, 2*MaxLine)}, nil
}

// open makes a pipe for s and returns its write end.
func (p *pump) open(s *Stream) (*os.File, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return nil, os.ErrClosed
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	_, err := unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK)
	if err == nil {
		err = p.poller.watch(ends[0])
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(ends[0]), unix.Close(ends[1]))
	}
	r := &pipe{fd: ends[0], stream: s}
	p.pipes[r.fd], s.pipes = r, append(s.pipes, r)
	return os.NewFile(uintptr(ends[1]), "log pipe"), nil
}

func (p *pump) pipesOf(s *Stream) []*pipe {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(s.pipes)
}

// wake tells the pump that a full queue has room again.
func (p *pump) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped {
		p.poller.ring()
	}
}

// call runs f on the pump's goroutine and waits for it. It reports false once the pump has stopped.
func (p *pump) call(f func()) bool {
	done := make(chan struct{})
	p.mu.Lock()
	if p.stopped {
		p.mu.Unlock()
		return false
	}
	p.calls = append(p.calls, func() { f(); close(done) })
	p.poller.ring()
	p.mu.Unlock()
	<-done
	return true
}

// stop takes in and closes every pipe, and ends the pump.
func (p *pump) stop() {
	p.call(func() {
		p.mu.Lock()
		p.stopped = true
		streams := map[*Stream]struct{}{}
		for _, r := range p.pipes {
			streams[r.stream] = struct{}{}
		}
		p.mu.Unlock()
		for s := range streams {
			p.finish(p.pipesOf(s))
		}
		p.poller.close()
	})
}

func (p *pump) run() {
	for p.runCalls() {
		progressed := p.serve()
		p.sweep()
		if progressed {
			p.mark(p.poller.poll())
		} else {
			p.mark(p.poller.wait(p.deadline()))
		}
	}
}

// runCalls reports whether the pump is to go on.
func (p *pump) runCalls() bool {
	for {
		p.mu.Lock()
		calls, stopped := p.calls, p.stopped
		p.calls = nil
		p.mu.Unlock()
		if len(calls) == 0 {
			return !stopped
		}
		for _, f := range calls {
			f()
		}
	}
}

// deadline is zero when there is nothing to come back to, so an idle pump never wakes.
func (p *pump) deadline() time.Time {
	if len(p.ready) == 0 && len(p.unfinished) == 0 {
		return time.Time{}
	}
	return time.Now().Add(tick)
}

func (p *pump) mark(events []unix.EpollEvent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range events {
		r := p.pipes[int(event.Fd)]
		if r == nil {
			continue
		}
		r.hungUp = event.Events&unix.EPOLLHUP != 0
		if !r.ready {
			r.ready, p.ready = true, append(p.ready, r)
		}
	}
}

// serve gives each ready pipe whose queues have room one read, and reports whether any may have more.
func (p *pump) serve() bool {
	waiting, served := p.ready[:0], p.served[:0]
	for _, r := range p.ready {
		switch {
		case r.closed:
		case r.stream.mustWait(1):
			// The rest of the line may be in the pipe: time spent held back is not the service's delay.
			r.due = time.Now().Add(unfinishedAfter)
			waiting = append(waiting, r)
		case r.hungUp:
			// All of a dead process's words come before its successor's first.
			p.drain(r)
			r.hungUp = false
			served = append(served, r)
		case p.read(r) > 0:
			served = append(served, r)
		default:
			r.ready = false
		}
	}
	waiting = append(waiting, served...)
	p.ready, p.served = waiting, served
	return len(served) > 0
}

// sweep ends the lines that have waited too long for their newline.
func (p *pump) sweep() {
	now := time.Now()
	if len(p.unfinished) == 0 || now.Before(p.nextSweep) {
		return
	}
	p.nextSweep = now.Add(tick)
	for r := range p.unfinished {
		if now.Before(r.due) || r.stream.mustWait(1) {
			continue
		}
		if p.drain(r); !now.Before(r.due) {
			p.endLine(r)
		}
	}
}

// drain reads what is in the pipe now, however fast its writers add more.
func (p *pump) drain(r *pipe) {
	if r.closed {
		return
	}
	// One read more than the content needs finds the end of file.
	for left := pipeLevel(r.fd); left >= 0; {
		n := p.read(r)
		if n == 0 {
			return
		}
		left -= n
	}
}

// finish drains and closes pipes, in order.
func (p *pump) finish(pipes []*pipe) {
	for _, r := range pipes {
		if p.drain(r); !r.closed {
			p.close(r)
		}
	}
}

// read reads once, emits the lines that this completes, and returns the number of bytes read.
func (p *pump) read(r *pipe) int {
	n, err := unix.Read(r.fd, p.buf[MaxLine:2*MaxLine])
	if errors.Is(err, unix.EAGAIN) {
		return 0
	}
	if n <= 0 {
		p.close(r)
		return 0
	}
	r.stream.bytes.Add(uint64(n))
	data := p.buf[MaxLine-len(r.partial) : MaxLine+n]
	copy(data, r.partial)
	rest := cutLines(data, r.stream.emit)
	if len(rest) == 0 {
		r.partial = nil
		delete(p.unfinished, r)
		return n
	}
	if len(rest) <= n {
		r.due = time.Now().Add(unfinishedAfter)
	}
	r.partial = append(r.partial[:0], rest...)
	p.unfinished[r] = struct{}{}
	return n
}

// cutLines emits the whole lines in data, ending any that passes MaxLine, and returns what is left.
// Each emitted slice is valid only during the call.
func cutLines(data []byte, emit func(lines []byte)) (rest []byte) {
	for {
		end := bytes.LastIndexByte(data[:min(len(data), MaxLine+1)], '\n') + 1
		switch {
		case end > 0:
			emit(data[:end])
			data = data[end:]
		case len(data) > MaxLine:
			emit(append(data[:MaxLine:MaxLine], '\n'))
			data = data[MaxLine:]
		default:
			return data
		}
	}
}

func (p *pump) endLine(r *pipe) {
	if len(r.partial) > 0 {
		r.stream.emit(append(r.partial, '\n'))
	}
	r.partial = nil
	delete(p.unfinished, r)
}

func (p *pump) close(r *pipe) {
	p.endLine(r)
	r.closed = true
	p.mu.Lock()
	delete(p.pipes, r.fd)
	r.stream.pipes = slices.DeleteFunc(r.stream.pipes, func(other *pipe) bool { return other == r })
	p.mu.Unlock()
	p.poller.drop(r.fd)
}

// pipeLevel returns the number of unread bytes in a pipe, from either end.
func pipeLevel(fd int) int {
	n, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return int(n)
}
