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
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/ops"
)

// prefixHeader marks a request that Relay brought from the network, and holds the path under which it asked.
const prefixHeader = "Hermes-Prefix"

// Relay passes a request that came over the network under prefix to a route of the server that dial connects to. That
// server gives it no more than a request on its own TCP listener. The caller has checked the key.
func Relay(w http.ResponseWriter, r *http.Request, prefix string, route *url.URL, dial func(context.Context) (net.Conn, error)) {
	// A program behind a port may answer while the body still arrives; see forward.
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer r.Body.Close()
	body := &requestBody{ReadCloser: r.Body}
	body.ended.Store(r.ContentLength == 0)
	r = r.WithContext(r.Context())
	r.Body = body
	(&httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return dial(r.Context()) },
			DisableKeepAlives: true, DisableCompression: true,
		},
		Rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			out.URL = &url.URL{Scheme: "http", Host: "gateway", Path: route.Path, RawPath: route.RawPath, RawQuery: route.RawQuery}
			out.Header.Del("Authorization")
			out.Header.Set(prefixHeader, prefix)
		},
		ModifyResponse: func(answer *http.Response) error {
			if to := answer.Header.Get("Location"); strings.HasPrefix(to, "/") && !strings.HasPrefix(to, "//") && !strings.HasPrefix(to, prefix+"/") {
				answer.Header.Set("Location", prefix+to)
			}
			body.closeIfUnread(answer.Header)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			body.closeIfUnread(w.Header())
			if _, coded := errors.AsType[*sandbox.Error](err); !coded {
				err = sandbox.Errorf(sandbox.CodeLost, "the gateway did not answer, and may have done a part of the request; see why with: hermesctl logs --all")
			}
			WriteError(w, err)
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}

func isRelayed(r *http.Request) bool { return r.Header.Get(prefixHeader) != "" }

// accessOf takes from a relayed request what the relay has as the socket's peer. The header never gives more.
func accessOf(r *http.Request) context.Context {
	if isRelayed(r) && ops.OwnProfile.Permit(r.Context()) == nil {
		return ops.WithAccess(r.Context(), ops.OwnProfile)
	}
	return r.Context()
}
