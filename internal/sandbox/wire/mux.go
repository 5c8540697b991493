package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"sync/atomic"
)

// The parts of a yamux frame's header that this file looks at, from the protocol's specification.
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

// opensStream is true of the frames that only open a stream, or accept it.
func (h *muxHeader) opensStream() bool {
	return h.kind() == muxWindowUpdate && (h.flags() == muxSYN || h.flags() == muxACK)
}

// muxScanner follows the frames in a yamux byte stream, however that is split into reads or writes.
type muxScanner struct {
	header muxHeader
	filled int
	// body is how much of the current frame's body is still to come.
	body int64
}

// scan takes the next bytes. It yields a frame's header once that is whole and after each part of
// the body, and says whether the frame has ended.
func (s *muxScanner) scan(p []byte) iter.Seq2[*muxHeader, bool] {
	return func(yield func(*muxHeader, bool) bool) {
		for len(p) > 0 {
			if s.body > 0 {
				skip := min(s.body, int64(len(p)))
				s.body, p = s.body-skip, p[skip:]
			} else {
				taken := copy(s.header[s.filled:], p)
				if s.filled, p = s.filled+taken, p[taken:]; s.filled < muxHeaderSize {
					return
				}
				s.filled, s.body = 0, s.header.bodySize()
			}
			if !yield(&s.header, s.body == 0) {
				return
			}
		}
	}
}

// guard refuses what yamux would accept and spend memory on, but sandboxd never sends: pings, data
// beyond any window, and streams of its own that were not allowed.
type guard struct {
	source       io.Reader
	frames       muxScanner
	allowStreams atomic.Bool
}

func (g *guard) Read(p []byte) (int, error) {
	n, err := g.source.Read(p)
	for header := range g.frames.scan(p[:n]) {
		if header.bodySize() > window || header.flags()&muxSYN != 0 && (!header.opensStream() || !g.allowStreams.Load()) {
			return 0, fmt.Errorf("%w: bad header %x", ErrProtocol, *header)
		}
	}
	return n, err
}

// joiner holds back bytes that are of no use to the other side until more follow: part of a frame,
// and the opening of a stream before its first data. Each write saved is a trip through the engine.
type joiner struct {
	sink   io.Writer
	frames muxScanner
	held   []byte
	// promptACK is for a side that may accept a stream and then stay silent. The other opens only so many that are not accepted.
	promptACK bool
}

// joinLimit bounds what is held, with room for the opening of a stream and a full frame. Copying
// that much costs less than another trip.
const joinLimit = 2*muxHeaderSize + headerSize + MaxPayload

func (j *joiner) Write(p []byte) (int, error) {
	due := false
	for header, ended := range j.frames.scan(p) {
		due = due || ended && (!header.opensStream() || j.promptACK && header.flags() == muxACK)
	}
	rest := p
	if len(j.held)+len(p) <= joinLimit {
		if j.held, rest = append(j.held, p...), nil; !due {
			return len(p), nil
		}
	}
	for _, part := range [][]byte{j.held, rest} {
		if len(part) == 0 {
			continue
		}
		if _, err := j.sink.Write(part); err != nil {
			return 0, err
		}
	}
	j.held = j.held[:0]
	return len(p), nil
}
