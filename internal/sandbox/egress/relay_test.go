package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/testutil/check"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sandbox is the other end of a relay's uplink. No name resolves for its relay but localhost.
type sandbox struct {
	t        *testing.T
	home     string
	relay    *Relay
	uplink   *wire.Uplink
	terminal atomic.Pointer[string]
	lookups  atomic.Int64

	mu      sync.Mutex
	notices string
}

func newSandbox(t *testing.T, terminal string, config Config) *sandbox {
	s := &sandbox{t: t, home: t.TempDir()}
	s.terminal.Store(&terminal)
	config.Settings = func() (settings.Settings, error) {
		return settings.Parse(s.home, []byte("terminal: {"+*s.terminal.Load()+"}"), nil, func(string) (string, bool) { return "", false })
	}
	config.Resolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		s.lookups.Add(1)
		return nil, errors.New("no name server")
	}}
	if config.Proxy == nil {
		config.Proxy = &httpproxy.Config{}
	}
	ours, theirs := net.Pipe()
	s.relay = New(config)
	var serving sync.WaitGroup
	serving.Go(func() { s.relay.Serve(t.Context(), theirs) })
	var err error
	s.uplink, err = wire.OpenUplink(ours)
	check.Must(t, err)
	t.Cleanup(func() {
		s.uplink.Close()
		serving.Wait()
		check.Equal(t, s.relay.upstreams.Load(), 0)
	})
	return s
}

func (s *sandbox) open(to wire.Destination) *wire.Tunnel {
	tunnel, err := s.uplink.Open(to, func(line string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.notices += line + "\n"
	})
	check.Must(s.t, err)
	check.Must(s.t, tunnel.SetDeadline(time.Now().Add(check.Timeout)))
	s.t.Cleanup(tunnel.Reset)
	return tunnel
}

func (s *sandbox) Dial(_, _ string) (net.Conn, error) {
	return s.open(wire.Destination{Proxy: true}), nil
}

// exchange sends text, ends its direction, and returns all that comes back.
func (s *sandbox) exchange(to wire.Destination, text string) string {
	tunnel := s.open(to)
	_, _ = io.WriteString(tunnel, text) // It may have been refused already.
	_ = tunnel.CloseWrite()
	answer, _ := io.ReadAll(tunnel)
	return string(answer)
}

func (s *sandbox) told() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.notices
}

var viaProxy = wire.Destination{Proxy: true}

// serve listens on loopback, and returns the port.
func serve(t *testing.T, handle func(net.Conn)) uint16 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return addressPort(listener.Addr())
}

func addressPort(address net.Addr) uint16 { return netip.MustParseAddrPort(address.String()).Port() }

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// echoingProxy stands for every host, on every port. It greets with the request that it got, and then echoes.
func echoingProxy(t *testing.T) string {
	return fmt.Sprint("http://127.0.0.1:", serve(t, func(conn net.Conn) {
		in := bufio.NewReader(conn)
		if request, err := http.ReadRequest(in); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n[%s %s%s]", request.Method, request.RequestURI, request.Header.Get("Proxy-Authorization"))
			_, _ = io.Copy(conn, in)
		}
	}))
}

func TestEachWayInCarriesBytesAndHalfCloses(t *testing.T) {
	port := serve(t, echo)
	s := newSandbox(t, `egress_allow: ["localhost:*", "127.0.0.1:*"]`, Config{})
	large := strings.Repeat("0123456789", 10_000)
	check.Equal(t, s.exchange(wire.Destination{Name: "localhost", Port: port}, large) == large, true)
	check.Equal(t, s.exchange(viaProxy, fmt.Sprintf("CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\nearly", port)), "HTTP/1.1 200 Connection established\r\n\r\nearly")

	// A SOCKS client that has looked the name up gives the address that stands for it.
	s.exchange(wire.Destination{Name: "localhost", Address: netip.MustParseAddr("127.64.0.1")}, "")
	socks, err := proxy.SOCKS5("tcp", wire.ProxyAddress, nil, s)
	check.Must(t, err)
	for _, host := range []string{"localhost", "127.0.0.1", "127.64.0.1"} {
		conn, err := socks.Dial("tcp", fmt.Sprintf("%s:%d", host, port))
		check.Must(t, err)
		fmt.Fprintln(conn, host)
		line, _ := bufio.NewReader(conn).ReadString('\n')
		check.Equal(t, line, host+"\n")
	}
	_, err = socks.Dial("tcp", "other.example:22")
	check.Contains(t, fmt.Sprint(err, s.told()), "not allowed by ruleset", "egress allow other.example:22")
}

