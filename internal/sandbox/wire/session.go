package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// window is how much of one channel may be on its way or unread, and so what a stalled caller costs
// in memory. With less, bulk output waits for the grant's trip through the engine.
const window = 2 << 20

// The parts of a yamux header that this file looks at.
const (
	muxHeaderSize   = 12
	muxData         = 0
	muxWindowUpdate = 1
	muxSYN          = 1
	muxACK          = 2
)

type muxHeader [muxHeaderSize]byte

func (h *muxHeader) kind() byte    { return h[1] }
func (h *muxHeader) flags() uint16 { return binary.BigEndian.Uint16(h[2:]) }

func (h *muxHeader) bodySize() int64 {
	if h.kind() != muxData {
		return 0
	}
	return int64(binary.BigEndian.Uint32(h[8:]))
}

func muxConfig() *yamux.Config {
	return &yamux.Config{
		AcceptBacklog:       256,
		MaxStreamWindowSize: window,
		// The client's heartbeat is the one judge of a broken stream.
		KeepAliveInterval:      time.Hour,
		ConnectionWriteTimeout: 24 * time.Hour,
		StreamCloseTimeout:     time.Minute,
		LogOutput:              io.Discard,
	}
}

type transport struct {
	io.Reader
	io.Writer
	io.Closer
}

// Serve greets a client and starts sandboxd's side of the session.
func Serve(conn io.ReadWriteCloser, welcome Welcome) (*yamux.Session, error) {
	if _, err := io.WriteString(conn, Greeting); err != nil {
		return nil, err
	}
	if err := Send(NewWriter(conn), KindWelcome, welcome); err != nil {
		return nil, err
	}
	return yamux.Server(transport{conn, &joiner{sink: conn}, conn}, muxConfig())
}

// ReadGreeting fails unless the other side speaks this version.
func ReadGreeting(r io.Reader) error {
	got := make([]byte, len(Greeting))
	n, err := io.ReadFull(r, got)
	if n == 0 {
		return err
	}
	if string(got[:n]) != Greeting {
		return fmt.Errorf("%w: greeted with %q", ErrProtocol, got[:n])
	}
	return nil
}

// Dial awaits sandboxd's greeting and starts the client's side of the session.
func Dial(conn io.ReadWriteCloser) (*yamux.Session, Welcome, error) {
	if err := ReadGreeting(conn); err != nil {
		return nil, Welcome{}, err
	}
	frame, err := NewReader(conn, MaxPayload).Next()
	if err != nil {
		return nil, Welcome{}, err
	}
	welcome, err := Decode[Welcome](frame, KindWelcome)
	if err != nil {
		return nil, Welcome{}, err
	}
	session, err := yamux.Client(transport{&guard{source: conn}, &joiner{sink: conn}, conn}, muxConfig())
	return session, welcome, err
}

// guard refuses what yamux would accept and spend memory on, but sandboxd never sends: channels
// and pings of its own, and data beyond any window.
type guard struct {
	source io.Reader
	header muxHeader
	filled int
	body   int64
}

func (g *guard) Read(p []byte) (int, error) {
	n, err := g.source.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		if g.body > 0 {
			skip := min(g.body, int64(len(rest)))
			g.body, rest = g.body-skip, rest[skip:]
			continue
		}
		taken := copy(g.header[g.filled:], rest)
		g.filled, rest = g.filled+taken, rest[taken:]
		if g.filled < muxHeaderSize {
			break
		}
		g.filled, g.body = 0, g.header.bodySize()
		if g.header.flags()&muxSYN != 0 || g.body > window {
			return 0, fmt.Errorf("%w: bad header %x", ErrProtocol, g.header)
		}
	}
	return n, err
}

// joiner holds back what yamux is sure to follow with more: a header before its body, and the
// opening of a channel before its first frame. Each write saved is a trip through the engine.
type joiner struct {
	sink     io.Writer
	held     []byte
	bodyNext bool
}

// joinLimit is the largest body that is joined to its header. Copying even a full frame costs
// less than the header's own trip.
const joinLimit = headerSize + MaxPayload

func (j *joiner) Write(p []byte) (int, error) {
	if !j.bodyNext && len(p) == muxHeaderSize {
		header := muxHeader(p)
		j.bodyNext = header.bodySize() > 0
		if j.bodyNext || header.kind() == muxWindowUpdate && (header.flags() == muxSYN || header.flags() == muxACK) {
			j.held = append(j.held, p...)
			return len(p), nil
		}
	}
	j.bodyNext = false
	rest := p
	if len(p) <= joinLimit {
		j.held, rest = append(j.held, p...), nil
	}
	_, err := j.sink.Write(j.held)
	j.held = j.held[:0]
	if err == nil && rest != nil {
		_, err = j.sink.Write(rest)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
