package egress

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/text/truncate"
)

// serveHTTP checks each request of a connection, and passes the answers back unread. dialled is the
// zero Target for a client of the proxy, whose requests may each be for another host.
func (c *connection) serveHTTP(dialled rules.Target) error {
	for {
		r, err := readRequest(c.in)
		_ = c.client.SetReadDeadline(time.Time{})
		switch {
		case errors.Is(err, io.EOF):
			return c.finish(nil)
		case errors.Is(err, errMalformed):
			return c.answerFailure(c.refuseMalformed(dialled, err))
		case err != nil:
			return err
		case r.method == http.MethodConnect && dialled == rules.Target{}:
			return c.serveConnect(r)
		}
		if err := c.routeRequest(&r, dialled); err != nil {
			return c.answerFailure(err)
		}
		upgraded, err := c.forward(&r)
		if err != nil {
			return c.finish(err)
		}
		if upgraded {
			return c.spliceRoute(c.in)
		}
	}
}

func (c *connection) refuseMalformed(dialled rules.Target, err error) error {
	if dialled == (rules.Target{}) {
		return err
	}
	return c.refusals.add(&RefusalError{Target: dialled, Reason: "ports 80 and 443 carry only HTTP and TLS, and this is " + err.Error()})
}

// destination returns where a request goes, and leaves its uri as a path.
func (c *connection) destination(r *request, dialled rules.Target) (t rules.Target, kind traffic, err error) {
	scheme, authority, path := cutURL(r.uri)
	r.uri, kind = path, plainHTTP
	switch {
	case !strings.HasPrefix(path, "/") && path != "*" || r.method == http.MethodConnect:
		return t, kind, c.refuseMalformed(dialled, malformed("it asks for %.40q", path))
	case dialled != rules.Target{}:
		if scheme != "" && !namesTarget(authority, dialled) {
			return t, kind, c.refusals.add(mismatch(dialled, "URL's host", authority))
		}
		return dialled, kind, nil
	case scheme == "http":
		t, err = rules.ParseTarget(authority, rules.HTTP)
	case scheme == "https":
		t, err = rules.ParseTarget(authority, rules.HTTPS)
		kind = httpInTLS
	default:
		err = errors.New("this is the sandbox's proxy, which takes CONNECT, SOCKS5, and http:// and https:// URLs")
	}
	if err != nil {
		return t, kind, malformed("%v", err)
	}
	return c.named(t), kind, nil
}

// routeRequest checks a request, and sees to it that the connection's route leads to its host.
func (c *connection) routeRequest(r *request, dialled rules.Target) error {
	t, kind, err := c.destination(r, dialled)
	if err != nil {
		return err
	}
	if _, err := c.allow(t); err != nil {
		return err
	}
	if !r.hasHost {
		r.fields = append(r.fields, "Host: "+strings.TrimSuffix(t.String(), ":80"))
	} else if (t.IsWeb() || c.intercepts(t, true)) && !namesTarget(r.host, t) {
		return c.refusals.add(mismatch(t, "Host header", r.host))
	}
	// An upgrade needs a route of its own, so that the first bytes from the host are the answer to it.
	if old := c.route; old != nil && old.target == t && (old.traffic == httpInTLS) == (kind == httpInTLS) && (!r.upgrade || old.received == nil) {
		return nil
	}
	if c.dropRoute(); c.hostEnded.Load() {
		return io.ErrClosedPipe // The client will find the connection closed, and may send the request again.
	}
	return c.openRoute(t, kind)
}

// forward sends a request on, and reports whether the host has switched to another protocol.
func (c *connection) forward(r *request) (upgraded bool, err error) {
	uri, login := r.uri, ""
	if forwarder := c.route.forwarder; forwarder != nil {
		uri, login = "http://"+strings.TrimSuffix(c.route.target.String(), ":80")+strings.TrimPrefix(uri, "*"), proxyLogin(forwarder)
	}
	if !r.upgrade {
		c.receive()
	}
	if err = r.writeHead(c.route, uri, login); err == nil {
		err = r.copyBody(c.route, c.in)
	}
	if err != nil || !r.upgrade {
		return false, err
	}
	const switching = "HTTP/1.1 101"
	status := make([]byte, len(switching))
	if _, err = io.ReadFull(c.route.conn, status); err == nil {
		_, err = c.client.Write(status)
	}
	c.receive()
	return string(status) == switching, err
}

// answerFailure tells the client why its request went nowhere. The status line says so too, since most
// programs show nothing else of a proxy's answer.
func (c *connection) answerFailure(cause error) error {
	c.dropRoute()
	code, text := http.StatusBadGateway, truncate.OneLine(cause.Error())
	if isRefusal(cause) {
		code = http.StatusForbidden
		c.notify(text)
	} else if errors.Is(cause, errMalformed) {
		code = http.StatusBadRequest
	}
	_, err := fmt.Fprintf(c.client, "HTTP/1.1 %d %s: %s\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n"+
		"Content-Length: %d\r\nConnection: close\r\n\r\n%[3]s\n", code, http.StatusText(code), text, len(text)+1)
	if err == nil && c.client.CloseWrite() == nil {
		// A client that is still sending its body would otherwise be reset before it reads the answer.
		defer time.AfterFunc(lingerTime, func() { c.cancel(nil) }).Stop()
		_, _ = io.Copy(io.Discard, c.in)
	}
	return err
}
