package gateway

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

const portsKey = "the-key-of-the-api"

// seen is a request as it reached the program in the sandbox.
type seen struct {
	Method, Target, Host, Body string
	Header                     http.Header
}

// site is a gateway on TCP, and a web server on a port of its sandbox.
type site struct {
	*fixture
	api, keyless apitest.Client
	port         int
	term, wait   func()
	// flooded counts the bytes that /flood has written.
	flooded atomic.Int64
}

func newSite(t *testing.T) *site {
	s := &site{fixture: parallel(t)}
	s.options.StopTimeout = time.Hour // A drain that waits for a connection fails the test.
	s.api = s.listenOn(ownAddress(), portsKey)
	s.keyless = apitest.New(t, "tcp", s.api.Address)
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(server.Close)
	s.port = server.Listener.Addr().(*net.TCPAddr).Port
	s.term, s.wait = s.start()
	s.Sh(t, "true")
	return s
}

func (s *site) serve(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/socket":
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		conn := websocket.NetConn(context.Background(), socket, websocket.MessageText)
		_, _ = io.Copy(conn, conn)
		_ = socket.CloseNow()
	case "/echo":
		_ = http.NewResponseController(w).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			fmt.Fprintln(w, lines.Text())
			_ = http.NewResponseController(w).Flush()
		}
	case "/flood":
		for block := make([]byte, 64<<10); ; s.flooded.Add(int64(len(block))) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	case "/headers":
		for name, values := range r.URL.Query() {
			w.Header()[name] = values
		}
	default:
		body, _ := io.ReadAll(r.Body)
		_ = json.NewEncoder(w).Encode(seen{r.Method, r.RequestURI, r.Host, string(body), r.Header})
	}
}

func (s *site) route(path string) string { return fmt.Sprintf("/v1/ports/%d%s", s.port, path) }

func (s *site) expose(more string) sandbox.Link {
	s.t.Helper()
	return apitest.JSON[sandbox.Link](s.t, s.api.Do(s.t.Context(), "POST /v1/links", fmt.Sprintf(`{"port": %d%s}`, s.port, more)))
}

// visit asks for a link's address with no key, as a browser does.
func (s *site) visit(link sandbox.Link, path string, header ...string) apitest.Answer {
	s.t.Helper()
	address, err := url.Parse(link.URL)
	check.Must(s.t, err)
	head := append([]string{"GET " + path + " HTTP/1.1", "Host: " + address.Host}, header...)
	return apitest.Receive(s.keyless.Raw(s.t, strings.Join(head, "\r\n")+"\r\n\r\n"))
}

