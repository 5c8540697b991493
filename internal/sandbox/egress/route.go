package egress

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/sandbox/egress/rules"
)

// traffic is what the relay writes to a route.
type traffic int

const (
	rawBytes  traffic = iota
	plainHTTP         // Requests, as the client sent them.
	httpInTLS         // Requests for https:// URLs that a client left to the proxy. The relay adds the TLS.
)

// route is a connection's way to one host.
type route struct {
	conn    net.Conn
	target  rules.Target
	traffic traffic
	// forwarder is as in upstream.
	forwarder *url.URL
	// received is nil until the host's bytes are being passed on, and closed when that has ended.
	received    chan struct{}
	dropped     atomic.Bool
	writeFailed bool
}

func (r *route) Write(p []byte) (int, error) {
	n, err := r.conn.Write(p)
	r.writeFailed = r.writeFailed || err != nil
	return n, err
}

// openRoute is for a connection that has no route.
func (c *connection) openRoute(t rules.Target, kind traffic) error {
	r := &route{target: t, traffic: kind}
	intercepted := kind != rawBytes && c.intercepts(t, kind == httpInTLS)
	if intercepted {
		if _, err := c.allow(t); err != nil {
			return err
		}
		r.conn = c.handOverPipe(t, kind == httpInTLS)
	} else {
		// A connection that was dialled for port 80 before its first bytes will carry plain HTTP.
		up, err := c.dial(c.ctx, t, kind == plainHTTP || kind == rawBytes && t.Port == rules.HTTP)
		if err != nil {
			return err
		}
		up.closeWith(c.ctx)
		r.conn, r.forwarder = up, up.forwarder
	}
	c.route = r
	if kind == httpInTLS {
		return c.startTLS(r, intercepted)
	}
	return nil
}

func (c *connection) startTLS(r *route, intercepted bool) error {
	s, err := c.settings()
	if err != nil {
		return err
	}
	roots, err := HostRoots(s)
	if err != nil {
		return err
	}
	// The interceptor is in this process, and verifies the host itself.
	conn := tls.Client(r.conn, &tls.Config{ServerName: r.target.Host(), RootCAs: roots, InsecureSkipVerify: intercepted})
	_ = conn.SetReadDeadline(time.Now().Add(dialTimeout))
	if err := conn.Handshake(); err != nil {
		return fmt.Errorf("%s is allowed, but TLS with it failed: %w", r.target, err)
	}
	_ = conn.SetReadDeadline(time.Time{})
	r.conn = conn
	return nil
}

// dropRoute closes the route, if there is one, and leaves the client's side open.
func (c *connection) dropRoute() {
	r := c.route
	if r == nil {
		return
	}
	c.route = nil
	r.dropped.Store(true)
	r.conn.Close()
	if r.received != nil {
		<-r.received
	}
}

// receive starts to pass the host's bytes on to the client, unless that has started.
func (c *connection) receive() {
	r := c.route
	if r.received != nil {
		return
	}
	r.received = make(chan struct{})
	c.workers.Go(func() {
		_, err := c.client.ReadFrom(r.conn)
		ended := err == nil && c.ctx.Err() == nil && !r.dropped.Load()
		if ended {
			c.hostEnded.Store(true)
			err = c.client.CloseWrite()
		}
		if err != nil && !r.dropped.Load() {
			c.cancel(err)
		}
		close(r.received)
		if ended {
			select {
			case <-c.ctx.Done():
			case <-time.After(lingerTime):
				c.cancel(nil)
			}
		}
	})
}

// splice passes bytes both ways, as they are, until both directions have ended.
func (c *connection) splice(from io.Reader) error {
	if c.route.forwarder != nil { // It would take the bytes for requests to itself.
		t := c.route.target
		c.dropRoute()
		up, err := c.dial(c.ctx, t, false)
		if err != nil {
			return err
		}
		up.closeWith(c.ctx)
		c.route = &route{conn: up, target: t}
	}
	return c.spliceRoute(from)
}

func (c *connection) spliceRoute(from io.Reader) error {
	_ = c.client.SetReadDeadline(time.Time{})
	c.receive()
	_, err := io.Copy(c.route, from)
	return c.finish(err)
}

// finish follows the end of the client's direction. A host that has stopped reading may still have an answer.
func (c *connection) finish(sendErr error) error {
	r := c.route
	if r == nil || sendErr != nil && !r.writeFailed {
		return sendErr
	}
	c.receive()
	_ = closeWrite(r.conn) // The other direction reports a host that is gone.
	<-r.received
	return nil
}
