package wire

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// Where sandboxd serves a sandbox that has no network device. The proxy's port is one that no
// usual server wants.
const (
	ResolverAddress = "127.0.0.53"
	ProxyAddress    = ResolverAddress + ":15380"
)

// ProxyEnv returns the variables that lead programs to the proxy. ALL_PROXY is not the SOCKS one,
// because some HTTP libraries refuse to start with that unless an extra package is installed.
func ProxyEnv() []string {
	const proxy, socks, own = "http://" + ProxyAddress, "socks5h://" + ProxyAddress, "localhost,.localhost,127.0.0.1,0.0.0.0,::1"
	return []string{
		"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "ALL_PROXY=" + proxy, "SOCKS_PROXY=" + socks, "NO_PROXY=" + own,
		"http_proxy=" + proxy, "https_proxy=" + proxy, "all_proxy=" + proxy, "socks_proxy=" + socks, "no_proxy=" + own,
	}
}

// OpNetwork has sandboxd stand in for the network until the client closes the channel. sandboxd opens
// one stream for it, and sends an Entry once it listens. That stream is the uplink: a yamux session of
// its own, in which each lookup and each connection is a Tunnel. So they have small windows, and
// together take no more of the outer session than one command does.
const OpNetwork Op = "network"

// How many connections and lookups a sandbox has at once.
const (
	MaxConnections = 256
	MaxLookups     = 16
)

const (
	// TunnelWindow is what a tunnel holds in memory when its reader has stalled. yamux has none smaller.
	TunnelWindow  = 256 << 10
	uplinkBacklog = 32
)

// Destination opens a tunnel. It comes from the sandbox, and is untrusted.
type Destination struct {
	// Proxy marks a connection to ProxyAddress, which says by itself where it is going.
	Proxy bool   `json:"proxy,omitempty"`
	Name  string `json:"name,omitempty"`
	// Port 0 is a lookup, whose answer is a Lookup as JSON.
	Port uint16 `json:"port,omitempty"`
	// Address is the one that stands for the name in the sandbox.
	Address netip.Addr `json:"address,omitzero"`
}

// Lookup says whether a name is allowed, and on which ports.
type Lookup struct {
	Ports   []uint16 `json:"ports,omitempty"`
	AnyPort bool     `json:"any_port,omitempty"`
}

// Allowed reports whether any port is.
func (l Lookup) Allowed() bool { return len(l.Ports) > 0 }

// Uplink carries a sandbox's tunnels.
type Uplink struct {
	session *yamux.Session
	// streams has a key for the stream of each tunnel that is not gone.
	streams sync.Map
}

// interruptStreams is for the session's end. From then until yamux has closed a stream, whatever waits on it
// spins. Hundreds of those would keep yamux from getting that far, and take all of the processor for minutes.
func (u *Uplink) interruptStreams() {
	for key := range u.streams.Range {
		if stream, ok := key.(*yamux.Stream); ok {
			_ = stream.SetDeadline(time.Now())
		}
	}
}

func (u *Uplink) newTunnel(stream *yamux.Stream, onNotice func(string)) *Tunnel {
	u.streams.Store(stream, nil)
	return &Tunnel{uplink: u, stream: stream, onNotice: onNotice, gone: make(chan struct{})}
}

func uplinkConfig() *yamux.Config {
	config := muxConfig()
	// With a timeout, a tunnel that one side has closed would lose what a slow reader has not taken yet.
	config.AcceptBacklog, config.MaxStreamWindowSize, config.StreamCloseTimeout = uplinkBacklog, TunnelWindow, 0
	return config
}

// OpenUplink starts sandboxd's side.
func OpenUplink(stream net.Conn) (u *Uplink, err error) {
	u = new(Uplink)
	conn := &interruptible{Conn: stream, onClose: u.interruptStreams}
	u.session, err = yamux.Server(transport{conn, &joiner{sink: conn}, conn}, uplinkConfig())
	return u, err
}

// AcceptUplink starts the client's side.
func AcceptUplink(stream net.Conn) (u *Uplink, err error) {
	u = new(Uplink)
	conn := &interruptible{Conn: stream, onClose: u.interruptStreams}
	checked := &guard{source: conn}
	checked.allowStreams.Store(true)
	u.session, err = yamux.Client(transport{checked, &joiner{sink: conn, promptACK: true}, conn}, uplinkConfig())
	return u, err
}

// Open opens a tunnel. onNotice is called by the tunnel's Read, before it returns the bytes that follow the notice.
func (u *Uplink) Open(to Destination, onNotice func(line string)) (*Tunnel, error) {
	stream, err := u.session.OpenStream()
	if err != nil {
		return nil, err
	}
	if err := Send(NewWriter(stream), KindOpening, to); err != nil {
		stream.Close()
		return nil, err
	}
	return u.newTunnel(stream, onNotice), nil
}

// Accept returns the next tunnel, whose Destination is to be read first.
func (u *Uplink) Accept() (*Tunnel, error) {
	stream, err := u.session.AcceptStream()
	if err != nil {
		return nil, err
	}
	return u.newTunnel(stream, nil), nil
}

// Done is closed when the uplink has ended.
func (u *Uplink) Done() <-chan struct{} { return u.session.CloseChan() }

// Close resets every tunnel.
func (u *Uplink) Close() error { return u.session.Close() }

// interruptible makes Close end a Read or a Write that is waiting. A yamux stream's own ends only one direction.
type interruptible struct {
	net.Conn
	onClose func()
	closed  atomic.Bool
}

func (c *interruptible) Read(p []byte) (int, error) {
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Read(p)
}

func (c *interruptible) Close() error {
	c.closed.Store(true)
	c.onClose()
	_ = c.SetDeadline(time.Now())
	return c.Conn.Close()
}
