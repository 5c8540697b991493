package secrets

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"hermes-supervisor/internal/testutil/check"
)

func TestGitClonesAndPushes(t *testing.T) {
	program, err := exec.LookPath("git")
	check.Must(t, err)
	forEachVersion(t, func(t *testing.T, k kind) {
		dir := t.TempDir()
		backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"}}
		s := newSite(t, k, func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != value {
				w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			r.TransferEncoding = nil // Package cgi refuses a chunked body, which git reads to its end.
			backend.ServeHTTP(w, r)
		})
		git := func(args ...string) {
			t.Helper()
			argv := []string{"git", "-c", "http.sslCAInfo=" + s.caFile, "-c", "http.curloptResolve=" + s.resolve(), "-c", "user.name=test", "-c", "user.email=test@example.com"}
			if output, err := run(t, dir, append(argv, args...)...); err != nil {
				t.Fatalf("git %q: %v\n%s", args, err, output)
			}
		}
		remote := strings.Replace(s.url, "://", "://me:"+placeholder+"@", 1) + "/project.git"
		large := make([]byte, 2<<20) // Over 1 MB, git streams its push.
		_, _ = rand.NewChaCha8([32]byte{}).Read(large)
		git("init", "--bare", "-b", "main", "project.git")
		git("clone", remote, "first")
		check.Must(t, os.WriteFile(filepath.Join(dir, "first", "large"), large, 0o600))
		git("-C", "first", "add", ".")
		git("-C", "first", "commit", "-m", "Add a large file")
		git("-C", "first", "push", "origin", "HEAD:main")
		git("clone", remote, "second")
		cloned, err := os.ReadFile(filepath.Join(dir, "second", "large"))
		check.Must(t, err)
		check.Equal(t, bytes.Equal(cloned, large), true)
	})
}

func TestACompressedBodyStaysCompressed(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, "some text")
	check.Must(t, w.Close())
	s := newSite(t, withHTTP2, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed.Bytes())
	})
	check.Equal(t, s.curl(t, s.url), packed.String())
	check.Equal(t, s.curl(t, "--compressed", s.url), "some text")
}

// Each event is sent only after the last one has arrived, so a buffer in either direction would hang.
func TestAnEventStreamAndItsRequestAreNotHeldBack(t *testing.T) {
	forEachVersion(t, func(t *testing.T, k kind) {
		s := newSite(t, k, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			w.Header().Set("Content-Type", "text/event-stream")
			_ = control.Flush()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
				fmt.Fprintf(w, "data: %s\n", lines.Text())
			}
			fmt.Fprint(w, "trailer: ", r.Trailer.Get("X-Sum"))
		})
		body, feed := io.Pipe()
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url, body)
		request.Trailer = http.Header{"X-Sum": {"3"}}
		response, err := s.client(t).Do(request)
		check.Must(t, err)
		events := bufio.NewReader(response.Body)
		for i := range 3 {
			fmt.Fprintln(feed, i)
			line, err := events.ReadString('\n')
			check.Must(t, err)
			check.Equal(t, line, fmt.Sprintf("data: %d\n", i))
		}
		feed.Close()
		rest, err := io.ReadAll(events)
		check.Must(t, err)
		check.Equal(t, string(rest), "trailer: 3")
	})
}

func TestABodyThatIsCutShortDoesNotLookWhole(t *testing.T) {
	forEachVersion(t, func(t *testing.T, k kind) {
		s := newSite(t, k, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "half")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		})
		if output, err := s.tryCurl(t, "--fail", s.url); err == nil {
			t.Fatalf("curl took %q for the whole body", output)
		}
	})
}

func TestAWebSocketLastsUntilTheConnectionIsEnded(t *testing.T) {
	hungUp := make(chan struct{})
	s := newSite(t, withHTTP2, func(w http.ResponseWriter, r *http.Request) {
		defer close(hungUp)
		w.Header().Set("X-Key", r.URL.Query().Get("q"))
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer conn.CloseNow() //nolint:errcheck // The client has gone by then.
		for _, message, err := conn.Read(t.Context()); err == nil; _, message, err = conn.Read(t.Context()) {
			_ = conn.Write(t.Context(), websocket.MessageText, fmt.Appendf(message, " %t", r.URL.Query().Get("q") == value))
		}
	})
	conn, response, err := websocket.Dial(t.Context(), s.url+"?q="+placeholder, &websocket.DialOptions{HTTPClient: s.client(t)})
	check.Must(t, err)
	defer conn.CloseNow() //nolint:errcheck // It has been ended by then.
	check.Equal(t, response.Header.Get("X-Key"), placeholder)
	check.Must(t, conn.Write(t.Context(), websocket.MessageText, []byte(placeholder)))
	_, message, err := conn.Read(t.Context())
	check.Must(t, err)
	check.Equal(t, string(message), placeholder+" true")

	s.stop()
	<-hungUp
	_, _, err = conn.Read(t.Context())
	check.Equal(t, err != nil, true)
}
