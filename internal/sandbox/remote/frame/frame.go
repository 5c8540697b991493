// Package frame is the transport under package remote: the upgrade of a connection to a sandbox
// server, and the frames that follow it. It links little, so that fastctl and the docker stand-in start fast.
//
// A frame is a kind, a 32-bit length and that many bytes. The client sends the call only once the
// upgrade was granted, so until then nothing can have run. It sends input only when asked, so the
// server is always reading and sees at once when the client goes away.
package frame

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// The route, and the value of its Upgrade header.
const (
	Path     = "/v1/attach"
	Protocol = "hermes-sandbox/1"
)

// Kind says what a frame holds.
type Kind byte

// The frames that a client sends.
const (
	Call   Kind = 'c'
	Input  Kind = 'i' // Answers Want. An empty one is the end of the input.
	Resize Kind = 'z'
)

// The frames that a server sends.
const (
	Want     Kind = 'w'
	Stdout   Kind = 'o'
	Stderr   Kind = 'e'
	Notice   Kind = 'n'
	Progress Kind = 'p'
	Answer   Kind = 'a'
)

const (
	// ChunkSize is the most input or output in one frame.
	ChunkSize = 256 << 10
	// InputWindow is the most Want frames that a server has outstanding.
	InputWindow = 4
	// LingerTimeout is how long a call that was ended may still wait for the other side.
	LingerTimeout = 5 * time.Second

	headerSize = 5
	// maxFrame has room for the longest command in base64, and for a long folder listing.
	maxFrame = 64 << 20
)

// Conn reads and writes frames. Any goroutine may send; one receives.
type Conn struct {
	Socket  net.Conn
	in      *bufio.Reader
	buf     []byte
	sending sync.Mutex
	// cannotSplice is set once the output has refused that.
	cannotSplice bool
}

// NewConn returns the frames of a socket, which is read through in.
func NewConn(socket net.Conn, in *bufio.Reader) *Conn { return &Conn{Socket: socket, in: in} }

// WidenSendBuffer makes room for several frames, so that bulk data does not wait for the other side after each.
func (c *Conn) WidenSendBuffer() {
	if socket, ok := c.Socket.(*net.UnixConn); ok {
		_ = socket.SetWriteBuffer(4 * ChunkSize) // It is only for speed.
	}
}

// Send writes one frame.
func (c *Conn) Send(kind Kind, payload []byte) error {
	frame := net.Buffers{newHeader(kind, len(payload)), payload}
	c.sending.Lock()
	defer c.sending.Unlock()
	_, err := frame.WriteTo(c.Socket)
	return err
}

func newHeader(kind Kind, size int) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(size))
}

// Receive returns the next frame. Its payload is valid until the next call.
func (c *Conn) Receive() (Kind, []byte, error) {
	kind, size, err := c.header()
	if err != nil {
		return 0, nil, err
	}
	payload, err := c.payload(size)
	return kind, payload, err
}

// Keep leaves the last payload to the caller for good. The next is read into spare, which may be nil.
func (c *Conn) Keep(spare []byte) { c.buf = spare }

func (c *Conn) header() (kind Kind, size int, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return 0, 0, err
	}
	if size = int(binary.BigEndian.Uint32(header[1:])); size > maxFrame {
		return 0, 0, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrame)
	}
	return Kind(header[0]), size, nil
}

func (c *Conn) payload(size int) ([]byte, error) {
	if cap(c.buf) > 2*ChunkSize {
		c.buf = nil // A large call is not kept for as long as its command runs.
	}
	c.buf = slices.Grow(c.buf[:0], size)[:size]
	_, err := io.ReadFull(c.in, c.buf)
	return c.buf, err
}
