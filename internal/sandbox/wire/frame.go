// Package wire is the protocol between a client and sandboxd.
//
// sandboxd sends Greeting and a Welcome frame. From then on the stream is a yamux session in
// which the client opens one channel for each request:
//
//	client:   Request          Go   [Input… InputEnd, Resize…]            closes
//	sandboxd:          Ready        [Stdout…, Stderr…, Entry…] Done               closes
//
// sandboxd may answer Failure in place of Ready or Done. It acts only after Go, and abandons the
// request when the client closes the channel early. It opens a stream of its own only for a channel
// whose request asks for that, and only while that channel is open: see Client.Allow.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// Greeting opens every stream. It must not change: a sandboxd that greets otherwise is killed, and
// its jobs with it. The protocol grows by a Capability instead.
const Greeting = "sandboxd protocol 001\n"

// Kind is a frame's first byte. Four bytes of length and the payload follow.
type Kind byte

// The kinds of frame.
const (
	KindWelcome Kind = iota + 1
	KindRequest
	KindReady
	KindGo
	KindInput
	KindInputEnd
	KindInputTaken // A command has taken one Input frame.
	KindResize
	KindStdout
	KindStderr
	KindEntry
	KindDone
	KindFailure
	KindOpening // The first frame of a stream that sandboxd opens. Raw bytes follow.
	KindBypass  // Offers a socket for the rest of the input: see Bypass.
	kindEnd
)

const (
	headerSize = 5
	// MaxPayload bounds every frame but a request.
	MaxPayload = 128 << 10
	// MaxRequest bounds a request, which holds a whole command.
	MaxRequest = 16 << 20
	// InputWindow is how many Input frames a command may be sent ahead of InputTaken. With it
	// sandboxd never has to stop reading a channel, and so sees at once that the client has left.
	InputWindow = 8
)

// ErrProtocol marks bytes that break the protocol.
var ErrProtocol = errors.New("protocol error")

// Frame is one frame. Its payload is valid until the next read.
type Frame struct {
	Kind    Kind
	Payload []byte
}

// Reader reads frames. It never holds more than its limit, whatever a frame claims.
type Reader struct {
	source io.Reader
	limit  uint32
	header [headerSize]byte
	buffer []byte
}

// NewReader reads frames of up to limit bytes from source, and nothing past them.
func NewReader(source io.Reader, limit uint32) *Reader {
	return &Reader{source: source, limit: limit}
}

// Next returns the next frame.
func (r *Reader) Next() (Frame, error) {
	if _, err := io.ReadFull(r.source, r.header[:]); err != nil {
		return Frame{}, err
	}
	kind, size := Kind(r.header[0]), binary.BigEndian.Uint32(r.header[1:])
	if kind == 0 || kind >= kindEnd {
		return Frame{}, fmt.Errorf("%w: unknown frame %d", ErrProtocol, kind)
	}
	if size > r.limit {
		return Frame{}, fmt.Errorf("%w: a frame of %d bytes, over the limit of %d", ErrProtocol, size, r.limit)
	}
	r.buffer = slices.Grow(r.buffer[:0], int(size))[:size]
	if _, err := io.ReadFull(r.source, r.buffer); err != nil {
		return Frame{}, fmt.Errorf("a frame was cut short: %w", err)
	}
	return Frame{Kind: kind, Payload: r.buffer}, nil
}

// Keep leaves the last frame's payload to the caller for good. Later frames are read into next, which may be nil.
func (r *Reader) Keep(next []byte) { r.buffer = next }

// Decode returns the message in a frame, which must be of this kind.
func Decode[T any](frame Frame, kind Kind) (T, error) {
	var message T
	if frame.Kind != kind {
		return message, Unexpected(frame)
	}
	if err := json.Unmarshal(frame.Payload, &message); err != nil {
		return message, fmt.Errorf("%w: frame %d is malformed", ErrProtocol, kind)
	}
	return message, nil
}

// Unexpected is the error for a frame that is out of place.
func Unexpected(frame Frame) error {
	return fmt.Errorf("%w: frame %d is out of place", ErrProtocol, frame.Kind)
}

// Writer writes whole frames. It is safe for concurrent use.
type Writer struct {
	mu   sync.Mutex
	sink io.Writer
}

// NewWriter writes frames to sink.
func NewWriter(sink io.Writer) *Writer { return &Writer{sink: sink} }

// write sends a frame whose payload follows room for the header.
func (w *Writer) write(kind Kind, frame []byte) error {
	frame[0] = byte(kind)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-headerSize)) // No frame is near 4 GB.
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.sink.Write(frame)
	return err
}

// Signal sends a frame with no payload.
func (w *Writer) Signal(kind Kind) error { return w.write(kind, make([]byte, headerSize)) }

// Send sends a message.
func Send[T any](w *Writer, kind Kind, message T) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return w.write(kind, append(make([]byte, headerSize, headerSize+len(payload)), payload...))
}

// Chunk is a buffer that is sent as a frame without being copied.
type Chunk [headerSize + MaxPayload]byte

var chunks = sync.Pool{New: func() any { return new(Chunk) }}

// NewChunk borrows a chunk.
func NewChunk() *Chunk { return chunks.Get().(*Chunk) }

// Release gives the chunk back.
func (c *Chunk) Release() { chunks.Put(c) }

// Payload is the part to fill.
func (c *Chunk) Payload() []byte { return c[headerSize:] }

// SendChunk sends the first n bytes of a chunk's payload.
func (w *Writer) SendChunk(kind Kind, chunk *Chunk, n int) error {
	return w.write(kind, chunk[:headerSize+n])
}

// Stream returns a writer that sends all it is given as frames of one kind.
func (w *Writer) Stream(kind Kind) io.Writer { return stream{w, kind} }

type stream struct {
	frames *Writer
	kind   Kind
}

func (s stream) Write(p []byte) (int, error) {
	chunk := NewChunk()
	defer chunk.Release()
	for sent := 0; sent < len(p); {
		n := copy(chunk.Payload(), p[sent:])
		if err := s.frames.SendChunk(s.kind, chunk, n); err != nil {
			return sent, err
		}
		sent += n
	}
	return len(p), nil
}
