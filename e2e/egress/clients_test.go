//go:build e2e

package egress_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/testutil/check"
)

// trust has each client trust the site's CA. It sets up nothing else.
const trust = "ca=/workspace/" + caName + "; export SSL_CERT_FILE=$ca CURL_CA_BUNDLE=$ca GIT_SSL_CAINFO=$ca NODE_EXTRA_CA_CERTS=$ca PIP_CERT=$ca"

// publish serves what testdata/serve.sh makes: packages at packages.example.test, and /repo.git over HTTP at
// git.example.test and over SSH at ssh.example.test. It returns the folder, and git's handler.
func (s *site) publish(t *testing.T) (dir string, git http.Handler) {
	t.Helper()
	dir, name := t.TempDir(), harness.Name()
	t.Cleanup(func() { harness.Docker(t, "rm", "--force", name) })
	harness.Docker(t, "run", "--detach", "--name", name, "--label", harness.Label+"="+t.Name(), "--network", s.network, "-v", dir+":/site",
		"-v", filepath.Join(harness.Root(), "e2e/egress/testdata/serve.sh")+":/serve.sh:ro", harness.StandIn(t, "clients"), "bash", "/serve.sh").OK()
	harness.Eventually(t, "sshd listens", func() bool { return strings.Contains(harness.Docker(t, "logs", name).Stderr, "Server listening") })
	s.point("ssh"+domain, netip.MustParseAddr(harness.Docker(t, "inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", name).OK()))
	s.mux.Handle("packages"+domain+"/", http.FileServer(http.Dir(dir)))
	program, err := exec.LookPath("git")
	harness.Must(t, err)
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	git = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.TransferEncoding = nil // The CGI package refuses a chunked body, which git's program reads to its end.
		if r.ContentLength < 0 {
			body, _ := io.ReadAll(r.Body)
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(string(body))), int64(len(body))
		}
		backend.ServeHTTP(w, r)
	})
	s.mux.Handle("git"+domain+"/", git)
	return dir, git
}

// serveStreams adds /socket, a WebSocket that echoes, and /events, which sends its second event only once /more has been asked for.
func (s *site) serveStreams(host string) {
	more := make(chan struct{})
	s.mux.HandleFunc(host+"/more", func(http.ResponseWriter, *http.Request) { more <- struct{}{} })
	s.mux.HandleFunc(host+"/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: one\n\n")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-more:
			fmt.Fprint(w, "data: two\n\n")
		case <-r.Context().Done():
		}
	})
	s.mux.HandleFunc(host+"/socket", func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	})
}

