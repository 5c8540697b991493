package secrets

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	handshakeTimeout = 30 * time.Second
	// idleTimeout is longer than clients keep a connection, so that they are the ones to close it.
	idleTimeout    = 10 * time.Minute
	maxHeaderBytes = 256 << 10
	maxStreams     = 100
)

// http2Limits bounds what one side of a connection holds for a peer that does not read.
func http2Limits() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams: maxStreams, MaxReadFrameSize: 64 << 10,
		MaxReceiveBufferPerStream: 1 << 20, MaxReceiveBufferPerConnection: 3 << 20,
	}
}

// connection is one connection from a sandbox to a host that has secrets.
type connection struct {
	// Host is the name or the address that was dialled, in the form in which rules compare it.
	Host string
	Port uint16
	TLS  bool
	// Dial connects to that host. It is called again when the host has closed a connection.
	Dial func(context.Context) (net.Conn, error)
	// Secrets is asked for each request, so that a new value holds at once.
	Secrets func() ([]Secret, error)
	// Notify tells the command why something was not passed on.
	Notify func(line string)
	// Authority is what the sandbox trusts, and Roots verify the real host. Only TLS needs them.
	Authority *Authority
	Roots     *x509.CertPool
}

// serve passes the client's requests on, until it hangs up or ctx ends. The caller then closes client.
func (c connection) serve(ctx context.Context, client net.Conn) {
	r := newRelay(ctx, c)
	defer r.close()
	watched := watchedConn{client, r.cancel}
	if !c.TLS {
		r.serveHTTP(watched)
	} else if server, err := r.endTLS(watched); err == nil {
		r.serveHTTP(server)
	}
}

func (r *relay) endTLS(client net.Conn) (net.Conn, error) {
	server := tls.Server(client, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		certificate, err := r.Authority.issue(r.Host)
		if err != nil {
			return nil, err
		}
		offered := slices.DeleteFunc([]string{"h2", "http/1.1"}, func(name string) bool { return !slices.Contains(hello.SupportedProtos, name) })
		return &tls.Config{
			Certificates: []tls.Certificate{certificate}, NextProtos: r.upstream.negotiate(hello.Context(), offered), SessionTicketsDisabled: true,
		}, nil
	}})
	// The client's handshake waits for the host's, and has to outlast it to be told of a failure.
	limited, cancel := context.WithTimeout(r.ctx, 2*handshakeTimeout)
	defer cancel()
	return server, server.HandshakeContext(limited)
}

func (c connection) isHost(name string) bool {
	if address, err := netip.ParseAddr(name); err == nil {
		name = address.String()
	}
	return strings.EqualFold(strings.TrimSuffix(name, "."), c.Host)
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

func (r *relay) serveHTTP(client net.Conn) {
	server := &http.Server{
		Handler: r, BaseContext: func(net.Listener) context.Context { return r.ctx },
		ReadHeaderTimeout: idleTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, HTTP2: http2Limits(),
		DisableGeneralOptionsHandler: true, ErrorLog: silent(),
	}
	_ = server.Serve(&oneListener{conn: client, done: r.ctx.Done()}) // It ends when the connection has.
}

// silent is for net/http's own messages, which quote what either side sent.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

// oneListener accepts one connection, and fails when that is done.
type oneListener struct {
	conn net.Conn
	done <-chan struct{}
	once sync.Once
}

func (l *oneListener) Accept() (conn net.Conn, _ error) {
	if l.once.Do(func() { conn = l.conn }); conn != nil {
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneListener) Addr() net.Addr { return l.conn.LocalAddr() }
func (l *oneListener) Close() error   { return nil }
