package logs

import (
	"bytes"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// Stats counts a stream's traffic since it was made.
type Stats struct {
	// Bytes is what the service has written.
	Bytes uint64
	// DroppedLines counts a line once for each destination that lost it.
	DroppedLines uint64
}

// Stream is the log of one service, across all its processes.
type Stream struct {
	hub            *Hub
	name           string
	bytes, dropped atomic.Uint64
	pipes          []*pipe // Guarded by the pump's lock.

	mu      sync.Mutex
	options Options
	// file is nil until the stream has output, which a service that is stopped or quiet may never have.
	file   *file
	tail   tail
	closed bool
}

// Configure changes where the lines go from now on. It does no I/O.
func (s *Stream) Configure(o Options) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	if s.options = o; s.file != nil {
		s.file = s.hub.disk.exchange(s.file, o, false)
	}
}

// hasFileLocked reports whether the lines go to a file, which it takes from the disk at the first need.
func (s *Stream) hasFileLocked() bool {
	if s.file == nil && s.options.Dir != "" {
		s.file = s.hub.disk.exchange(nil, s.options, false)
	}
	return s.file != nil
}

// Pipe returns the blocking write end of a new pipe, for the caller to give to a process and close.
func (s *Stream) Pipe() (*os.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, fmt.Errorf("cannot make a log pipe for %s: %w", s.name, os.ErrClosed)
	}
	w, err := s.hub.pump.open(s)
	if err != nil {
		return nil, fmt.Errorf("cannot make a log pipe for %s: %w", s.name, err)
	}
	return w, nil
}

// Stats never blocks.
func (s *Stream) Stats() Stats {
	return Stats{Bytes: s.bytes.Load(), DroppedLines: s.dropped.Load()}
}

// Tail returns the last n lines, at most 20 and each cut to 1 KiB, including what is still in the pipes.
func (s *Stream) Tail(n int) []string {
	var last tail
	snapshot := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		last = s.tail.clone()
	}
	p := s.hub.pump
	ran := p.call(func() {
		pipes := p.pipesOf(s)
		for _, pipe := range pipes {
			if !s.mustWait(hardLimitFactor) {
				p.drain(pipe)
			}
		}
		snapshot()
		for _, pipe := range pipes {
			if len(pipe.partial) > 0 {
				last.add(append(bytes.Clone(pipe.partial), '\n'))
			}
		}
	})
	if !ran {
		snapshot()
	}
	return last.lines(n)
}

// Close flushes and closes the pipes, and releases the folder, which the stream never creates again. It waits
// five seconds at most.
func (s *Stream) Close() {
	deadline := time.Now().Add(closeWait)
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()

	p := s.hub.pump
	p.call(func() { p.finish(p.pipesOf(s)) })
	s.detach().await(deadline)
	s.hub.forget(s)
}

// detach releases the stream's file and returns it, or nil.
func (s *Stream) detach() *file {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.file
	s.closed, s.options.Dir, s.file = true, "", s.hub.disk.exchange(f, Options{}, false)
	return f
}

// mustWait reports whether the pump should stop reading this stream: one of its queues holds factor times its
// limit, and that queue's writer is not stuck.
func (s *Stream) mustWait(factor int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.options.Console && s.hub.console.mustWait(factor) || s.hasFileLocked() && s.file.mustWait(factor)
}

// emit passes whole lines to the file and the console.
func (s *Stream) emit(lines []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail.add(lines)
	if s.hasFileLocked() {
		s.file.add(newChunk(lines, &s.dropped))
	}
	if s.options.Console {
		s.hub.console.add(lines, &s.dropped)
	}
}
