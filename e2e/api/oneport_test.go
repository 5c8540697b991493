//go:build e2e

package api_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/interop/mcptest"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote/frame"
	"hermes-supervisor/internal/testutil/check"
)

// underPrefix puts a profile's prefix before the path of each request.
type underPrefix struct {
	prefix string
	next   http.RoundTripper
}

func (u underPrefix) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = u.prefix+r.URL.Path, u.prefix+r.URL.EscapedPath()
	return u.next.RoundTrip(r)
}

func TestOnePort(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Docker: true, Network: true, Flags: harness.Isolated(), Env: []string{"HERMES_API_ADDR=:8640"}})
	c.WaitState(t, "hermes-api", "running")
	port := apitest.New(t, "tcp", c.IP(t)+":8640")
	as := func(profile, key string) apitest.Client {
		client := port.With("Authorization", "Bearer "+key)
		client.HTTP = &http.Client{
			Transport:     underPrefix{"/p/" + profile, port.HTTP.Transport},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		return client
	}
	newKey := func(profile string) string { return c.Hermes(t, "-p", profile, "api-key", "create", "--quiet").OK() }
	c.Hermes(t, "profile", "create", "coder").OK()
	key, ctx := newKey("coder"), t.Context()
	coder := as("coder", key)
	coder.Do(ctx, "GET /v1/jobs", "").Refuses(t, 503, sandbox.CodeClosed, "gateway start")
	c.Hermes(t, "-p", "coder", "gateway", "start").OK()
	check.Equal(t, coder.Sh(t, "echo hi"), "hi")

	t.Run("a key opens one profile's network routes", func(t *testing.T) {
		check.Equal(t, apitest.Get[httpapi.Health](t, as("coder", ""), "/health").Profile, "coder")
		for _, other := range []apitest.Client{as("default", key), as("default", ""), as("coder", ""), as("coder", newKey("default"))} {
			other.Do(ctx, "GET /v1/jobs", "").Refuses(t, 401, httpapi.CodeUnauthorized, "api-key create")
		}
		as("nobody", key).Do(ctx, "GET /v1/jobs", "").Refuses(t, 404, sandbox.CodeNotFound)
		port.Do(ctx, "GET /v1/jobs", "").Refuses(t, 404, httpapi.CodeNoRoute, "/p/NAME/")
		for _, path := range []string{frame.Path, "/v1/%61ttach"} {
			coder.With("Upgrade", frame.Protocol).With("Connection", "Upgrade, Hermes-Prefix").Do(ctx, "POST "+path, "").Refuses(t, 404, httpapi.CodeNoRoute, "unix socket only")
		}
		check.Equal(t, coder.Do(ctx, "GET /v1/ports/3000", "").Header.Get("Location"), "/p/coder/v1/ports/3000/")
	})

	t.Run("streams, files, WebSockets and MCP pass", func(t *testing.T) {
		var last apitest.Event
		for last = range coder.Stream(t, httpapi.ExecRequest{Command: "echo early; until [ -e /tmp/go ]; do sleep 0.1; done"}) {
			if last.Name == "stdout" {
				coder.Do(ctx, "PUT /v1/files?path=/tmp/go", strings.Repeat("x", 5<<20))
			}
		}
		check.Equal(t, last.Name, "exit")
		check.Equal(t, len(coder.Do(ctx, "GET /v1/files?path=/tmp/go", "").Is(t, 200)), 5<<20)

		ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
		defer cancel()
		id := coder.Exec(t, httpapi.ExecRequest{Command: "cat", StdinOpen: true}).Job.ID
		conn, _, err := websocket.Dial(ctx, "ws://gateway/v1/jobs/"+id+"/attach", &websocket.DialOptions{HTTPClient: coder.HTTP, HTTPHeader: coder.Header})
		check.Must(t, err)
		defer func() { _ = conn.CloseNow() }()
		check.Must(t, conn.Write(ctx, websocket.MessageBinary, []byte("typed")))
		for _, want := range []string{"attached", "typed"} {
			_, message, err := conn.Read(ctx)
			check.Must(t, err)
			check.Contains(t, string(message), want)
		}
		mcptest.OverHTTP(t, coder, "/mcp", "2025-06-18").OK(t, "terminal", `{"command": "echo $((6*7))"}`, "42")
	})

	t.Run("a program on a port learns its prefix, and not the key", func(t *testing.T) {
		const echo = `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 3000, Listen => 5);
			while ($c = $s->accept) { $/ = "\r\n\r\n"; $head = <$c>; print $c "HTTP/1.0 302 Found\r\nLocation: /next\r\n\r\n$head"; close $c }'`
		coder.Exec(t, httpapi.ExecRequest{Command: echo, Background: true})
		var answer apitest.Answer
		harness.Eventually(t, "the program answers", func() bool {
			answer = coder.Do(ctx, "GET /v1/ports/3000/a%2Fb?x=1;2", "")
			return answer.Status != http.StatusBadGateway
		})
		check.Contains(t, answer.Is(t, 302), "GET /a%2Fb?x=1;2 ", "X-Forwarded-Prefix: /p/coder/v1/ports/3000\r")
		check.Equal(t, answer.Header.Get("Location"), "/p/coder/v1/ports/3000/next")
		check.Equal(t, strings.Contains(answer.Body, key), false)
	})

	t.Run("defaults are live, and are root's under isolation", func(t *testing.T) {
		c.WriteConfig(t, "terminal:\n  docker_env: {Team: blue}\n  docker_extra_args: [--hostname, given]\n")
		harness.Eventually(t, "the defaults hold", func() bool { return coder.Sh(t, "echo $Team $(cat /etc/hostname)") == "blue given" })
		c.Hermes(t, "-p", "coder", "config", "get", "terminal.docker_env").Says("50-test.yaml:2")
		c.Hermes(t, "-p", "coder", "sandbox", "status").Says("terminal.docker_extra_args (default at", "50-test.yaml:3")
		c.Hermes(t, "-p", "coder", "config", "set", "terminal.docker_extra_args", "[--hostname, own]").Exits(1).Says("isolation.flags")
		c.WriteConfig(t, "terminal:\n  docker_network:\n")
		harness.Eventually(t, "the mistake shows", func() bool { return strings.Contains(c.Hermes(t, "status").String(), "50-test.yaml:2") })
		check.Equal(t, coder.Sh(t, "cat /etc/hostname"), "given")
	})

	t.Run("a paused profile says so", func(t *testing.T) {
		c.Hermes(t, "profile", "pause", "coder").OK()
		coder.Post(ctx, httpapi.ExecRequest{Command: "true"}).Refuses(t, 409, sandbox.CodePaused, "resume")
		c.Hermes(t, "profile", "resume", "coder").OK()
		check.Equal(t, coder.Sh(t, "echo back"), "back")
	})

	t.Run("a key stays with its profile until it is replaced", func(t *testing.T) {
		c.Hermes(t, "profile", "create", "clone", "--clone-from", "coder").OK()
		c.Sh(t, "hermes profile export coder --with-secrets -o - | hermes profile import - --name copy").OK()
		for _, name := range []string{"clone", "copy"} {
			as(name, key).Do(ctx, "GET /v1/jobs", "").Is(t, 401)
		}
		c.Hermes(t, "-p", "coder", "api-key", "create", "--url", "agents").Exits(2)
		coder.Do(ctx, "GET /v1/jobs", "").Is(t, 200)
		next := as("coder", newKey("coder"))
		coder.Do(ctx, "GET /v1/jobs", "").Is(t, 401)
		next.Do(ctx, "GET /v1/jobs", "").Is(t, 200)
		c.Hermes(t, "-p", "coder", "api-key", "revoke").OK()
		next.Do(ctx, "GET /v1/jobs", "").Is(t, 401)
	})
}
