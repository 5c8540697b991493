package wire

import (
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// window is how much of one channel may be on its way or unread, and so what a stalled caller costs
// in memory. With less, bulk output waits for the grant's trip through the engine.
const window = 2 << 20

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

// sessionConn is the connection of a session. From the session's end until yamux has closed this and left its Read,
// whatever waits on a stream spins. So yamux never waits for the closing, and a session is ended from the connection's side.
type sessionConn struct {
	io.ReadWriter
	closeAndWait func() error
}

func newSessionConn(conn io.ReadWriteCloser) sessionConn {
	return sessionConn{conn, sync.OnceValue(conn.Close)}
}

func (c sessionConn) Write(p []byte) (int, error) {
	n, err := c.ReadWriter.Write(p)
	if err != nil {
		_ = c.closeAndWait() // The write's error says more.
	}
	return n, err
}

func (c sessionConn) Close() error {
	go c.closeAndWait() //nolint:errcheck // Nothing is left to do about it.
	return nil
}

// Serve greets a client and starts sandboxd's side of the session. To end that, close conn.
func Serve(conn io.ReadWriteCloser, welcome Welcome) (*yamux.Session, error) {
	if _, err := io.WriteString(conn, Greeting); err != nil {
		return nil, err
	}
	if err := Send(NewWriter(conn), KindWelcome, welcome); err != nil {
		return nil, err
	}
	own := newSessionConn(conn)
	return yamux.Server(transport{conn, &joiner{sink: own}, own}, muxConfig())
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

// MaxIncoming is how many streams from one sandboxd a client serves at once. More wait in yamux's
// backlog, and past that they are reset.
const MaxIncoming = 64

// Client is the client's side of a session.
type Client struct {
	*yamux.Session
	conn  sessionConn
	guard *guard

	mu sync.Mutex
	// grants holds the handlers of the channels for which sandboxd may open streams, by channel id.
	grants map[uint32]func(Opening, net.Conn)
}

// Dial awaits sandboxd's greeting and starts the client's side of the session.
func Dial(conn io.ReadWriteCloser) (*Client, Welcome, error) {
	if err := ReadGreeting(conn); err != nil {
		return nil, Welcome{}, err
	}
	welcome, err := receive[Welcome](conn, KindWelcome)
	if err != nil {
		return nil, Welcome{}, err
	}
	c := &Client{conn: newSessionConn(conn), guard: &guard{source: conn}, grants: map[uint32]func(Opening, net.Conn){}}
	c.Session, err = yamux.Client(transport{c.guard, &joiner{sink: c.conn}, c.conn}, muxConfig())
	return c, welcome, err
}

// Close ends the session, and returns once its connection and its streams are closed.
func (c *Client) Close() error {
	_ = c.conn.closeAndWait() // Closed or not, it is not used again.
	<-c.CloseChan()
	return c.Session.Close()
}

func receive[T any](source io.Reader, kind Kind) (message T, err error) {
	frame, err := NewReader(source, MaxPayload).Next()
	if err != nil {
		return message, err
	}
	return Decode[T](frame, kind)
}
