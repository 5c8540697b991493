package logs

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// pipe is the read end of one process's output. Only the pump's goroutine uses the fields other than fd and
// stream.
type pipe struct {
	fd     int
	stream *Stream
	// partial is the line that has no newline yet. At the time due, it is emitted without waiting for one.
	partial []byte
	due     time.Time
	// checked is when partial was started, or last compared with due.
	checked time.Time

	started, widened, closed bool
}

// sweep emits the partial lines that have waited too long for their newline.
func (p *pump) sweep() {
	now := time.Now()
	if len(p.unfinished) == 0 || now.Before(p.nextSweep) {
		return
	}
	p.nextSweep = now.Add(tick)
	for r := range p.unfinished {
		// A long gap since the last check means that the pump was frozen, and so most likely was the service:
		// a paused container, or a stalled machine. That time does not count against the service.
		if stopped := now.Sub(r.checked); stopped > unfinishedAfter/2 {
			r.due = r.due.Add(stopped - tick)
		}
		r.checked = now
		if now.Before(r.due) || r.stream.mustWait(1) {
			continue
		}
		if p.drain(r); !now.Before(r.due) {
			p.endLine(r)
		}
	}
}

// drain reads what is in the pipe now, and returns even if its writers keep adding more.
func (p *pump) drain(r *pipe) {
	if r.closed {
		return
	}
	// Read once more than the content needs, to detect the end of file.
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
	if n == MaxLine {
		p.widen(r)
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
		r.checked = time.Now()
		r.due = r.checked.Add(unfinishedAfter)
	}
	r.partial = append(r.partial[:0], rest...)
	p.unfinished[r] = struct{}{}
	return n
}

// cutLines emits the whole lines in data, splitting any that is longer than MaxLine, and returns the rest.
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
	if r.widened {
		p.widePipes--
	}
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
