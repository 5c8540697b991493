package dashboard

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

const testTimeout = 2 * time.Minute

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }

// site is a dashboard on loopback, over real files and a local sandbox. Its supervisor is a
// stand-in that reports what the test sets; e2e/dashboard uses the real one.
type site struct {
	*server
	t       *testing.T
	url     string
	profile sandboxtest.Profile
	status  atomic.Pointer[control.Status]
}

func newSite(t *testing.T, settings auth.Settings, services ...control.Service) *site {
	t.Helper()
	s := &site{t: t, profile: sandboxtest.NewProfile(t)}
	dir, err := os.MkdirTemp("", "run") // The path of t.TempDir is too long for a socket.
	check.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	socket := paths.RunDir(dir).ControlSocket()
	listener, err := net.Listen("unix", socket)
	check.Must(t, err)
	supervisor := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if status := s.status.Load(); status != nil {
			_ = json.NewEncoder(w).Encode(status)
		}
	})}
	go func() { _ = supervisor.Serve(listener) }()
	t.Cleanup(func() { supervisor.Close() })

	s.server = newServer(Options{
		Settings: settings, Volume: profiles.Volume(s.profile.Home), Supervisor: control.NewClient(socket), Log: zerolog.Nop(),
		Terminal: true, Metrics: http.NotFoundHandler(),
		Sandboxes: func(profiles.Profile) sandbox.Service { return s.profile.Open(t, s.profile.Backend(), sandbox.Hooks{}) },
	})
	s.report(&control.Status{Services: services})
	web := httptest.NewServer(s.handler())
	t.Cleanup(func() {
		web.CloseClientConnections()
		web.Close()
		s.shells.Wait()
	})
	s.url = web.URL
	return s
}

func openSite(t *testing.T, services ...control.Service) *site {
	t.Helper()
	return newSite(t, auth.Settings{Host: "127.0.0.1"}, services...)
}

func (s *site) report(status *control.Status) {
	s.status.Store(status)
	s.monitor.Refresh(s.t.Context())
}

func running(profile string) control.Service {
	return control.Service{Name: paths.GatewayService(profile), Profile: profile, State: "running", Wanted: "up", Healthy: true}
}

func crashing(profile string) control.Service {
	s := running(profile)
	s.State, s.CrashLoop, s.Reason = "backoff", true, "exited with code 1"
	return s
}

// write adds to a file of the volume.
func (s *site) write(name, text string) {
	s.t.Helper()
	path := filepath.Join(s.profile.Home, name)
	check.Must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	check.Must(s.t, err)
	defer file.Close()
	_, err = file.WriteString(text)
	check.Must(s.t, err)
}

func (s *site) log(profile string, lines ...string) {
	s.t.Helper()
	stamp := time.Now().UTC().Format("2006-01-02T15:04:05.000000Z ")
	s.write("logs/gateways/"+profile+"/current", stamp+strings.Join(lines, "\n"+stamp)+"\n")
}

func (s *site) open(method, path string) *http.Response {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testTimeout)
	s.t.Cleanup(cancel)
	r, err := http.NewRequestWithContext(ctx, method, s.url+path, nil)
	check.Must(s.t, err)
	response, err := http.DefaultClient.Do(r)
	check.Must(s.t, err)
	return response
}

func (s *site) get(path string) string {
	s.t.Helper()
	response := s.open(http.MethodGet, path)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check.Must(s.t, err)
	return string(body)
}

// post sends a form about the default profile as the page's script does, and returns the answer.
func (s *site) post(path, form string) string {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+path, strings.NewReader("service=gateway-default&"+form))
	check.Must(s.t, err)
	r.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"application/json"}}
	response, err := http.DefaultClient.Do(r)
	check.Must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check.Must(s.t, err)
	return response.Status + " " + string(body)
}

// stream returns a function that reads a log's events up to the first that holds a text.
func (s *site) stream(query string) (until func(text string) string) {
	s.t.Helper()
	events := bufio.NewReader(s.open(http.MethodGet, "/logs?"+query).Body)
	return func(text string) string {
		s.t.Helper()
		for read := ""; ; {
			event, err := events.ReadString('\n')
			check.Must(s.t, err)
			if read += event; strings.Contains(event, text) {
				return read
			}
		}
	}
}

// holds requires each text, and the absence of each that starts with "!".
func holds(t *testing.T, page string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if bare, absent := strings.CutPrefix(text, "!"); strings.Contains(page, bare) == absent {
			t.Errorf("want %q in:\n%.6000s", text, page)
		}
	}
}
