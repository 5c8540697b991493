//go:build e2e

// Package ports_test reaches servers that Debian ships, in real sandboxes: by the CLI, the API, the
// Python example and Chromium.
package ports_test

import (
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

const key = "a-key-for-the-tests"

// install is a container whose API is published on loopback, and whose sandboxes have no network.
type install struct {
	*harness.Container
	api, keyless apitest.Client
}

func start(t *testing.T, prefix, port, service, config string) install {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		Docker: true, NoSandboxImage: true, Network: true, Config: config, Flags: []string{"-p", "127.0.0.1::" + port},
		Env: []string{
			prefix + "ENABLED=true", prefix + "HOST=0.0.0.0", prefix + "KEY=" + key,
			"TERMINAL_DOCKER_IMAGE=" + harness.StandIn(t, "tools"), "TERMINAL_DOCKER_NETWORK=false",
			// Older engines give a container no ::1 by themselves.
			`TERMINAL_DOCKER_EXTRA_ARGS=["--sysctl", "net.ipv6.conf.all.disable_ipv6=0"]`,
		},
	})
	c.WaitState(t, service, "running")
	keyless := apitest.New(t, "tcp", harness.Docker(t, "port", c.Name, port).OK())
	return install{c, keyless.With("Authorization", "Bearer "+key), keyless}
}

// serve starts a job, and waits until it listens.
func (in install) serve(t *testing.T, task, line string, port int) (listening sandbox.Port) {
	t.Helper()
	in.Hermes(t, "sandbox", "exec", "--task", task, "--background", "--", line).OK()
	harness.Eventually(t, fmt.Sprint("port ", port, " listens"), func() bool {
		ports := harness.JSON[[]sandbox.Port](in.Hermes(t, "sandbox", "ports", "--task", task, "--json"))
		at := slices.IndexFunc(ports, func(p sandbox.Port) bool { return p.Port == port })
		if at >= 0 {
			listening = ports[at]
		}
		return at >= 0
	})
	return listening
}

// visit asks for a link's first page, at the published port.
func (in install) visit(t *testing.T, link string) apitest.Answer {
	t.Helper()
	address, err := url.Parse(link)
	check.Must(t, err)
	return apitest.Receive(in.keyless.Raw(t, "GET / HTTP/1.1\r\nHost: "+address.Host+"\r\n\r\n"))
}

func (in install) restart(t *testing.T, service string) {
	t.Helper()
	old := in.Service(t, service).PID
	in.Hermes(t, "service", "signal", service, "KILL").OK()
	in.WaitService(t, service, func(s control.Service) bool { return s.State == "running" && s.PID != old })
	harness.Eventually(t, "the API answers", func() bool { return in.api.Do(t.Context(), "GET /health", "").Status == 200 })
}

