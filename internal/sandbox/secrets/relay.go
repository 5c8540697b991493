package secrets

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"hermes-supervisor/internal/sandbox/egress"
)

// relay passes on the requests of one connection.
type relay struct {
	connection
	upstream *upstream
	ctx      context.Context // It ends with the client's connection.
	cancel   context.CancelFunc
	notified sync.Once
}

func newRelay(ctx context.Context, c connection) *relay {
	r := &relay{connection: c}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.upstream = newUpstream(r.ctx, c)
	return r
}

func (r *relay) close() {
	r.cancel()
	r.upstream.transport.CloseIdleConnections()
}

func (r *relay) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	if err := r.checkTarget(in); err != nil {
		r.refuse(w, http.StatusForbidden, err)
		return
	}
	secrets, err := r.Secrets()
	if err != nil {
		r.refuse(w, http.StatusBadGateway, err)
		return
	}
	swap, filled := newSwap(secrets, r.TLS), in.Clone(in.Context())
	filled.Trailer = in.Trailer // The server fills this map when the body ends.
	if err := swap.insert(filled.Header, filled.URL); err != nil {
		r.refuse(w, http.StatusBadGateway, err)
		return
	}
	if swap.used && (strings.EqualFold(in.Method, http.MethodTrace) || strings.EqualFold(in.Method, "TRACK")) {
		r.refuse(w, http.StatusForbidden, errors.New("a TRACE request gets no secret, since its answer would repeat it"))
		return
	}
	if httpguts.HeaderValuesContainsToken(filled.Header["Upgrade"], "h2c") {
		filled.Header.Del("Upgrade") // The requests that followed could not be read.
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is.
	defer swap.maskHeader(w.Header())                    // By then it holds the trailers, which have yet to be sent.
	proxy := httputil.ReverseProxy{
		Rewrite: r.rewrite, Transport: r.upstream.transport, FlushInterval: -1, ErrorLog: silent(),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { r.explain(w, in, err) },
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusSwitchingProtocols { // This one is written past the ResponseWriter.
				swap.maskHeader(response.Header)
				response.Status, response.Trailer = "", nil
			}
			return nil
		},
	}
	proxy.ServeHTTP(maskingWriter{w, swap}, filled)
}

// checkTarget keeps a secret from another site that the same server hosts.
func (r *relay) checkTarget(in *http.Request) error {
	named := url.URL{Host: in.Host}
	switch port := named.Port(); {
	case in.Method == http.MethodConnect || in.URL.Opaque != "":
		return fmt.Errorf("%s has secrets, so a request to it must ask for a path, and not for a tunnel", r.Host)
	case in.Host == "" && !in.ProtoAtLeast(1, 1): // HTTP/1.0 needs none, and rewrite supplies it.
	case !r.isHost(named.Hostname()) || port != "" && port != strconv.Itoa(int(r.Port)):
		return fmt.Errorf("the connection is to %s, and the request's Host is %.100q; they must be the same", r.address(), in.Host)
	}
	return nil
}

func (r *relay) address() string { return net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))) }

// rewrite also puts back what ReverseProxy takes out for the sake of a server behind it.
func (r *relay) rewrite(request *httputil.ProxyRequest) {
	in, out := request.In, request.Out
	out.URL.Scheme, out.URL.Host, out.URL.User, out.URL.RawQuery = "http", r.address(), nil, in.URL.RawQuery
	if r.TLS {
		out.URL.Scheme = "https"
	}
	out.Trailer = in.Trailer
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, set := in.Header[name]; set {
			out.Header[name] = values
		}
	}
}

// explain answers a request that failed. An error from reading the host's answer may quote it in
// any form, so that one is not shown.
func (r *relay) explain(w http.ResponseWriter, in *http.Request, err error) {
	if in.Context().Err() != nil {
		panic(http.ErrAbortHandler) // The client has left, and must not be sent an empty success.
	}
	if refusal, refused := errors.AsType[*egress.RefusalError](err); refused { // Dial has given the notice.
		http.Error(w, "hermes: "+refusal.Error(), http.StatusForbidden)
		return
	}
	if _, unreached := errors.AsType[unreachedError](err); !unreached {
		err = fmt.Errorf("%s closed the connection, or did not answer in HTTP", r.Host)
	}
	r.refuse(w, http.StatusBadGateway, err)
}

// refuse also gives a notice, since many programs show nothing of an answer but its status.
func (r *relay) refuse(w http.ResponseWriter, status int, err error) {
	r.notified.Do(func() { r.Notify(err.Error()) })
	http.Error(w, "hermes: "+err.Error(), status)
}

// maskingWriter masks each block of headers as it is sent, those of a 1xx response too.
type maskingWriter struct {
	http.ResponseWriter
	swap *swap
}

func (w maskingWriter) WriteHeader(status int) {
	header := w.Header()
	w.swap.maskHeader(header)
	if _, set := header["Content-Type"]; !set {
		header["Content-Type"] = nil // net/http would guess one.
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets ReverseProxy flush, and take the connection over for a WebSocket.
func (w maskingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
