package httpapi

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

const (
	maxProxiedHeader = 256 << 10
	// abortTime is how long a request that was ended from outside may still write, so that it can say why.
	abortTime = 500 * time.Millisecond
)

// proxy is one request to a port of a sandbox. It has a connection of its own, which ends with it.
type proxy struct {
	to      sandbox.Endpoint
	rewrite func(*httputil.ProxyRequest)
	// respond adjusts the headers of the port's answer.
	respond func(http.Header)
	// fail answers in place of the port.
	fail func(http.ResponseWriter, error)
}

// forward serves a request through p, until its context ends or the server stops.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, p proxy) {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	go func() {
		select {
		case <-s.opts.Stopping:
			cancel(sandbox.Errorf(sandbox.CodeClosed, "the gateway is stopping; try again when it is back"))
		case <-ctx.Done():
		}
	}()
	client := http.NewResponseController(w)
	// A context does not end a read or a write that waits for the client.
	defer context.AfterFunc(ctx, func() {
		_ = client.SetReadDeadline(time.Now())
		_ = client.SetWriteDeadline(time.Now().Add(abortTime))
	})()
	// A program may answer while the body still arrives. The server then leaves the rest of the body to
	// the handler, and must find it closed before it reads the connection's next request.
	_ = client.EnableFullDuplex()
	defer r.Body.Close()
	r = r.WithContext(ctx)
	body := &requestBody{ReadCloser: r.Body}
	body.ended.Store(r.ContentLength == 0)
	r.Body = body

	p.to.Proxied = true
	conn := dialPort(ctx, s.opts.Service, p.to)
	defer conn.Close()
	(&httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxProxiedHeader,
		},
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Scheme, request.Out.URL.Host = "http", localHost(p.to.Port)
			request.Out.URL.RawQuery = request.In.URL.RawQuery // Whatever its form, it is the program's to read.
			p.rewrite(request)
		},
		ModifyResponse: func(answer *http.Response) error {
			p.respond(answer.Header)
			body.closeIfUnread(answer.Header)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			body.closeIfUnread(w.Header())
			p.fail(w, conn.explain(ctx, err))
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}

// requestBody knows whether it has been read to its end.
type requestBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.ended.Store(errors.Is(err, io.EOF))
	return n, err
}

// closeIfUnread tells the client not to use its connection again, since the server drops one that has much left unread.
func (b *requestBody) closeIfUnread(answer http.Header) {
	if !b.ended.Load() && answer.Get("Upgrade") == "" {
		answer.Set("Connection", "close")
	}
}

func localHost(port int) string { return "localhost:" + strconv.Itoa(port) }

// portConn is a connection to a port of a sandbox. It learns only by reading whether it could be made.
type portConn struct {
	net.Conn
	port    int
	failure atomic.Pointer[error]
}

func dialPort(ctx context.Context, service sandbox.Service, to sandbox.Endpoint) *portConn {
	near, far := net.Pipe()
	conn := &portConn{Conn: near, port: to.Port}
	go func() {
		defer far.Close()
		if err := service.ConnectPort(ctx, to, far, far); err != nil {
			conn.failure.Store(&err)
		}
	}()
	return conn
}

// Read tells a failure from the end, so that an answer which broke off cannot look whole.
func (c *portConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if failure := c.failure.Load(); err != nil && failure != nil {
		err = *failure
	}
	return n, err
}

// explain returns why a request got no answer.
func (c *portConn) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure := c.failure.Load(); failure != nil && !errors.Is(*failure, io.ErrClosedPipe) {
		return *failure
	}
	return sandbox.Errorf(sandbox.CodePortFailed, "the program on port %d gave no answer in plain HTTP (%s); for another protocol use `hermes sandbox connect`",
		c.port, truncate.OneLine(truncate.First(err.Error(), 200)))
}

// localRedirect returns where an answer redirects to, without scheme and host, if that is an absolute path on the same port.
func localRedirect(header http.Header, port int) (*url.URL, bool) {
	to, err := url.Parse(header.Get("Location"))
	if err != nil {
		return nil, false
	}
	if to.Host == "" {
		return to, to.Scheme == "" && len(to.Path) > 0 && to.Path[0] == '/'
	}
	address := net.ParseIP(to.Hostname())
	if to.Port() != strconv.Itoa(port) || to.Hostname() != "localhost" && !address.IsLoopback() && !address.IsUnspecified() {
		return nil, false
	}
	if to.Scheme, to.Host, to.User = "", "", nil; to.Path == "" {
		to.Path = "/"
	}
	return to, true
}