func TestWhatIsRefusedIsNeitherLookedUpNorDialled(t *testing.T) {
	var dialled atomic.Bool
	port := serve(t, func(net.Conn) { dialled.Store(true) })
	for terminal, want := range map[string]string{
		`egress_allow: []`:                                   "no rule allows it",
		`egress_allow: ["*:*", "localhost:*"]`:               "is a loopback or link-local address",
		`egress_allow: ["*:*"], egress_deny: [localhost]`:    "egress remove localhost",
		`egress_allow: ["*:*"], docker_network: false`:       "docker_network is false",
		`egress_allow: ["localhost:*", "127.0.0.1:*", a..b]`: "config.yaml:1",
		``: "the rules are gone",
		`egress_allow: ["localhost:*", "127.0.0.1:*"], egress_deny: [127.0.0.0/8, "::1"]`: "terminal.egress_deny has the rule",
	} {
		s := newSandbox(t, terminal, Config{})
		check.Contains(t, s.exchange(viaProxy, fmt.Sprintf("CONNECT localhost:%d HTTP/1.1\r\n\r\n", port)), "HTTP/1.1 403 Forbidden: ", want)
		check.Contains(t, s.exchange(viaProxy, fmt.Sprintf("GET http://localhost:%d/ HTTP/1.1\r\n\r\n", port)), "HTTP/1.1 403 Forbidden: ", want)
		check.Equal(t, s.exchange(wire.Destination{Name: "localhost", Port: port}, "hello"), "")
		check.Equal(t, strings.Count(s.told(), want), 3)
	}
	check.Equal(t, dialled.Load(), false)

	s := newSandbox(t, `egress_allow: [a.example, "a.example:22"]`, Config{})
	check.Equal(t, s.exchange(wire.Destination{Name: "A.example"}, ""), `{"ports":[22,80,443]}`+"\n")
	var answer wire.Lookup
	check.Must(t, json.Unmarshal([]byte(s.exchange(wire.Destination{Name: "b.example"}, "")), &answer))
	s.exchange(viaProxy, "CONNECT b.example:443 HTTP/1.1\r\n\r\n")
	check.Equal(t, answer.Allowed() || s.lookups.Load() > 0, false)
}