func TestPortsWithTheBuiltInGateway(t *testing.T) {
	in := start(t, "API_SERVER_", "8642", "gateway-default", "")
	in.Hermes(t, "sandbox", "ports").Exits(0).Says("Nothing listens")

	t.Run("the CLI and the API reach each loopback address", func(t *testing.T) {
		in.Hermes(t, "sandbox", "exec", "--", "echo served >index.html").OK()
		for i, address := range []string{"127.0.0.1", "::1", "::", "127.0.0.2"} {
			port := 8000 + i
			got := in.serve(t, "default", fmt.Sprintf("exec python3 -m http.server --bind %s %d", address, port), port)
			check.Equal(t, fmt.Sprint(got.Addresses, got.Process), fmt.Sprint([]string{address}, "python3"))
			check.Equal(t, in.api.Do(t.Context(), fmt.Sprintf("GET /v1/ports/%d/", port), "").Is(t, 200), "served\n")
			in.ExecInput(t, strings.NewReader("GET / HTTP/1.0\r\n\r\n"), "hermes", "sandbox", "connect", fmt.Sprint(port)).Exits(0).Says("200 OK", "served")
		}
	})

	t.Run("a link is listed, revoked and recorded without its token", func(t *testing.T) {
		link := harness.JSON[sandbox.Link](in.Hermes(t, "sandbox", "expose", "8001", "--for", "10m", "--json"))
		check.Equal(t, link.URL+" "+link.ExpiresAt.Sub(link.CreatedAt).String(), "http://"+link.Token+".localhost:8642/ 10m0s")
		check.Equal(t, in.visit(t, link.URL).Is(t, 200), "served\n")
		in.Hermes(t, "sandbox", "ports").Says("8001", "::1", link.URL)
		in.Hermes(t, "sandbox", "links").Says(link.URL)
		in.Hermes(t, "sandbox", "unexpose", "8001").Exits(0).Says("Revoked")
		in.visit(t, link.URL).Is(t, 404)
		in.Hermes(t, "sandbox", "links", "--json").Prints("[]")

		record := in.Hermes(t, "audit", "--kind", "port", "--json").OK()
		check.Contains(t, record, `"expose"`, `"unexpose"`, `"connect"`)
		check.Equal(t, strings.Count(record, `"connect"`), 4) // The requests over HTTP add none.
		in.Sh(t, "grep -r "+link.Token+" /opt/data").Exits(1)
	})

	t.Run("mistakes are named", func(t *testing.T) {
		in.Hermes(t, "sandbox", "connect", "9").Exits(125).Says("nothing listens on port 9")
		in.Hermes(t, "sandbox", "expose", "9").Exits(1).Says("nothing listens on port 9")
		in.Hermes(t, "sandbox", "expose", "http").Exits(2).Says("not a port")
		in.Hermes(t, "sandbox", "expose", "8000", "--for", "0").Exits(2).Says("every link expires")
		in.Hermes(t, "sandbox", "unexpose", "8000").Exits(1).Says("no link to port 8000")
		in.Hermes(t, "sandbox", "unexpose").Exits(2).Says("--all")
	})

	t.Run("the Python example", func(t *testing.T) {
		demo := filepath.Join(harness.Root(), "examples", "python-client", "demo.py")
		harness.Command(t, nil, "env", "API_SERVER_KEY="+key, "python3", "-B", demo, "http://"+in.api.Address).Exits(0).Says(
			"found: site/index.html 1\nstdout: 4\nexit: 0\nports: 8000\npage: <h1>Hello</h1>\nlink: http://",
			"job: killed\nthen: port_closed\nfiles: site site/index.html site/name.txt Zoë\nlisted: True")
		harness.Command(t, nil, "env", "API_SERVER_KEY=a-wrong-key", "python3", "-B", demo, "http://"+in.api.Address).Exits(1).Says("unauthorized")
	})

	t.Run("a browser follows live reload", func(t *testing.T) {
		_, published, err := net.SplitHostPort(in.api.Address)
		check.Must(t, err)
		in.Hermes(t, "config", "set", "terminal.preview_domain", "localhost:"+published).OK()
		liveReload(t, in)
	})
}

func TestPortsBesideAnAgent(t *testing.T) {
	in := start(t, "SANDBOX_API_", "8641", "sandbox:default", "gateway: {command: [sleep, infinity]}")
	in.serve(t, "web", "echo served >index.html; exec python3 -m http.server --bind 127.0.0.1 8000", 8000)
	check.Equal(t, in.api.Do(t.Context(), "GET /v1/ports/8000/?task=web", "").Is(t, 200), "served\n")
	link := in.Hermes(t, "sandbox", "expose", "--task", "web", "8000").OK()
	check.Contains(t, link, ".localhost:8641/")
	in.restart(t, "sandbox:default")
	check.Equal(t, in.visit(t, link).Is(t, 200), "served\n")

	// A visitor cannot start a sandbox.
	id := in.Sandboxes(t)[0].ID
	harness.Docker(t, "kill", id).OK()
	check.Contains(t, in.visit(t, link).Is(t, 502), "Nothing is listening")
	check.Equal(t, in.Sandboxes(t)[0].State, "exited")
	in.Hermes(t, "sandbox", "unexpose", link).OK()
	in.visit(t, link).Is(t, 404)
}
