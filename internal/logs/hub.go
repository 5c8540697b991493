// Package logs copies what services print to the container's stdout and to timestamped, rotated files.
// Package logs/history reads those files back.
//
// One goroutine, the pump, reads every pipe through one epoll and never blocks on anything else. It queues
// whole lines for two destinations, the console and the disk, whose writer goroutines exist only while they
// have work. When a queue is full, the pump stops reading the pipes that feed it, which slows those services.
// When a queue's writer is stuck, lines for that destination are dropped and counted instead.
package logs

import (
	"fmt"
	"os"
	"sync"
	"time"
)

// MaxBlockingThreads is the most threads that a Hub and its OwnLog hold in blocking calls: the disk's
// writers, one each for stdout and stderr and, briefly, the pump.
const MaxBlockingThreads = diskWriters + 3

// MaxLine is the longest line, without its newline, that is kept in one piece.
const MaxLine = 64 << 10

const (
	// unfinishedAfter is how long a line may wait for its newline.
	unfinishedAfter = time.Second
	// closeWait bounds the wait for a slow reader or disk when closing. A stuck one is abandoned sooner.
	closeWait = 5 * time.Second
	// ownCloseWait is the extra time for writing the supervisor's messages about that wait.
	ownCloseWait = time.Second
)

// Options says where a stream's lines go.
type Options struct {
	// Dir is the folder of `current` and its archives; without one there is no file.
	Dir string
	// MaxSizeMB is the size at which the file is rotated; 0 means 1.
	MaxSizeMB int
	// Keep is the number of archives; 0 means 10.
	Keep int
	// Console sends the lines to the container's stdout too.
	Console bool
}

// Hub owns the pipes, the console and the files of all streams.
type Hub struct {
	pump    *pump
	console *consoleWriter
	disk    *disk
	notice  func(string)

	mu      sync.Mutex
	streams map[*Stream]struct{}
	own     *OwnLog
	closing sync.Once
}

// NewHub starts a hub that copies to console, whose file flags it never changes. It calls notice, with no
// lock held, to report lost lines and disk errors; notice may write to the OwnLog.
func NewHub(console *os.File, notice func(message string)) (*Hub, error) {
	p, err := newPump()
	if err != nil {
		return nil, fmt.Errorf("cannot watch log pipes: %w", err)
	}
	h := &Hub{
		pump:    p,
		console: newConsoleWriter(console, &loss{where: "the container's stdout", notice: notice}, p.wake),
		disk:    newDisk(notice, p.wake),
		notice:  notice,
		streams: map[*Stream]struct{}{},
	}
	go p.run()
	return h, nil
}

// Stream returns the log of one service. It does no I/O: the file is opened on its first line.
func (h *Hub) Stream(name string, o Options) *Stream {
	s := &Stream{hub: h, name: name}
	s.Configure(o)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.streams[s] = struct{}{}
	return s
}

func (h *Hub) forget(s *Stream) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.streams, s)
}

// Close flushes every pipe and queue, and reports the lines that it could not write. It returns within about
// six seconds, whatever the reader and the disk do.
func (h *Hub) Close() { h.closing.Do(h.close) }

func (h *Hub) close() {
	deadline := time.Now().Add(closeWait)
	h.pump.stop()

	h.mu.Lock()
	streams, own := h.streams, h.own
	h.streams = map[*Stream]struct{}{}
	h.mu.Unlock()

	// These include the files of streams that are closing or have just been given another folder.
	files := h.disk.all()
	for s := range streams {
		s.detach()
	}
	for _, f := range files {
		f.await(deadline)
	}
	h.console.close(deadline)
	if own != nil {
		own.close(time.Now().Add(ownCloseWait))
	}
}