// openSocket returns a WebSocket that has echoed once.
func openSocket(t *testing.T, over apitest.Client, origin, path string) *websocket.Conn {
	t.Helper()
	socket, _, err := websocket.Dial(t.Context(), origin+path, &websocket.DialOptions{HTTPClient: over.HTTP, HTTPHeader: over.With("Origin", origin).Header})
	check.Must(t, err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	check.Equal(t, echoes(t, socket), true)
	return socket
}

func (s *site) linkSocket(link sandbox.Link) *websocket.Conn {
	return openSocket(s.t, s.keyless, strings.TrimSuffix(link.URL, "/"), "/socket")
}

func echoes(t *testing.T, socket *websocket.Conn) bool {
	if socket.Write(t.Context(), websocket.MessageText, []byte("hello")) != nil {
		return false
	}
	_, got, err := socket.Read(t.Context())
	return err == nil && string(got) == "hello"
}

func TestThePortRoutePassesOnAllButTheKey(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	check.Contains(t, s.api.Do(ctx, "GET /v1/ports", "").Is(t, 200), fmt.Sprintf(`{"port":%d,"addresses":["127.0.0.1"]`, s.port))
	s.keyless.Do(ctx, "GET "+s.route("/"), "").Refuses(t, 401, httpapi.CodeUnauthorized)

	answer := s.api.With("Cookie", "a=b").Do(ctx, "PROPFIND "+s.route("/a%2Fb/c%20d?x=1;y&task=default&z=%zz"), "the body")
	check.Equal(t, strings.Contains(answer.Body, portsKey), false)
	check.Equal(t, answer.Header.Get("Content-Security-Policy"), "sandbox")
	got := apitest.JSON[seen](t, answer)
	check.Equal(t, fmt.Sprintln(got.Method, got.Target, got.Host, got.Body, got.Header["Cookie"], got.Header["X-Forwarded-Prefix"]),
		fmt.Sprintf("PROPFIND /a%%2Fb/c%%20d?x=1;y&z=%%zz localhost:%d the body [a=b] [%s]\n", s.port, s.route("")))

	check.Equal(t, apitest.Get[seen](t, s.api, s.route("")).Target, "/")
	check.Equal(t, apitest.Get[seen](t, s.api.With("Hermes-Task", "default"), s.route("/?task=its-own")).Target, "/?task=its-own")
	s.api.Do(ctx, "GET "+s.route("/?task=other"), "").Refuses(t, 502, sandbox.CodePortClosed, `task "other"`)
	for location, want := range map[string]string{
		"/login?next=1": s.route("/login?task=default&next=1"),
		fmt.Sprintf("http://localhost:%d", s.port): s.route("/?task=default"),
		"next": "next", "https://example.com/": "https://example.com/",
	} {
		check.Equal(t, s.api.Do(ctx, "GET "+s.route("/headers?task=default&Location="+url.QueryEscape(location)), "").Header.Get("Location"), want)
	}
	openSocket(t, s.api, "http://gateway", s.route("/socket"))
	openSocket(t, s.Client, "http://gateway", s.route("/socket"))
}

func TestARequestToAPortStreamsBothWays(t *testing.T) {
	s := newSite(t)
	body, send := io.Pipe()
	go fmt.Fprintln(send, "first")
	answer, err := s.api.Send(t.Context(), "POST "+s.route("/echo"), body)
	check.Must(t, err)
	defer answer.Body.Close()
	lines := bufio.NewReader(answer.Body)
	line, _ := lines.ReadString('\n')
	check.Equal(t, line, "first\n")
	fmt.Fprintln(send, "second")
	send.Close()
	rest, err := io.ReadAll(lines)
	check.Must(t, err)
	check.Equal(t, string(rest), "second\n")
}

func TestAPortThatGivesNoAnswerIsExplained(t *testing.T) {
	s := newSite(t)
	get := func(port int) apitest.Answer {
		return s.api.Do(t.Context(), fmt.Sprintf("GET /v1/ports/%d/", port), "")
	}
	answering := func(text string, linger int) int {
		return sandboxtest.ServeTCP(t, "127.0.0.1", func(conn *net.TCPConn) {
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			_, _ = io.WriteString(conn, text)
			_ = conn.SetLinger(linger)
		})
	}
	closed := sandboxtest.ClosedPort(t)
	get(closed).Refuses(t, 502, sandbox.CodePortClosed, fmt.Sprint("nothing listens on port ", closed))
	get(70000).Refuses(t, 400, sandbox.CodeInvalid, "1 to 65535")
	get(answering("SSH-2.0-Server\r\n", -1)).Refuses(t, 502, sandbox.CodePortFailed, "sandbox connect")
	get(answering("", -1)).Refuses(t, 502, sandbox.CodePortFailed)

	// An answer with no length ends with its connection, so a reset must not pass for its end.
	const endless = "HTTP/1.0 200 OK\r\n\r\nsome"
	check.Equal(t, get(answering(endless, -1)).Is(t, 200), "some")
	check.Equal(t, get(answering(endless, 0)).Status != 200, true)

	// An answer that comes before the body's end says that the connection is spent.
	for _, port := range []int{closed, answering("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", -1)} {
		conn := s.Raw(t, fmt.Sprintf("PUT /v1/ports/%d/ HTTP/1.1\r\nHost: g\r\nContent-Length: 9000000\r\n\r\n%s", port, strings.Repeat("x", 8000)))
		answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check.Must(t, err)
		check.Equal(t, answer.Close, true)
		conn.Close()
	}
	for range 3 {
		s.api.Do(t.Context(), fmt.Sprintf("POST /v1/ports/%d/", closed), strings.Repeat("x", 100_000)).Refuses(t, 502, sandbox.CodePortClosed)
	}
	check.Equal(t, strings.Contains(s.log(), "panic"), false)
}

func TestALinkLeadsOnlyToItsPort(t *testing.T) {
	s := newSite(t)
	link := s.expose("")
	host := link.Token + ".localhost:" + portOf(s.api.Address)
	check.Equal(t, link.URL, "http://"+host+"/")
	for _, path := range []string{"/", "/health", "/v1/sandbox?task=x", "//a/../b"} {
		answer := s.visit(link, path, "Authorization: Bearer "+portsKey)
		got := apitest.JSON[seen](t, answer)
		check.Equal(t, got.Host+got.Target, host+path)
		check.Equal(t, strings.Contains(answer.Body, portsKey), false)
		check.Equal(t, answer.Header.Get("Referrer-Policy"), "same-origin")
	}
	check.Equal(t, apitest.JSON[seen](t, s.visit(link, "/", "Authorization: Bearer its-own")).Header.Get("Authorization"), "Bearer its-own")
	header := s.visit(link, "/headers?"+url.Values{
		"Set-Cookie": {"domain=1; Path=/; DOMAIN = example.com; HttpOnly"}, "Location": {fmt.Sprintf("http://127.0.0.1:%d/next?a=b", s.port)},
	}.Encode()).Header
	check.Equal(t, header.Get("Set-Cookie")+" "+header.Get("Location"), "domain=1; Path=/; HttpOnly /next?a=b")

	unknown := sandbox.Link{URL: "http://" + strings.Repeat("a", len(link.Token)) + ".localhost/"}
	check.Contains(t, s.visit(unknown, "/health", "Authorization: Bearer "+portsKey).Is(t, 404), "expired or was revoked")
	s.visit(sandbox.Link{URL: "http://hermes.localhost/"}, "/v1/sandbox", "Authorization: Bearer "+portsKey).Is(t, 200)

	s.Configure(t, "preview_domain: 'https://preview.example.com'")
	behindProxy := s.expose("")
	check.Equal(t, behindProxy.URL, "https://"+behindProxy.Token+".preview.example.com/")
	check.Equal(t, apitest.JSON[seen](t, s.visit(behindProxy, "/")).Header.Get("X-Forwarded-Proto"), "https")

	// A visitor is told nothing of the profile, and the log nothing of the link.
	s.Configure(t, "timeout: soon")
	check.Equal(t, strings.Contains(s.visit(link, "/").Is(t, 503), s.Home), false)
	check.Equal(t, strings.Contains(s.log(), link.Token), false)
}

func TestRevokingOrExpiryClosesALinksConnectionsAndNoOthers(t *testing.T) {
	s := newSite(t)
	kept, revoked := s.expose(""), s.expose("")
	keptSocket, revokedSocket := s.linkSocket(kept), s.linkSocket(revoked)
	s.api.Do(t.Context(), "DELETE /v1/links/"+revoked.Token, "").Is(t, 200)
	s.visit(revoked, "/").Is(t, 404)
	_, _, err := revokedSocket.Read(t.Context())
	check.Equal(t, err != nil, true)

	brief := s.expose(`, "seconds": 3`)
	_, _, err = s.linkSocket(brief).Read(t.Context())
	check.Equal(t, err != nil && !time.Now().Before(brief.ExpiresAt), true)
	s.visit(brief, "/").Is(t, 404)

	check.Equal(t, echoes(t, keptSocket), true)
	check.Equal(t, fmt.Sprint(apitest.Get[httpapi.LinkList](t, s.api, "/v1/links").Links), fmt.Sprint([]sandbox.Link{kept}))
	check.Equal(t, len(apitest.Get[httpapi.LinkList](t, s.api, "/v1/links?task=other").Links), 0)
}

func TestALinkIsRefusedWithItsCause(t *testing.T) {
	f := parallel(t)
	f.start()
	f.Do(t.Context(), "POST /v1/links", `{"port": 80}`).Refuses(t, 409, sandbox.CodeNoListener, "API_SERVER_ENABLED=true", ".env")
	for body, word := range map[string]string{
		`{}`: "not a port", `{"port": "80"}`: "a whole number", `{"prot": 80}`: `did you mean "port"`,
		`{"port": 80, "seconds": 0}`: "30 days", `{"port": 80, "seconds": 1e300}`: "30 days", `{"port": 80, "seconds": -1e300}`: "30 days",
	} {
		f.Do(t.Context(), "POST /v1/links", body).Refuses(t, 400, sandbox.CodeInvalid, word)
	}
	f.Do(t.Context(), "DELETE /v1/links/80", "").Refuses(t, 404, sandbox.CodeNotFound, "no link to port 80")
	f.Do(t.Context(), "DELETE /v1/links/web", "").Refuses(t, 400, sandbox.CodeInvalid, "neither a port")
}

func TestConnectionsHaveALimitOfTheirOwn(t *testing.T) {
	s := newSite(t)
	var sockets []*websocket.Conn
	for range maxPortConnections {
		sockets = append(sockets, openSocket(t, s.Client, "http://gateway", s.route("/socket")))
	}
	check.Equal(t, s.api.Sh(t, "echo ran"), "ran")
	check.Equal(t, s.stats().Running, 0)
	s.api.Do(t.Context(), "GET "+s.route("/"), "").Refuses(t, 429, httpapi.CodeTooManyConnections, "512")
	check.Must(t, sockets[0].CloseNow())
	s.api.Do(t.Context(), "GET "+s.route("/"), "").Is(t, 200)
}

func TestNoConnectionHoldsUpADrainAndLinksOutlastIt(t *testing.T) {
	s := newSite(t)
	link := s.expose("")
	socket := s.linkSocket(link)
	// None of these clients reads, and the last never finishes its request.
	s.keyless.Raw(t, "GET /flood HTTP/1.1\r\nHost: "+link.Token+".localhost\r\n\r\n")
	unread, output := io.Pipe()
	var connecting sync.WaitGroup
	defer connecting.Wait()
	defer unread.Close()
	connecting.Go(func() {
		input, send := io.Pipe()
		defer send.Close()
		go io.WriteString(send, "GET /flood HTTP/1.1\r\nHost: h\r\n\r\n") //nolint:errcheck // Without it the wait below fails.
		_ = remote.NewClient(remote.Options{Socket: s.Address}).ConnectPort(t.Context(), sandbox.Endpoint{Port: s.port}, input, output)
	})
	_, err := unread.Read(make([]byte, 1))
	check.Must(t, err)
	s.Raw(t, "POST "+s.route("/")+" HTTP/1.1\r\nHost: g\r\nContent-Length: 100\r\n\r\npart")
	check.Eventually(t, "every buffer to fill", func() bool {
		before := s.flooded.Load()
		time.Sleep(300 * time.Millisecond)
		return before == s.flooded.Load()
	})

	s.term()
	check.Eventually(t, "the gateway to stop", func() bool { return s.state().Gateway == "stopped" })
	s.wait()
	check.Equal(t, echoes(t, socket), false)
	s.start()
	check.Eventually(t, "the API to listen", func() bool { return s.api.Do(t.Context(), "GET /health", "").Status == 200 })
	s.linkSocket(link)
}
