package wire

import (
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"
)

// openingTimeout is how long a stream from sandboxd has to say what it is for.
const openingTimeout = 10 * time.Second

// Allow lets sandboxd open streams for a channel until revoke is called. Each is closed when handle
// returns. Before the first Allow, a stream from sandboxd ends the session; after it, one that has
// no grant is closed unread, since it may have crossed the revocation on its way.
func (c *Client) Allow(channel *yamux.Stream, handle func(Opening, net.Conn)) (revoke func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.grants[channel.StreamID()] = handle
	if !c.guard.allowStreams.Swap(true) {
		go c.acceptStreams()
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.grants, channel.StreamID())
	}
}

func (c *Client) acceptStreams() {
	for slots := make(chan struct{}, MaxIncoming); ; {
		select {
		case slots <- struct{}{}:
		case <-c.CloseChan():
			return
		}
		stream, err := c.AcceptStream()
		if err != nil {
			return
		}
		go func() {
			c.serveStream(stream)
			Finish(stream)
			<-slots
		}()
	}
}

func (c *Client) serveStream(stream *yamux.Stream) {
	_ = stream.SetReadDeadline(time.Now().Add(openingTimeout))
	opening, err := receive[Opening](stream, KindOpening)
	_ = stream.SetReadDeadline(time.Time{})
	c.mu.Lock()
	handle := c.grants[opening.Channel]
	c.mu.Unlock()
	if err == nil && handle != nil {
		handle(opening, stream)
	}
}

// Open opens a stream from sandboxd to the client.
func Open(session *yamux.Session, opening Opening) (*yamux.Stream, error) {
	stream, err := session.OpenStream()
	if err != nil {
		return nil, err
	}
	if err := Send(NewWriter(stream), KindOpening, opening); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

// Finish closes a stream and waits until yamux has freed it: the other side has closed it too, or
// has failed to for a minute. Until then it takes memory, and so still counts against MaxIncoming.
func Finish(stream *yamux.Stream) {
	stream.Close()
	_ = stream.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, stream)
}
