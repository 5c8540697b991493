//go:build e2e

// Package engine tests the sandbox's container on a real engine: settings, images and lifecycle.
package engine

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
	"hermes-supervisor/internal/sandbox"
)

const workspace = "sandboxes/docker/default/workspace/"

// install is a container whose default profile is under test.
type install struct{ *harness.Container }

// start runs an install with its gateway, and these lines under `terminal:`.
func start(t *testing.T, o harness.Options, terminal ...string) install {
	t.Helper()
	o.Docker = true
	in := install{harness.Create(t, o)}
	in.set(t, terminal...)
	in.Start(t)
	if o.Command == nil {
		in.WaitState(t, "gateway-default", "running")
	}
	return in
}

// withoutGateway makes each `hermes sandbox` do the work itself.
var withoutGateway = []string{"sleep", "infinity"}

func (in install) set(t *testing.T, terminal ...string) {
	t.Helper()
	in.Data.Write(t, "config.yaml", "terminal:\n  "+strings.Join(terminal, "\n  ")+"\n")
}

// run runs a shell line in the sandbox; flags are those of `sandbox exec`.
func (in install) run(t *testing.T, line string, flags ...string) harness.Result {
	t.Helper()
	return in.Hermes(t, append(append([]string{"sandbox", "exec"}, flags...), "--", line)...)
}

func (in install) status(t *testing.T, flags ...string) sandbox.Status {
	t.Helper()
	return harness.JSON[sandbox.Status](in.Hermes(t, append([]string{"sandbox", "status", "--json"}, flags...)...).Exits(0))
}

func (in install) notices(t *testing.T) string {
	t.Helper()
	return strings.Join(in.status(t).Notices, "\n")
}

func (in install) id(t *testing.T, flags ...string) string {
	t.Helper()
	return in.status(t, flags...).ContainerID
}

func inspect(t *testing.T, id string) container.InspectResponse {
	t.Helper()
	return harness.JSON[[]container.InspectResponse](harness.Docker(t, "container", "inspect", id).Exits(0))[0]
}

func exists(t *testing.T, id string) bool {
	t.Helper()
	return harness.Docker(t, "ps", "--all", "--quiet", "--filter", "id="+id).OK() != ""
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// proxy stands in front of the engine, for faults that the engine cannot be made to have.
type proxy struct {
	Socket string
	// Answer, when set, sees each request first, and reports whether it has answered it.
	Answer atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	// frozen is held while the proxy takes connections and passes nothing on.
	frozen sync.RWMutex
}

func startProxy(t *testing.T) *proxy {
	t.Helper()
	p := &proxy{Socket: filepath.Join(secondengine.ShortTempDir(t), "docker.sock")}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", harness.EngineSocket)
	}
	engine := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "docker"}) },
		Transport:     &http.Transport{DialContext: dial},
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		FlushInterval: -1,
	}
	listener, err := net.Listen("unix", p.Socket)
	harness.Must(t, err)
	harness.Must(t, os.Chmod(p.Socket, 0o660))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer := p.Answer.Load(); answer == nil || !(*answer)(w, r) {
			engine.ServeHTTP(w, r)
		}
	})}
	go func() { _ = server.Serve(freezingListener{listener, p}) }()
	t.Cleanup(func() { server.Close() })
	return p
}

func refuse(w http.ResponseWriter, code int, message string) bool {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write([]byte(`{"message":"` + message + `"}`))
	return true
}

type freezingListener struct {
	net.Listener
	proxy *proxy
}

func (l freezingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return freezingConn{conn, l.proxy}, err
}

type freezingConn struct {
	net.Conn
	proxy *proxy
}

func (c freezingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.proxy.frozen.RLock()
	defer c.proxy.frozen.RUnlock()
	return n, err
}
