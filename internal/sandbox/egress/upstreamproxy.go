package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"

	"hermes-supervisor/internal/sandbox/egress/rules"
)

// chooseProxy returns the server's proxy for a target, if it has one. Plain HTTP is forwarded by
// HTTP_PROXY if that is set, since many proxies refuse CONNECT to port 80.
func (r *Relay) chooseProxy(t rules.Target, plainHTTP bool) (proxy *url.URL, forwards bool, err error) {
	if plainHTTP {
		if proxy, err = r.proxyFor(&url.URL{Scheme: "http", Host: t.String()}); proxy != nil || err != nil {
			return proxy, true, err
		}
	}
	proxy, err = r.proxyFor(&url.URL{Scheme: "https", Host: t.String()})
	return proxy, false, err
}

// checkForProxy checks all the addresses of a name, since the proxy may take any. A name that only
// the proxy can resolve passes, unless a deny rule is for addresses.
func (r *Relay) checkForProxy(ctx context.Context, t rules.Target) ([]netip.Addr, error) {
	addresses := lookUpQuickly(ctx, r.config.Resolver, t)
	s, loadErr := r.settings()
	if _, refusal := judge(s, loadErr, t, addresses...); refusal != nil {
		return nil, refusal
	}
	if len(addresses) == 0 && s.Egress.Policy().DeniesAddresses() {
		return nil, &RefusalError{Target: t, Reason: "the server cannot look it up, and so cannot tell whether its address is one that terminal.egress_deny has"}
	}
	return addresses, nil
}

// dialProxy connects to the proxy and, unless that is to forward requests, through it to the target.
func (r *Relay) dialProxy(ctx context.Context, proxy *url.URL, t rules.Target, forwards bool) (conn net.Conn, err error) {
	dialer := &net.Dialer{Resolver: r.config.Resolver, Control: func(_, _ string, socket syscall.RawConn) error { return limitUnsent(socket) }}
	switch proxy.Scheme {
	case "http":
		conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	case "https":
		conn, err = (&tls.Dialer{NetDialer: dialer}).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "443")))
	default:
		err = fmt.Errorf("%.20s:// is not supported; use an http:// or https:// proxy", proxy.Scheme)
	}
	if err != nil || forwards {
		return conn, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	if err = askToConnect(conn, proxy, t); !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func askToConnect(conn net.Conn, proxy *url.URL, t rules.Target) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", t, proxyLogin(proxy)); err != nil {
		return err
	}
	// A host that speaks first may have done so already, and its bytes must stay in the connection.
	answer, err := http.ReadResponse(bufio.NewReader(oneByte{io.LimitReader(conn, maxHead)}), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // Its body is the tunnel.
	if err == nil && answer.StatusCode/100 != 2 {
		err = fmt.Errorf("it answered %.100q", answer.Status)
	}
	return err
}

// proxyLogin returns the header line for a proxy's user, or nothing.
func proxyLogin(proxy *url.URL) string {
	if proxy.User == nil {
		return ""
	}
	password, _ := proxy.User.Password()
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)) + "\r\n"
}

// oneByte keeps a buffer from reading ahead.
type oneByte struct{ io.Reader }

func (r oneByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
