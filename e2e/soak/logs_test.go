//go:build e2e

package soak_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/logs"
)

const (
	// counter is the service that prints what the feed sends it.
	counter     = "counter"
	counterLogs = "logs/services/" + counter
	// burst is more lines than all the pipes and queues on their way can hold.
	burst = 15_000
)

// checkLinesAddUp checks the fourth promise: each line is in the file and on stdout, or counted as dropped.
func (s *soak) checkLinesAddUp() {
	l := s.containerRun
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	s.await(func() error {
		harness.Must(s.t, l.file.read())
		onPipe, err := l.stdout.seen()
		harness.Must(s.t, err)
		if dropped := int(s.service(counter).DroppedLines); l.file.seen+onPipe+dropped != 2*l.feed.sent {
			return fmt.Errorf("of %d lines the file has %d and stdout %d, but %d copies count as dropped", l.feed.sent, l.file.seen, onPipe, dropped)
		}
		return nil
	})
}

// checkLastLines reads a run's remaining lines. Unless it was killed, the supervisor must have reported each
// loss.
func (s *soak) checkLastLines(orderly bool, messages string) {
	l := s.containerRun
	harness.Must(s.t, l.file.read())
	harness.Must(s.t, os.RemoveAll(l.file.dir)) // The next run counts from 1.
	onPipe, err := l.stdout.seen()
	harness.Must(s.t, err)
	s.tally.lines += l.feed.sent
	if !orderly {
		return
	}
	for where, seen := range map[string]int{"/opt/data/" + counterLogs: l.file.seen, "the container's stdout": onPipe} {
		told := 0
		for _, match := range regexp.MustCompile(`lost (\d+) log lines? for `+where).FindAllStringSubmatch(messages, -1) {
			count, _ := strconv.Atoi(match[1]) // It is digits.
			told += count
		}
		if missing := l.feed.sent - seen; told != missing {
			s.t.Errorf("%s lacks %d lines, but the notices count %d", where, missing, told)
		}
	}
	s.tally.lostInFile += l.feed.sent - l.file.seen
	s.tally.lostOnPipe += l.feed.sent - onPipe
}

// feed sends the counter numbered lines.
type feed struct {
	pipe *os.File

	mu       sync.Mutex
	sent     int
	finished bool
}

func openFeed(t *testing.T, path string) *feed {
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	harness.Must(t, err)
	return &feed{pipe: pipe}
}

func (f *feed) send(count int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A write of this size to a pipe is atomic, so the counter never holds half a line.
	const atOnce = 4096 / lineSize
	for ; count > 0 && !f.finished; count -= atOnce {
		var lines []byte
		for i := range atOnce {
			lines = append(lines, numberedLine(f.sent+1+i)...)
		}
		if err := f.pipe.SetWriteDeadline(time.Now().Add(harness.Timeout)); err != nil {
			return err
		}
		if _, err := f.pipe.Write(lines); err != nil {
			return fmt.Errorf("the counter is held up: %w", err)
		}
		f.sent += atOnce
	}
	return nil
}

// finish sends no more, and returns how many lines were sent.
func (f *feed) finish() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.finished = true
	return f.sent
}

// reader reads the container's stdout, except while it is stuck.
type reader struct {
	pipe, writer *os.File
	gate         sync.Mutex
	stuck        bool
	done         chan struct{}

	mu     sync.Mutex
	ledger ledger
	err    error
}

func openReader(t *testing.T, path string) *reader {
	pipe, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	harness.Must(t, err)
	writer, err := os.OpenFile(path, os.O_WRONLY, 0) // With no writer, the pipe would end before the boot.
	harness.Must(t, err)
	r := &reader{pipe: pipe, writer: writer, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		_, _ = io.Copy(r, pipe) // An error shows up as lost lines.
	}()
	return r
}

func (r *reader) Write(data []byte) (int, error) {
	r.gate.Lock()
	defer r.gate.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = cmp.Or(r.err, r.ledger.take(data))
	return len(data), nil
}

func (r *reader) seen() (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return 0, fmt.Errorf("on stdout: %w", r.err)
	}
	return r.ledger.seen, nil
}

func (r *reader) pause() {
	r.gate.Lock()
	r.stuck = true
}

func (r *reader) resume() {
	if r.stuck {
		r.stuck = false
		r.gate.Unlock()
	}
}

// close reads what an exited container left in the pipe. The container is still running only if the test has
// failed.
func (r *reader) close() {
	r.resume()
	r.writer.Close()
	select {
	case <-r.done:
	case <-time.After(answerLimit):
	}
	r.pipe.Close()
}

// logFile follows the counter's file through its rotations. It deletes the archives that it has
// read, so that a soak of any length fits on its disk.
type logFile struct {
	ledger
	dir string
	// offset is how much has been read of the oldest file.
	offset int
}

func (f *logFile) read() error {
	f.inFile = true
	for {
		// Read the file before listing, so that a rotation in between cannot make a new file look like the
		// old one.
		data, err := os.ReadFile(filepath.Join(f.dir, logs.Current))
		archives, _ := filepath.Glob(filepath.Join(f.dir, logs.Current+"-*")) // The pattern is well formed.
		if len(archives) > 0 {
			data, err = os.ReadFile(archives[0])
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		whole := bytes.LastIndexByte(data, '\n') + 1
		if whole < f.offset || len(archives) > 0 && whole < len(data) {
			return fmt.Errorf("a file in %s was cut short", f.dir)
		}
		if err := f.take(data[f.offset:whole]); err != nil {
			return fmt.Errorf("in %s: %w", f.dir, err)
		}
		if f.offset = whole; len(archives) == 0 {
			return nil
		}
		f.offset = 0
		if err := os.Remove(archives[0]); err != nil {
			return err
		}
	}
}
