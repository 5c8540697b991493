package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// A tunnel's buffer starts small, and doubles for as long as reads fill it.
	minTunnelBuffer, maxTunnelBuffer = 2 << 10, 64 << 10
	// maxTunnelMessage bounds a Destination and a notice.
	maxTunnelMessage = 2 << 10
	// closeTimeout is how long Close waits for a reader that has stalled, before it resets the tunnel.
	closeTimeout = time.Minute
)

// Tunnel is one TCP connection on an Uplink. Its bytes travel as Input frames, and InputEnd ends a
// direction. A stream that ends without that was reset, so a download that was cut short never looks
// whole. Towards the sandbox, an Entry is a notice.
type Tunnel struct {
	uplink   *Uplink
	stream   *yamux.Stream
	onNotice func(string)
	closed   atomic.Bool
	gone     chan struct{}

	// A Read that times out keeps its place in a frame, so that the next one goes on from there.
	reading sync.Mutex
	header  [headerSize]byte
	filled  int
	left    int
	readErr error

	writing  sync.Mutex
	writeErr error
}

var _ net.Conn = (*Tunnel)(nil)

// timedOut tells a deadline of the tunnel's user from the one by which the uplink ends.
func (t *Tunnel) timedOut(err error) bool {
	return errors.Is(err, yamux.ErrTimeout) && !t.uplink.session.IsClosed()
}

// Destination reads the first frame of a tunnel that was accepted.
func (t *Tunnel) Destination() (Destination, error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	_ = t.stream.SetReadDeadline(time.Now().Add(openingTimeout))
	frame, err := NewReader(t.stream, maxTunnelMessage).Next()
	_ = t.stream.SetReadDeadline(time.Time{})
	if err != nil {
		return Destination{}, err
	}
	return Decode[Destination](frame, KindOpening)
}

func (t *Tunnel) Read(p []byte) (n int, err error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	for n == 0 && err == nil && len(p) > 0 {
		switch {
		case t.closed.Load():
			return 0, net.ErrClosed
		case t.readErr != nil:
			return 0, t.readErr
		case t.left > 0:
			n, err = t.stream.Read(p[:min(len(p), t.left)])
			t.left -= n
		default:
			err = t.nextFrameLocked()
		}
	}
	switch {
	case t.timedOut(err):
		return n, os.ErrDeadlineExceeded // crypto/tls goes on after this one, and not after yamux's.
	case err != nil:
		t.endReadingLocked(syscall.ECONNRESET)
		return n, t.readErr
	}
	return n, nil
}

func (t *Tunnel) nextFrameLocked() error {
	n, err := io.ReadFull(t.stream, t.header[t.filled:])
	if t.filled += n; err != nil {
		return err
	}
	t.filled = 0
	switch kind, size := Kind(t.header[0]), binary.BigEndian.Uint32(t.header[1:]); {
	case kind == KindInput && size <= MaxPayload:
		t.left = int(size)
	case kind == KindInputEnd:
		t.endReadingLocked(io.EOF)
	case kind == KindEntry && size <= maxTunnelMessage && t.onNotice != nil:
		line := make([]byte, size)
		if _, err := io.ReadFull(t.stream, line); err != nil {
			return err
		}
		t.onNotice(string(line))
	default:
		return ErrProtocol
	}
	return nil
}

// endReadingLocked leaves the stream to a goroutine that waits for the other side to close it.
func (t *Tunnel) endReadingLocked(err error) {
	if t.readErr != nil {
		return
	}
	t.readErr = err
	go func() {
		defer close(t.gone)
		defer t.uplink.streams.Delete(t.stream)
		for !t.uplink.session.IsClosed() {
			if _, err := io.Copy(io.Discard, t.stream); !t.timedOut(err) {
				return
			}
			_ = t.stream.SetReadDeadline(time.Time{})
		}
	}()
}

