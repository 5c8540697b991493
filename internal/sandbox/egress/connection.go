package egress

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// firstBytesTimeout is how long a client has to say which host it wants.
	firstBytesTimeout = time.Minute
	// lingerTime is how long a client may keep a connection that the host has closed. Pools keep them for good.
	lingerTime = 30 * time.Second
	// noticeTimeout bounds the wait to tell a client that does not read why its connection ends.
	noticeTimeout = 500 * time.Millisecond
	// maxNames bounds Relay.names.
	maxNames = 1024
)

// connection is one tunnel that is being served.
type connection struct {
	*Relay
	client *wire.Tunnel
	in     *bufio.Reader
	// When ctx ends, the client is reset and all that was dialled for it is closed.
	ctx     context.Context // It is the connection's own lifetime.
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	// route is the way to the host, once there is one. Only the connection's own goroutine uses the field.
	route *route
	// hostEnded is set when the client has been told that no more will come.
	hostEnded atomic.Bool
}

func (r *Relay) serveTunnel(ctx context.Context, tunnel *wire.Tunnel) {
	c := &connection{Relay: r, client: tunnel, in: bufio.NewReader(tunnel)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.workers.Go(c.resetAtEnd)
	to, err := tunnel.Destination()
	if err == nil {
		_ = tunnel.SetReadDeadline(time.Now().Add(firstBytesTimeout))
		err = c.serve(to)
	}
	if err == nil && c.ctx.Err() == nil {
		tunnel.Close()
	}
	c.cancel(err)
	c.dropRoute()
	c.workers.Wait()
	<-tunnel.Gone()
}

func (c *connection) resetAtEnd() {
	select {
	case <-c.client.Gone():
		c.cancel(nil)
	case <-c.ctx.Done():
	}
	if cause := context.Cause(c.ctx); isRefusal(cause) {
		_ = c.client.SetWriteDeadline(time.Now().Add(noticeTimeout))
		c.notify(cause.Error())
	}
	c.client.Reset()
}

func (c *connection) notify(line string) { _ = c.client.Notify(line) } // A client that has left needs none.

// serve returns an error if the client is to be reset. The command is told of one that is a refusal.
func (c *connection) serve(to wire.Destination) error {
	if to.Proxy {
		return c.serveProxy()
	}
	t, err := rules.NewTarget(to.Name, to.Port)
	if to.Port == 0 {
		var answer wire.Lookup
		if err == nil && t.Name != "" {
			answer = c.lookUp(t, to)
		}
		return json.NewEncoder(c.client).Encode(answer)
	}
	if err == nil {
		err = c.prepare(t)
	}
	if err != nil {
		if !isRefusal(err) {
			c.notify(err.Error()) // The client took the host for reached, and will see only a reset.
		}
		return err
	}
	return c.carry(t)
}

// lookUp asks nobody: only a connection makes the server resolve a name.
func (c *connection) lookUp(t rules.Target, to wire.Destination) (answer wire.Lookup) {
	if _, err := c.allow(t); err != nil {
		c.notify(err.Error())
		return answer
	}
	s, err := c.settings()
	if err != nil {
		return answer
	}
	answer.Ports, answer.AnyPort = s.Egress.Policy().Ports(t.Name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.names) == maxNames {
		clear(c.names)
	}
	c.names[to.Address] = t.Name
	return answer
}

// named returns the target with the name that its address stands for in the sandbox, if it does.
func (r *Relay) named(t rules.Target) rules.Target {
	r.mu.Lock()
	defer r.mu.Unlock()
	if name, found := r.names[t.Addr]; found && t.Addr.IsLoopback() {
		return rules.Target{Name: name, Port: t.Port}
	}
	return t
}

// prepare dials a target, unless what the client sends first may have the connection handed over.
func (c *connection) prepare(t rules.Target) error {
	if c.intercepts(t, true) {
		_, err := c.allow(t)
		return err
	}
	return c.openRoute(t, rawBytes)
}

// carry serves a client that takes itself for connected to the target.
func (c *connection) carry(t rules.Target) error {
	if c.route != nil && !t.IsWeb() {
		return c.splice(c.in)
	}
	first, err := c.in.Peek(1)
	if err != nil {
		return ignoreEOF(err)
	}
	var from io.Reader = c.in
	switch {
	case first[0] == tlsHandshake:
		name, hello, err := readServerName(c.in)
		if err != nil {
			return c.refusals.add(&RefusalError{Target: t, Reason: "its TLS hello cannot be read"})
		}
		if !namesTarget(name, t) {
			return c.refusals.add(mismatch(t, "TLS server name (SNI)", name))
		}
		if from = io.MultiReader(bytes.NewReader(hello), c.in); c.intercepts(t, true) {
			c.dropRoute()
			_ = c.client.SetReadDeadline(time.Time{})
			c.handOver(replayed{c.client, from}, t, true)
			return nil
		}
	case t.IsWeb() || c.intercepts(t, false):
		return c.serveHTTP(t)
	}
	if c.route == nil {
		if err := c.openRoute(t, rawBytes); err != nil {
			return err
		}
	}
	return c.splice(from)
}

// replayed is a connection whose first bytes have been read once already.
type replayed struct {
	net.Conn
	from io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.from.Read(p) }

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
