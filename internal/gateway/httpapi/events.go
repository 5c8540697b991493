package httpapi

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"
	"unicode/utf8"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

const (
	// firstHeartbeat delays the headers for a moment, so that an early error can still set the HTTP status.
	firstHeartbeat = time.Second
	// heartbeatInterval keeps proxies from closing the stream of a silent command.
	heartbeatInterval = 15 * time.Second
	// maxChunk keeps an event's line within what common line readers take, however it is escaped.
	maxChunk = 8 << 10
)

// Chunk is the data of a stdout, stderr, notice or progress event.
type Chunk struct {
	Text string `json:"text"`
	// Base64 has the exact bytes when they are not valid UTF-8.
	Base64 []byte `json:"base64,omitempty"`
}

// eventStream writes server-sent events. When the client has disconnected or stopped reading, it calls
// onDisconnect and drops all later events.
type eventStream struct {
	w              http.ResponseWriter
	onDisconnect   func()
	stdout, stderr *outputEvents

	mu              sync.Mutex
	heartbeat       *time.Timer
	pending         bytes.Buffer
	started, closed bool
}

func newEventStream(w http.ResponseWriter, onDisconnect func()) *eventStream {
	s := &eventStream{w: w, onDisconnect: onDisconnect}
	s.stdout, s.stderr = &outputEvents{stream: s, name: "stdout"}, &outputEvents{stream: s, name: "stderr"}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heartbeat = time.AfterFunc(firstHeartbeat, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending.WriteString(": running\n\n")
		s.flushLocked()
	})
	return s
}

func (s *eventStream) streams() sandbox.Streams {
	return sandbox.Streams{
		Stdout:   s.stdout,
		Stderr:   s.stderr,
		Notice:   func(line string) { send(s, "notice", Chunk{Text: line}) },
		Progress: func(line string) { send(s, "progress", Chunk{Text: line}) },
	}
}

func send[T Chunk | Ending | Error](s *eventStream, name string, events ...T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, data := range events {
		s.pending.WriteString("event: " + name + "\ndata: ")
		_ = encode(&s.pending, data) // These types always encode.
		s.pending.WriteByte('\n')
	}
	s.flushLocked()
}

// flushLocked sends the pending events. The caller holds s.mu.
func (s *eventStream) flushLocked() {
	defer s.pending.Reset()
	if s.closed || s.pending.Len() == 0 {
		return
	}
	if !s.started {
		s.started = true
		s.w.Header().Set("Content-Type", "text/event-stream")
		s.w.Header().Set("Cache-Control", "no-cache")
		s.w.Header().Set("X-Accel-Buffering", "no")
	}
	_, err := s.pending.WriteTo(s.w)
	if err != nil || http.NewResponseController(s.w).Flush() != nil {
		s.closed = true
		s.onDisconnect()
		return
	}
	s.heartbeat.Reset(heartbeatInterval)
}

// finish sends the last event. If the stream has not started, it returns err instead, for a plain error
// response.
func (s *eventStream) finish(result ExecResult, replayed bool, err error) error {
	s.mu.Lock()
	if replayed {
		s.w.Header().Set(replayedHeader, "true")
	}
	refuse := err != nil && !s.started
	s.closed = s.closed || refuse
	s.mu.Unlock()
	if refuse {
		return err
	}
	if replayed {
		_, _ = io.WriteString(s.stdout, result.Stdout)
		_, _ = io.WriteString(s.stderr, result.Stderr)
	}
	s.stdout.emit(s.stdout.partial)
	s.stderr.emit(s.stderr.partial)
	if err != nil {
		send(s, "error", errorBody(err))
	} else {
		send(s, "exit", result.Ending)
	}
	return nil
}

func (s *eventStream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.heartbeat.Stop()
}

// outputEvents turns one output stream into events, and never splits a character between two.
type outputEvents struct {
	stream  *eventStream
	name    string
	partial []byte
}

func (o *outputEvents) Write(p []byte) (int, error) {
	o.partial = append(o.partial, p...)
	whole := truncate.Whole(o.partial)
	o.emit(whole)
	o.partial = append(o.partial[:0], o.partial[len(whole):]...)
	return len(p), nil
}

func (o *outputEvents) emit(p []byte) {
	var chunks []Chunk
	for len(p) > 0 {
		part := p
		if len(p) > maxChunk {
			part = truncate.Whole(p[:maxChunk])
		}
		chunk := Chunk{Text: string(part)}
		if !utf8.Valid(part) {
			chunk.Base64 = part
		}
		chunks, p = append(chunks, chunk), p[len(part):]
	}
	send(o.stream, o.name, chunks...)
}
