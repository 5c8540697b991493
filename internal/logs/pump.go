package logs

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// After two passes in quick succession that each read less than smallRead, the pump sleeps for
	// batchDelay, so that a service that writes line by line is read in batches.
	smallRead  = 32 << 10
	batchDelay = 200 * time.Microsecond
	// A pipe that fills is enlarged to widePipe. Only a few are, because the kernel limits each user's pipe
	// memory.
	widePipe     = 256 << 10
	maxWidePipes = 16
)

// pump reads all pipes and cuts what it reads into whole lines.
type pump struct {
	poller *poller

	mu      sync.Mutex
	pipes   map[int]*pipe
	calls   []func()
	stopped bool

	// ready holds the pipes that may have data, least recently read first. The poller watches the others.
	ready, served []*pipe
	unfinished    map[*pipe]struct{}
	nextSweep     time.Time
	widePipes     int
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
		p.poller.wake()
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
	p.poller.wake()
	p.mu.Unlock()
	<-done
	return true
}

// stop drains and closes every pipe, and ends the pump.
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
	var lastSmallRead time.Time
	for p.runCalls() {
		read := p.serve()
		p.sweep()
		if read == 0 {
			p.mark(p.poller.wait(p.deadline()))
			continue
		}
		if read < smallRead {
			if time.Since(lastSmallRead) < 4*batchDelay {
				pause := unix.NsecToTimespec(batchDelay.Nanoseconds())
				_ = unix.Nanosleep(&pause, nil) // Go's timers are too coarse: the pipe would fill.
			}
			lastSmallRead = time.Now()
		}
		p.mark(p.poller.poll())
	}
}

// runCalls runs the queued calls, and reports whether the pump should keep running.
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

// deadline returns when the pump must wake. It is zero when no work is pending, so an idle pump never wakes.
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
		if r := p.pipes[int(event.Fd)]; r != nil {
			p.ready = append(p.ready, r)
		}
	}
}

// serve reads once from each ready pipe whose queues have room, and returns the number of bytes read.
func (p *pump) serve() (total int) {
	waiting, served := p.ready[:0], p.served[:0]
	for _, r := range p.ready {
		if r.closed {
			continue
		}
		if r.stream.mustWait(1) {
			// The rest of the line may be in the pipe, so time spent throttled does not count against the
			// service.
			r.due = time.Now().Add(unfinishedAfter)
			waiting = append(waiting, r)
			continue
		}
		if !r.started {
			p.start(r)
		}
		n := p.read(r)
		if n > 0 || !r.closed && p.poller.rearm(r.fd) != nil {
			served = append(served, r)
		}
		total += n
	}
	waiting = append(waiting, served...)
	p.ready, p.served = waiting, served
	return total
}

// start drains the stream's older pipes, so that a dead process's final output comes before its successor's.
func (p *pump) start(r *pipe) {
	r.started = true
	pipes := p.pipesOf(r.stream)
	for _, older := range pipes[:slices.Index(pipes, r)] {
		p.drain(older)
	}
}

func (p *pump) widen(r *pipe) {
	if !r.widened && p.widePipes < maxWidePipes {
		r.widened = true
		p.widePipes++
		_, _ = unix.FcntlInt(uintptr(r.fd), unix.F_SETPIPE_SZ, widePipe) // If this fails, the pipe is only slower.
	}
}