func TestEveryRequestOnAWebPortMustNameTheHostThatWasDialled(t *testing.T) {
	s := newSandbox(t, `egress_allow: [a.example, b.example]`, Config{Proxy: &httpproxy.Config{HTTPSProxy: echoingProxy(t)}})
	web := wire.Destination{Name: "a.example", Port: 80}
	const good = "POST /%zz HTTP/1.1\r\nhOsT: A.example:80\r\nContent-Length: 3\r\n\r\nabc"
	check.Equal(t, s.exchange(web, good+good), "[CONNECT a.example:80]"+good+good)
	check.Equal(t, s.exchange(web, "GET / HTTP/1.0\n\n"), "[CONNECT a.example:80]GET / HTTP/1.0\r\nHost: a.example\r\n\r\n")
	for _, bad := range []string{
		"GET /bad HTTP/1.1\r\nHost: b.example\r\n\r\n",
		"GET http://b.example/bad HTTP/1.1\r\nHost: a.example\r\n\r\n",
		"GET /bad HTTP/1.1\r\nHost: a.example\r\nHost: b.example\r\n\r\n",
		"GET /bad HTTP/1.1\r\nHost: a.example\r\nHost : b.example\r\n\r\n",
		"GET /bad HTTP/1.1\r\nHost: a.example\r\n b.example\r\n\r\n",
		"GET /bad HTTP/1.1\r\nA: b\rHost: b.example\r\n\r\n",
		"POST /bad HTTP/1.1\r\nHost: a.example\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"CONNECT /bad HTTP/1.1\r\nHost: a.example\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\n/bad",
		"GET /bad HTTP/1.1\r\nA: " + strings.Repeat("a", maxHead) + "\r\n\r\n",
	} {
		// The host does not accept the upgrade, so what follows it is still checked.
		for _, before := range []string{"", good, "GET / HTTP/1.1\r\nHost: a.example\r\nUpgrade: websocket\r\n\r\n"} {
			passed, _, refused := strings.Cut(s.exchange(web, before+bad), "HTTP/1.1 403 Forbidden")
			if !refused || strings.Contains(passed, "/bad") {
				t.Errorf("%.80q after %q: refused: %t, and the host got %.200q", bad, before, refused, passed)
			}
		}
	}
	check.Contains(t, s.exchange(viaProxy, "GET http://a.example/ HTTP/1.1\r\nHost: b.example\r\n\r\n"), "403 Forbidden", `Host header is "b.example"`)
	check.Contains(t, s.exchange(viaProxy, "GET / HTTP/1.1\r\nHost: a.example\r\n\r\n"), "400 Bad Request")
}

func hello(t testing.TB, name string) string {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	go tls.Client(ours, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() //nolint:errcheck // Only its first flight is wanted.
	buffer := make([]byte, maxHello)
	n, err := theirs.Read(buffer)
	check.Must(t, err)
	return string(buffer[:n])
}

func TestTheServerNameMustBeTheHostThatWasDialled(t *testing.T) {
	s := newSandbox(t, `egress_allow: [a.example, b.example, 192.0.2.1]`, Config{Proxy: &httpproxy.Config{HTTPSProxy: echoingProxy(t)}})
	for pair, passes := range map[[2]string]bool{
		{"a.example", "A.Example"}: true, {"192.0.2.1", ""}: true, {"a.example", "b.example"}: false, {"a.example", ""}: false, {"192.0.2.1", "a.example"}: false,
	} {
		sent := hello(t, pair[1])
		check.Equal(t, strings.HasSuffix(s.exchange(wire.Destination{Name: pair[0], Port: 443}, sent), sent), passes)
	}
	check.Equal(t, strings.Count(s.told(), "(SNI)"), 3)
}

func TestTheServersOwnProxy(t *testing.T) {
	address := strings.Replace(echoingProxy(t), "//", "//me:pw@", 1)
	s := newSandbox(t, `egress_allow: ["*.example:*"]`, Config{Proxy: &httpproxy.Config{HTTPProxy: address, HTTPSProxy: address, NoProxy: "inside.example"}})
	check.Equal(t, s.exchange(wire.Destination{Name: "a.example", Port: 22}, "hi"), "[CONNECT a.example:22Basic bWU6cHc=]hi")
	check.Contains(t, s.exchange(wire.Destination{Name: "a.example", Port: 80}, "GET /a HTTP/1.1\r\nHost: a.example\r\n\r\n"), "[GET http://a.example/aBasic bWU6cHc=]")
	check.Contains(t, s.exchange(wire.Destination{Name: "a.example", Port: 80}, hello(t, "a.example")), "[CONNECT a.example:80")
	check.Contains(t, s.exchange(viaProxy, "CONNECT inside.example:22 HTTP/1.1\r\n\r\n"), "502 Bad Gateway", "cannot look up inside.example")
	s.terminal.Store(new(`egress_allow: ["*.example:*"], egress_deny: [192.0.2.0/24]`))
	s.relay.Refresh()
	check.Contains(t, s.exchange(viaProxy, "CONNECT a.example:22 HTTP/1.1\r\n\r\n"), "403 Forbidden", "cannot tell whether its address")
}

func TestTheProxyAddsTLSForAClientThatLeavesItTheWholeURL(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "got ", r.RequestURI) }))
	defer server.Close()
	s := newSandbox(t, `egress_allow: ["127.0.0.1:*"]`, Config{})
	request := "GET " + server.URL + "/a?b HTTP/1.0\r\n\r\n"
	check.Contains(t, s.exchange(viaProxy, request), "502 Bad Gateway", "unknown authority")
	check.Must(t, os.WriteFile(filepath.Join(s.home, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	s.terminal.Store(new(`egress_allow: ["127.0.0.1:*"], egress_ca_files: [ca.pem]`))
	s.relay.Refresh()
	check.Contains(t, s.exchange(viaProxy, request), "200 OK", "got /a?b")
}

func TestAnEditResetsWhatItNoLongerAllows(t *testing.T) {
	port := serve(t, echo)
	const before = `egress_allow: ["localhost:*", "127.0.0.1:*"]`
	for _, after := range []string{`egress_allow: ["localhost:*"]`, before + ", egress_deny: [localhost]", "egress_allow: [", fmt.Sprintf(`%s, egress_secrets: {A: ["localhost:%d"]}`, before, port)} {
		t.Run(after, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t, before, Config{})
			tunnel := s.open(wire.Destination{Name: "localhost", Port: port})
			fmt.Fprint(tunnel, "x")
			_, err := tunnel.Read(make([]byte, 1))
			check.Must(t, err)
			s.terminal.Store(&after)
			_, err = io.ReadAll(tunnel)
			check.Equal(t, err, error(syscall.ECONNRESET))
		})
	}
}

