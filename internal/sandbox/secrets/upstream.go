package secrets

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

// firstLife is how long the connection that negotiate made is fit for the first request. A host
// closes one that stays silent, and net/http does not try a new connection's request again.
const firstLife = 3 * time.Second

// upstream is the side of a connection that faces the real host. Its connections serve no other
// client, and end with this one.
type upstream struct {
	connection
	ctx       context.Context // It is the client's lifetime.
	transport *http.Transport

	mu        sync.Mutex
	protocols []string
	// first, or the failure to make it, is from firstAt.
	first    net.Conn
	firstErr error
	firstAt  time.Time
}

func newUpstream(ctx context.Context, c connection) *upstream {
	u := &upstream{connection: c, ctx: ctx}
	u.transport = &http.Transport{
		DialContext:    func(context.Context, string, string) (net.Conn, error) { return u.dial(ctx) },
		DialTLSContext: func(context.Context, string, string) (net.Conn, error) { return u.nextTLS() },
		// A second connection takes over from one that the host is closing.
		MaxConnsPerHost: 2, ForceAttemptHTTP2: true, HTTP2: http2Limits(),
		DisableCompression: true, ExpectContinueTimeout: time.Second, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	return u
}

// negotiate asks the host which of the client's protocols it speaks, so that both sides speak the
// same. A failure is kept for the first request, whose answer can explain it.
func (u *upstream) negotiate(ctx context.Context, offered []string) []string {
	conn, err := u.dialTLS(ctx, offered)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.protocols, u.firstErr, u.firstAt = offered, err, time.Now()
	if err == nil {
		u.first, u.protocols = conn, nil
		if chosen := conn.ConnectionState().NegotiatedProtocol; chosen != "" {
			u.protocols = []string{chosen}
		}
	}
	return u.protocols
}

func (u *upstream) nextTLS() (net.Conn, error) {
	u.mu.Lock()
	first, err, protocols, fresh := u.first, u.firstErr, u.protocols, time.Since(u.firstAt) < firstLife
	u.first, u.firstErr = nil, nil
	u.mu.Unlock()
	if fresh && (first != nil || err != nil) {
		return first, err
	}
	if first != nil {
		first.Close()
	}
	conn, err := u.dialTLS(u.ctx, protocols)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// unreachedError is a failure before any request was sent. It can be shown, since it quotes no answer.
type unreachedError struct{ error }

func (e unreachedError) Unwrap() error { return e.error }

func (u *upstream) dial(ctx context.Context) (net.Conn, error) {
	conn, err := u.Dial(ctx)
	if err != nil {
		return nil, unreachedError{err}
	}
	stop := context.AfterFunc(u.ctx, func() { conn.Close() })
	return watchedConn{conn, func() { stop() }}, nil
}

func (u *upstream) dialTLS(ctx context.Context, protocols []string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := u.dial(ctx)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, &tls.Config{ServerName: u.Host, RootCAs: u.Roots, NextProtos: protocols})
	if err = conn.HandshakeContext(ctx); err == nil {
		return conn, nil
	}
	raw.Close()
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		err = fmt.Errorf("%w; nothing was sent. If the host has a private certificate authority, the operator can add that to terminal.egress_ca_files", err)
	}
	return nil, unreachedError{fmt.Errorf("TLS with %s failed: %w", u.Host, err)}
}
