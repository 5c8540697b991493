// Package oneport serves every profile's API on one port, at /p/NAME/. It checks the profile's key, and passes the
// request on to that profile's socket. It keeps no state, so new profiles and keys count at once.
package oneport

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
)

// AddressVariable holds the address on which the shipped configuration serves the port.
const AddressVariable = "HERMES_API_ADDR"

const (
	healthPath     = "/health"
	maxConnections = 4096
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	stallTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	// drainTime lets a gateway that stops with the container answer its last commands.
	drainTime = 25 * time.Second
)

// Prefix is the path under which a profile is served.
func Prefix(profile string) string { return "/p/" + profile }

// Server is the port's handler.
type Server struct {
	Volume profiles.Volume
	RunDir paths.RunDir
	// Await waits for a profile's sandbox server, and reports whether it has one.
	Await func(context.Context, profiles.Profile) (bool, error)
}

// Serve answers until ctx ends, and then lets the requests under way finish.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: httpapi.DropStalled(stallTimeout, s), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-failed:
		return fmt.Errorf("the API is no longer served: %w", err)
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	_ = server.Shutdown(drain) // What is left is closed.
	return nil
}

func (s Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == healthPath {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"status":"ok"}`+"\n")
		return
	}
	p, route, err := s.find(r.URL)
	if err != nil {
		httpapi.WriteError(w, err)
		return
	}
	trusted := hasKey(p, r.Header.Get("Authorization"))
	if !trusted && route.Path != healthPath {
		w.Header().Set("WWW-Authenticate", `Bearer realm="hermes"`)
		httpapi.WriteError(w, sandbox.Errorf(httpapi.CodeUnauthorized,
			"this route needs the header \"Authorization: Bearer KEY\", with the key that `hermes -p %s api-key create` printed last", p.Name))
		return
	}
	httpapi.Relay(w, r, Prefix(p.Name), route, func(ctx context.Context) (net.Conn, error) { return s.dial(ctx, p, trusted) })
}

// find splits a URL into its profile and the route within it, whose escapes stay as they were sent.
func (s Server) find(u *url.URL) (p profiles.Profile, route *url.URL, err error) {
	rest, found := strings.CutPrefix(u.EscapedPath(), Prefix(""))
	name, rest, _ := strings.Cut(rest, "/")
	if !found || name == "" {
		return p, nil, sandbox.Errorf(httpapi.CodeNoRoute, "there is no route %.200q; a profile's routes are under /p/NAME/, as in /p/default/v1/exec", u.Path)
	}
	if p, err = s.Volume.Get(name); err != nil { // That error names other profiles, and the caller has shown no key.
		return p, nil, sandbox.Errorf(sandbox.CodeNotFound, "there is no profile %.80q; see `hermes profile list`", name)
	}
	route = &url.URL{RawPath: "/" + rest, RawQuery: u.RawQuery}
	route.Path, err = url.PathUnescape(route.RawPath)
	return p, route, err
}

// dial starts a server only for a caller with the key.
func (s Server) dial(ctx context.Context, p profiles.Profile, trusted bool) (net.Conn, error) {
	connect := func() (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.RunDir.GatewaySocket(p.Name))
	}
	conn, err := connect()
	if err != nil && trusted {
		if up, failure := s.Await(ctx, p); up {
			conn, err = connect()
		} else if s.Volume.Paused(p.Name) {
			return nil, sandbox.ErrPaused(p.Name)
		} else if failure != nil {
			return nil, sandbox.Errorf(sandbox.CodeClosed, "%v", failure)
		}
	}
	if err != nil && trusted && s.Volume.Paused(p.Name) {
		return nil, sandbox.ErrPaused(p.Name)
	}
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeClosed, "the gateway of %s is not running; start it with `hermes -p %[1]s gateway start`", p.Name)
	}
	return conn, nil
}