func TestDebiansClientsNeedNoSetUp(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := newSite(t)
	dir, _ := s.publish(t)
	s.serveStreams("web" + domain)
	r := s.start(t, "clients", `egress_allow: [web.example.test, packages.example.test, git.example.test, "ssh.example.test:22"]`, harness.Options{})
	r.Data.Write(t, "key", (&harness.Data{Dir: dir}).Read(t, "key"))
	r.Hermes(t, "sandbox", "cp", "/opt/data/key", ":/workspace/").OK()
	r.sh(t, trust+`; chmod 600 key; git config --global user.name Test; git config --global user.email test@example.com
		export GIT_SSH_COMMAND='ssh -i /workspace/key -o StrictHostKeyChecking=accept-new'`).OK()

	const hello = "hello from web.example.test"
	push := func(url string) string {
		return "git clone -q " + url + " . && head -c 2000000 /dev/urandom >$RANDOM && git add . && git commit -qm more && git push -q && git fsck && echo pushed"
	}
	apt := func(scheme string) string {
		return "echo 'deb [trusted=yes] " + scheme + "://packages.example.test/apt ./' >/etc/apt/sources.list; cp /workspace/test-ca.pem /etc/ssl/certs/ca-certificates.crt; " +
			"apt-get update -q && apt-get install -qy --reinstall greet && cat /usr/share/greet"
	}
	events := func(url string) string {
		return "curl -sSN " + url + `/events | while read -r line; do echo "$line"; [ "$line" != "data: one" ] || curl -sS ` + url + "/more; done"
	}
	socket := func(url string) string {
		return `/usr/bin/python3 -c '
import asyncio, websockets
async def main():
    async with websockets.connect("` + url + `/socket") as socket:
        await socket.send("an echo")
        print(await socket.recv())
asyncio.run(main())'`
	}
	for _, c := range []struct{ name, line, prints string }{
		{"curl", "curl -sS --http2 -w '%{http_version}' https://web.example.test", hello + "\n2"},
		{"curl with no proxy", "curl -sS --noproxy '*' https://web.example.test http://web.example.test", hello + "\n" + hello},
		{"curl to two hosts on one connection", "curl -sS http://web.example.test http://packages.example.test/apt/Packages", hello + "\nPackage: greet"},
		{"curl by SOCKS", "curl -sS -x $SOCKS_PROXY https://web.example.test; curl -sS -x ${SOCKS_PROXY/5h/5} https://web.example.test", hello + "\n" + hello},
		{"git over HTTPS", push("https://git.example.test/repo.git"), "pushed"},
		{"git over HTTP", push("http://git.example.test/repo.git"), "pushed"},
		{"git over SSH", push("root@ssh.example.test:/site/repo.git"), "pushed"},
		{"pip", "pip install -q --disable-pip-version-check --target . --index-url https://packages.example.test/simple greet && python3 greet.py", "greetings from pip"},
		{"npm", "npm install --no-audit --no-update-notifier --registry https://packages.example.test/npm/ greet && node -e 'require(`greet`)'", "greetings from npm"},
		{"apt over HTTP", apt("http"), "greetings from apt"},
		{"apt over HTTPS", apt("https"), "greetings from apt"},
		{"go", "go mod init m && GOPROXY=https://packages.example.test/go go mod download -json example.test/greet@v1.0.0", `"Sum": "h1:`},
		{"fetch", "node -e 'fetch(`https://web.example.test`).then(r => r.text()).then(console.log)'", hello},
		{"Python", get + "https://web.example.test", hello},
		{"an event stream", events("https://web.example.test"), "data: two"},
		{"an event stream over HTTP", events("http://web.example.test"), "data: two"},
		{"a WebSocket", socket("wss://web.example.test"), "an echo"},
		{"a WebSocket over HTTP", socket("ws://web.example.test"), "an echo"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := r.sh(t, "(cd $(mktemp -d) && "+c.line+"\n)")
			check.Contains(t, result.OK(), c.prints)
			check.Equal(t, strings.Join(notices(result), ""), "")
		})
	}
	for _, c := range []struct{ name, line, notice string }{
		{"curl", "curl -sS https://other.example.test", "egress allow other.example.test"},
		{"curl by SOCKS", "curl -sS -x $SOCKS_PROXY https://other.example.test", "egress allow other.example.test"},
		{"another Host", "curl -fsS -H 'Host: other.example.test' http://web.example.test", `its Host header is "other.example.test"`},
		{"another server name", "curl -sS --connect-to ::web.example.test: https://other.example.test", `(SNI) is "other.example.test"`},
		{"git over SSH", "git clone git@git.example.test:repo.git", "egress allow git.example.test:22"},
		{"fetch", "node -e 'fetch(`https://other.example.test`)'", "egress allow other.example.test"},
		{"apt", "echo 'deb http://other.example.test/ ./' >/etc/apt/sources.list; apt-get update -q", "egress allow other.example.test"},
	} {
		t.Run("refused: "+c.name, func(t *testing.T) {
			result := r.sh(t, c.line)
			if got := notices(result); result.Code == 0 || len(got) != 1 || !strings.Contains(got[0], c.notice) {
				t.Errorf("want a failure and one notice with %q: %s", c.notice, result)
			}
			check.Equal(t, s.saw(&s.lookups, "other") || s.saw(&s.requests, "other"), false)
		})
	}
}