// Gone is closed when nothing is left to read and the other side has closed the tunnel. Until then a
// tunnel takes memory, and so counts against the limits.
func (t *Tunnel) Gone() <-chan struct{} { return t.gone }

func (t *Tunnel) Write(p []byte) (int, error) {
	n, err := t.send(bytes.NewReader(p), min(len(p), maxTunnelBuffer))
	return int(n), err
}

// ReadFrom sends all of source, without a further copy.
func (t *Tunnel) ReadFrom(source io.Reader) (int64, error) { return t.send(source, minTunnelBuffer) }

func (t *Tunnel) send(source io.Reader, size int) (sent int64, err error) {
	for frame := make([]byte, headerSize+size); ; {
		n, readErr := source.Read(frame[headerSize:])
		if n > 0 {
			if err := t.writeFrame(KindInput, frame[:headerSize+n]); err != nil {
				return sent, err
			}
		}
		if sent += int64(n); readErr == io.EOF {
			return sent, nil
		} else if readErr != nil {
			return sent, readErr
		}
		if _, whole := source.(*bytes.Reader); !whole && n == size && size < maxTunnelBuffer {
			size *= 2
			frame = make([]byte, headerSize+size)
		}
	}
}

func (t *Tunnel) writeFrame(kind Kind, frame []byte) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	return t.writeFrameLocked(kind, frame)
}

// writeFrameLocked fails for good once it has failed, since part of a frame may have been sent.
func (t *Tunnel) writeFrameLocked(kind Kind, frame []byte) error {
	if t.writeErr != nil {
		return t.writeErr
	}
	if t.writeErr = NewWriter(t.stream).write(kind, frame); t.writeErr == nil && kind == KindInputEnd {
		t.writeErr = syscall.EPIPE
		return nil
	}
	return t.writeErr
}

// Notify sends a notice for the command that made the connection.
func (t *Tunnel) Notify(line string) error {
	return t.writeFrame(KindEntry, append(make([]byte, headerSize), line[:min(len(line), maxTunnelMessage)]...))
}

// CloseWrite ends this side's direction.
func (t *Tunnel) CloseWrite() error { return t.writeFrame(KindInputEnd, make([]byte, headerSize)) }

// Close ends both directions. It is a reset if a write is under way.
func (t *Tunnel) Close() error {
	if !t.closed.Load() && t.writing.TryLock() {
		_ = t.stream.SetWriteDeadline(time.Now().Add(closeTimeout))
		_ = t.writeFrameLocked(KindInputEnd, make([]byte, headerSize))
		t.writing.Unlock()
	}
	t.Reset()
	return nil
}

// Reset closes the tunnel so that the other side gets an error, unless CloseWrite came first.
func (t *Tunnel) Reset() {
	if t.closed.Swap(true) {
		return
	}
	t.stream.Close()
	_ = t.stream.SetDeadline(time.Now())
	t.reading.Lock()
	defer t.reading.Unlock()
	t.endReadingLocked(net.ErrClosed)
}

// LocalAddr implements net.Conn.
func (t *Tunnel) LocalAddr() net.Addr { return t.stream.LocalAddr() }

// RemoteAddr implements net.Conn.
func (t *Tunnel) RemoteAddr() net.Addr { return t.stream.RemoteAddr() }

// SetDeadline implements net.Conn.
func (t *Tunnel) SetDeadline(at time.Time) error {
	return errors.Join(t.SetReadDeadline(at), t.SetWriteDeadline(at))
}

// SetReadDeadline implements net.Conn.
func (t *Tunnel) SetReadDeadline(at time.Time) error {
	err := t.stream.SetReadDeadline(at)
	if t.closed.Load() || t.uplink.session.IsClosed() { // It may have undone the deadline by which those end a Read.
		return t.stream.SetReadDeadline(time.Now())
	}
	return err
}

// SetWriteDeadline implements net.Conn.
func (t *Tunnel) SetWriteDeadline(at time.Time) error { return t.stream.SetWriteDeadline(at) }
