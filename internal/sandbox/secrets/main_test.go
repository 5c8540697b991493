package secrets

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"hermes-supervisor/internal/testutil/check"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// host is a name in httptest's certificate. Nothing looks it up: clients are given the address.
	host        = "example.com"
	placeholder = "hermes_placeholder_TOKEN_0"
	value       = "real/t0ken+with=signs"
)

// site is a real server on loopback, and a listener that serves connections to it.
type site struct {
	server     *httptest.Server
	connection connection
	secrets    atomic.Pointer[[]Secret]
	requests   atomic.Int64
	// address is what clients dial, url what they ask for, and caFile what they trust.
	address, url, caFile string
	// ended has the notices of each connection that is over, and stop ends them all.
	ended chan string
	stop  context.CancelFunc
}

type kind int

const (
	plainHTTP kind = iota
	onlyHTTP1
	withHTTP2
)

func newSite(t *testing.T, k kind, handler http.HandlerFunc, changes ...func(*connection)) *site {
	t.Helper()
	s := &site{ended: make(chan string, 100), caFile: filepath.Join(t.TempDir(), "ca.pem")}
	s.set(Secret{Name: "TOKEN", Placeholder: placeholder, Value: value})
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		handler(w, r)
	}))
	s.server.EnableHTTP2, s.server.Config.ErrorLog = k == withHTTP2, silent()
	authority, err := OpenAuthority(t.TempDir())
	check.Must(t, err)
	check.Must(t, os.WriteFile(s.caFile, authority.Certificate(), 0o600))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.Must(t, err)
	s.address = listener.Addr().String()
	s.connection = connection{
		Host: host, Port: listener.Addr().(*net.TCPAddr).AddrPort().Port(), TLS: k != plainHTTP, Authority: authority, Roots: x509.NewCertPool(),
		Secrets: func() ([]Secret, error) { return *s.secrets.Load(), nil },
		Dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", s.server.Listener.Addr().String())
		},
	}
	scheme := "https://"
	if k == plainHTTP {
		s.server.Start()
		scheme = "http://"
	} else {
		s.server.StartTLS()
		s.connection.Roots.AddCert(s.server.Certificate())
	}
	for _, change := range changes {
		change(&s.connection)
	}
	s.url = scheme + net.JoinHostPort(s.connection.Host, strconv.Itoa(int(s.connection.Port)))
	ctx, cancel := context.WithCancel(context.Background())
	s.stop = cancel
	var served sync.WaitGroup
	served.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			served.Go(func() {
				defer conn.Close()
				c, notices := s.connection, make(chan string, 1)
				c.Notify = func(line string) { notices <- line }
				c.serve(ctx, conn)
				select {
				case line := <-notices:
					s.ended <- line
				default:
					s.ended <- ""
				}
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		cancel()
		served.Wait()
		s.server.Close()
	})
	return s
}

func (s *site) set(secrets ...Secret) { s.secrets.Store(&secrets) }

func (s *site) resolve() string {
	return s.connection.Host + ":" + strconv.Itoa(int(s.connection.Port)) + ":127.0.0.1"
}

// run gives a program none of this machine's settings, such as a proxy.
func run(t *testing.T, dir string, argv ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C"}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (s *site) tryCurl(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return run(t, t.TempDir(), append([]string{"curl", "-sS", "--cacert", s.caFile, "--resolve", s.resolve()}, args...)...)
}

func (s *site) curl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := s.tryCurl(t, args...)
	if err != nil {
		t.Fatalf("curl %q: %v\n%s", args, err, output)
	}
	return output
}

func (s *site) clientTLS() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: s.connection.Host}
	config.RootCAs.AppendCertsFromPEM(s.connection.Authority.Certificate())
	return config
}

func (s *site) client(t *testing.T) *http.Client {
	transport := &http.Transport{
		TLSClientConfig: s.clientTLS(), ForceAttemptHTTP2: true, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", s.address)
		},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// forEachVersion runs a test against a host with HTTP/2 and one without.
func forEachVersion(t *testing.T, test func(t *testing.T, k kind)) {
	t.Run("HTTP/1.1", func(t *testing.T) { test(t, onlyHTTP1) })
	t.Run("HTTP/2", func(t *testing.T) { test(t, withHTTP2) })
}
