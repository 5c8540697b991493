package sandboxd

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/yamux"

	"hermes-supervisor/internal/sandbox/wire"
)

// channel is one request and the frames that belong to it.
type channel struct {
	request wire.Request
	stream  *yamux.Stream
	out     *wire.Writer
	// left ends when the client closes the channel or goes away.
	left    context.Context // It is the channel's own lifetime.
	goAhead chan struct{}
	// input is closed by InputEnd, never by the client's leaving.
	input chan []byte
	// spent has the buffers of input that a reader is done with, so that bulk input makes no garbage.
	spent   chan []byte
	resized chan wire.Size
	// cleanup, if set, is work that the answer need not wait for.
	cleanup func()
}

func (s *server) serveChannel(stream *yamux.Stream) {
	defer stream.Close()
	frame, err := wire.NewReader(stream, wire.MaxRequest).Next()
	if err != nil {
		return
	}
	request, err := wire.Decode[wire.Request](frame, wire.KindRequest)
	if err != nil {
		return
	}
	left, leave := context.WithCancel(context.Background())
	c := &channel{
		request: request, stream: stream, out: wire.NewWriter(stream), left: left,
		goAhead: make(chan struct{}), resized: make(chan wire.Size, 1),
		input: make(chan []byte, wire.InputWindow), spent: make(chan []byte, wire.InputWindow),
	}
	go func() {
		c.receive(wire.NewReader(stream, wire.MaxPayload))
		leave()
		_ = stream.SetWriteDeadline(time.Now()) // Frees a write that waits for the client to read.
	}()
	done, err := s.handle(c)
	s.repair()
	if err != nil {
		_ = wire.Send(c.out, wire.KindFailure, failure(err)) // A client that has left needs no answer.
	} else {
		_ = wire.Send(c.out, wire.KindDone, done)
	}
	if c.cleanup != nil {
		c.cleanup()
	}
	// The client closes first. Were it the other way round, yamux would in time reset the channel
	// and drop what a slow reader has not taken yet.
	<-left.Done()
}

// ready tells the client that the request can be carried out, and waits for its Go.
func (c *channel) ready() error {
	if err := c.out.Signal(wire.KindReady); err != nil {
		return err
	}
	select {
	case <-c.goAhead:
		return c.left.Err()
	case <-c.left.Done():
		return c.left.Err()
	}
}

// receive hands out the client's frames until it leaves or breaks the protocol. It never waits
// for anything but the client.
func (c *channel) receive(frames *wire.Reader) {
	if frame, err := frames.Next(); err != nil || frame.Kind != wire.KindGo {
		return
	}
	close(c.goAhead)
	for inputOpen := true; ; {
		frame, err := frames.Next()
		switch {
		case err != nil:
			return
		case frame.Kind == wire.KindInput && inputOpen && len(c.input) < cap(c.input):
			c.input <- frame.Payload
			select {
			case next := <-c.spent:
				frames.Keep(next)
			default:
				frames.Keep(nil)
			}
		case frame.Kind == wire.KindInputEnd && inputOpen:
			inputOpen = false
			close(c.input)
		default:
			size, err := wire.Decode[wire.Size](frame, wire.KindResize)
			if err != nil {
				return
			}
			select {
			case <-c.resized: // Only the latest size matters.
			default:
			}
			c.resized <- size
		}
	}
}

// inputReader reads what the client sends. It gives io.EOF only if the client has sent it all.
type inputReader struct {
	channel *channel
	// rest is the end of frame that has not been read.
	frame, rest []byte
}

// fill waits until there is something to read.
func (r *inputReader) fill() error {
	for len(r.rest) == 0 {
		select {
		case r.channel.spent <- r.frame:
		default:
		}
		r.frame = nil
		var open bool
		select {
		case <-r.channel.left.Done():
			return r.channel.left.Err()
		case r.frame, open = <-r.channel.input:
		}
		if r.rest = r.frame; !open {
			return io.EOF
		}
		if err := r.channel.out.Signal(wire.KindInputTaken); err != nil {
			return err
		}
	}
	return nil
}

func (r *inputReader) Read(p []byte) (int, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// WriteTo passes each frame on whole, where io.Copy would copy it in small parts.
func (r *inputReader) WriteTo(w io.Writer) (written int64, err error) {
	for err == nil {
		if err = r.fill(); errors.Is(err, io.EOF) {
			return written, nil
		} else if err == nil {
			var n int
			n, err = w.Write(r.rest)
			r.rest, written = r.rest[n:], written+int64(n)
		}
	}
	return written, err
}
