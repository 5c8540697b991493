package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/wire"
)

const (
	dialTimeout = 30 * time.Second
	// stallTimeout is how long a host may take none of what is sent to it.
	stallTimeout = 5 * time.Minute
	// maxUpstreams leaves room for an interceptor, which may need several connections for one of the sandbox's.
	maxUpstreams = 2 * wire.MaxConnections
)

var errTooMany = fmt.Errorf("the sandbox has %d connections, which is the limit", maxUpstreams)

// upstream is a connection to a host. It counts what passes, for the audit record.
type upstream struct {
	net.Conn
	// forwarder, if set, is the server's HTTP_PROXY, to which the connection leads. It takes whole URLs.
	forwarder      *url.URL
	sent, received atomic.Int64

	once    sync.Once
	release func(cause error)
}

// allow judges a target before it is looked up, and records a refusal.
func (r *Relay) allow(t rules.Target) (rules.Decision, error) {
	s, err := r.settings()
	decision, refusal := judge(s, err, t)
	if refusal != nil {
		return decision, r.refusals.add(refusal)
	}
	return decision, nil
}

// dial connects to a target if the rules allow that. plainHTTP says that the caller can talk to a forwarder.
func (c *connection) dial(ctx context.Context, t rules.Target, plainHTTP bool) (*upstream, error) {
	decision, err := c.allow(t)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	record := connectRecord(c.config.Task, t, decision.Rule, true)
	record.Time = time.Now()
	up, g := &upstream{}, &grant{target: t, revoke: c.cancel}
	if err = errTooMany; c.upstreams.Add(1) <= maxUpstreams {
		err = c.connect(ctx, up, g, plainHTTP)
	}
	if err != nil {
		c.upstreams.Add(-1)
		return nil, c.recordFailure(record, t, err)
	}
	s, loadErr := c.settings()
	if decision, refusal := judge(s, loadErr, t, g.addresses...); refusal == nil {
		record.Rule = decision.Rule.String() // The address may have needed another rule than the name.
	}
	record = c.config.Audit.Begin(record)
	untrack := c.track(g)
	up.release = func(cause error) {
		untrack()
		c.upstreams.Add(-1)
		record.BytesSent, record.BytesReceived = new(up.sent.Load()), new(up.received.Load())
		record.DurationMS = new(time.Since(record.Time).Milliseconds())
		if refusal, refused := errors.AsType[*RefusalError](cause); refused {
			record.Error = "closed: " + refusal.Reason
		}
		c.config.Audit.Write(record)
	}
	return up, nil
}

func (r *Relay) recordFailure(record audit.Record, t rules.Target, err error) error {
	if refusal, refused := errors.AsType[*RefusalError](err); refused {
		return r.refusals.add(refusal)
	}
	// These leave out the addresses of the server and of its resolver.
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		err = fmt.Errorf("cannot look up %s: %s", lookup.Name, lookup.Err)
	} else if op, ok := err.(*net.OpError); ok { //nolint:errorlint // A wrapped one has words of ours around it.
		err = op.Err
	}
	record.Error = err.Error()
	r.config.Audit.Write(record)
	return fmt.Errorf("%s is allowed, but cannot be reached: %w", t, err)
}

// connect fills in the connection, and the addresses that it leads to.
func (r *Relay) connect(ctx context.Context, up *upstream, g *grant, plainHTTP bool) (err error) {
	proxy, forwards, err := r.chooseProxy(g.target, plainHTTP)
	if err != nil {
		return err
	}
	if proxy == nil {
		if up.Conn, err = r.dialDirect(ctx, g.target); err == nil {
			g.addresses = []netip.Addr{addressOf(up.RemoteAddr().String())}
		}
		return err
	}
	if g.addresses, err = r.checkForProxy(ctx, g.target); err != nil {
		return err
	}
	if forwards {
		up.forwarder = proxy
	}
	if up.Conn, err = r.dialProxy(ctx, proxy, g.target, forwards); err != nil {
		return fmt.Errorf("the server's proxy %s: %w", proxy.Host, err)
	}
	return nil
}

// dialDirect checks each address just before its socket connects, so no second lookup can lead elsewhere.
func (r *Relay) dialDirect(ctx context.Context, t rules.Target) (net.Conn, error) {
	s, loadErr := r.settings()
	var tried atomic.Bool
	dialer := net.Dialer{Resolver: r.config.Resolver, Control: func(_, address string, socket syscall.RawConn) error {
		if _, refusal := judge(s, loadErr, t, addressOf(address)); refusal != nil {
			return refusal
		}
		tried.Store(true)
		return limitUnsent(socket)
	}}
	conn, err := dialer.DialContext(ctx, "tcp", t.String())
	if isRefusal(err) && tried.Load() { // The error is the first address's.
		return nil, errors.New("none of its allowed addresses took the connection")
	}
	return conn, err
}

// limitUnsent keeps the kernel from taking megabytes for a host that does not read. Unlike a smaller
// buffer, it does not slow a distant host that does.
func limitUnsent(socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, wire.TunnelWindow) // The connection works without it.
	})
}

// addressOf returns the zero Addr, which no rule allows, for text that is no address and port.
func addressOf(text string) netip.Addr {
	parsed, _ := netip.ParseAddrPort(text)
	return parsed.Addr()
}

func (u *upstream) Read(p []byte) (int, error) {
	n, err := u.Conn.Read(p)
	u.received.Add(int64(n))
	return n, err
}

func (u *upstream) Write(p []byte) (int, error) {
	_ = u.SetWriteDeadline(time.Now().Add(stallTimeout))
	n, err := u.Conn.Write(p)
	u.sent.Add(int64(n))
	return n, err
}

func (u *upstream) CloseWrite() error { return closeWrite(u.Conn) }

func (u *upstream) Close() error {
	u.end(nil)
	return nil
}

func (u *upstream) end(cause error) {
	u.once.Do(func() {
		u.Conn.Close()
		u.release(cause)
	})
}

// closeWith closes the connection when ctx ends. It must be called before the connection is shared.
func (u *upstream) closeWith(ctx context.Context) {
	release, ready := u.release, make(chan struct{})
	defer close(ready)
	stop := context.AfterFunc(ctx, func() {
		<-ready
		u.end(context.Cause(ctx))
	})
	u.release = func(cause error) {
		stop()
		release(errors.Join(cause, context.Cause(ctx)))
	}
}

// closeWrite does nothing to a connection that cannot be half closed.
func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
