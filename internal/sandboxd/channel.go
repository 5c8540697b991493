package sandboxd

import (
	"context"
	"net"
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
	// input is closed by InputEnd or a bypass, never by the client's leaving.
	input chan []byte
	// bypass, if set by the time input is closed, has the rest. That is whole only if inputEnded gets closed.
	bypass     net.Conn
	inputEnded chan struct{}
	// spent has the buffers of input that a reader is done with, so that bulk input makes no garbage.
	spent   chan []byte
	resized chan wire.Size
	// cleanup, if set, is work that the answer need not wait for.
	cleanup func()
}

func (s *server) serveChannel(stream *yamux.Stream, client *stdio) {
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
		goAhead: make(chan struct{}), inputEnded: make(chan struct{}), resized: make(chan wire.Size, 1),
		input: make(chan []byte, wire.InputWindow), spent: make(chan []byte, wire.InputWindow),
	}
	go func() {
		c.receive(wire.NewReader(stream, wire.MaxPayload), client)
		leave()
		if c.bypass != nil {
			c.bypass.Close()
		}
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
func (c *channel) receive(frames *wire.Reader, client *stdio) {
	if frame, err := frames.Next(); err != nil || frame.Kind != wire.KindGo {
		return
	}
	close(c.goAhead)
	for inputOpen := true; ; {
		frame, err := frames.Next()
		framed := inputOpen && c.bypass == nil
		switch {
		case err != nil:
			return
		case frame.Kind == wire.KindInput && framed && len(c.input) < cap(c.input):
			c.input <- frame.Payload
			select {
			case next := <-c.spent:
				frames.Keep(next)
			default:
				frames.Keep(nil)
			}
		case frame.Kind == wire.KindInputEnd && inputOpen:
			inputOpen = false
			if close(c.inputEnded); framed {
				close(c.input)
			}
		case frame.Kind == wire.KindBypass && framed:
			name, err := wire.Decode[wire.Bypass](frame, wire.KindBypass)
			if err != nil {
				return
			}
			if c.bypass = client.claim(name); c.bypass != nil {
				close(c.input)
			}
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
