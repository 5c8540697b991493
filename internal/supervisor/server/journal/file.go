package journal

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/safefile"
)

// Threads is how many threads a Journal keeps waiting for the disk.
const Threads = 1

const (
	// gather lets a burst of events cost one write.
	gather = 100 * time.Millisecond
	// At maxFileSize the file starts again from the events in memory.
	maxFileSize = 512 << 10
)

// Read returns the last events in a file. It skips what is not one, such as a line that a power cut has torn.
func Read(path string) (events []control.Event) {
	data, _ := safefile.ReadText(path) // Without the file there are no earlier events.
	lines := bytes.Split(data, []byte("\n"))
	for _, line := range lines[max(len(lines)-1-Size, 0):] {
		var event control.Event
		if json.Unmarshal(line, &event) == nil && event.Kind != "" {
			events = append(events, event)
		}
	}
	return events
}

// Keep writes the events to a file from now on, in the background.
func (j *Journal) Keep(path string) {
	j.mu.Lock()
	j.closing, j.closed = make(chan struct{}), make(chan struct{})
	j.mu.Unlock()
	go func() {
		defer close(j.closed)
		// A size past the limit has the file written whole: at first, and after a write that failed.
		for seq, size, last := uint64(0), maxFileSize, false; ; {
			if size >= maxFileSize {
				seq, size = 0, 0
			}
			events, more := j.After(seq)
			if len(events) > 0 {
				seq = events[len(events)-1].Seq
				size += write(path, events, size == 0)
			}
			if last {
				return
			}
			select {
			case <-more:
			case <-j.closing:
			}
			select {
			case <-time.After(gather):
			case <-j.closing:
				last = true
			}
		}
	}()
}

// write returns how many bytes it wrote, or maxFileSize if it failed. The supervisor's log has the same events, and reports a full disk.
func write(path string, events []control.Event, whole bool) int {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	for _, event := range events {
		_ = lines.Encode(event) // An event always has an encoding.
	}
	var err error
	if whole {
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			err = safefile.Write(path, text.Bytes(), 0o644)
		}
	} else {
		var file *os.File
		if file, err = safefile.Open(path, os.O_WRONLY|os.O_APPEND, 0); err == nil {
			_, err = file.Write(text.Bytes())
			file.Close()
		}
	}
	if err != nil {
		return maxFileSize
	}
	return text.Len()
}

// Close waits until the events so far are in the file, or the time is up.
func (j *Journal) Close(timeout time.Duration) {
	j.mu.Lock()
	closing, closed := j.closing, j.closed
	j.mu.Unlock()
	if closing != nil {
		close(closing)
		select {
		case <-closed:
		case <-time.After(timeout):
		}
	}
}