func TestOnlyConnectionsThatGetASecretAreHandedOver(t *testing.T) {
	intercept := func(_ context.Context, h Handover) {
		first := make([]byte, 4096)
		_, _ = h.Conn.Read(first)
		fmt.Fprintf(h.Conn, "handed %s %t %q", h.Target, h.TLS, first[:1])
	}
	s := newSandbox(t, `egress_secrets: {A: [a.example, "http://plain.example"]}`, Config{Intercept: intercept, Proxy: &httpproxy.Config{HTTPSProxy: echoingProxy(t)}})
	check.Equal(t, s.exchange(wire.Destination{Name: "a.example", Port: 443}, hello(t, "a.example")), `handed a.example:443 true "\x16"`)
	check.Equal(t, s.exchange(wire.Destination{Name: "a.example", Port: 443}, hello(t, "b.example")), "")
	check.Contains(t, s.exchange(wire.Destination{Name: "b.example", Port: 443}, hello(t, "b.example")), "[CONNECT b.example:443]")
	check.Contains(t, s.exchange(viaProxy, "GET http://a.example/ HTTP/1.1\r\n\r\n"), "[CONNECT a.example:80]")
	check.Equal(t, s.exchange(viaProxy, "GET http://plain.example/ HTTP/1.1\r\n\r\n"), `handed plain.example:80 false "G"`)
}

func TestASandboxThatIgnoresTheLimitGetsNoMore(t *testing.T) {
	const limit = wire.MaxConnections + wire.MaxLookups
	var accepted atomic.Int64
	port := serve(t, func(conn net.Conn) {
		accepted.Add(1)
		echo(conn)
	})
	s := newSandbox(t, `egress_allow: ["127.0.0.1:*"]`, Config{})
	var tunnels []*wire.Tunnel
	for range limit + 5 {
		tunnels = append(tunnels, s.open(wire.Destination{Name: "127.0.0.1", Port: port}))
	}
	check.Eventually(t, "the limit is reached", func() bool { return accepted.Load() >= limit })
	tunnels[0].Reset()
	fmt.Fprint(tunnels[limit], "x")
	_, err := tunnels[limit].Read(make([]byte, 1))
	check.Must(t, err)
	check.Equal(t, accepted.Load(), limit+1)
}
