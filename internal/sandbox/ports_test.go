package sandbox_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func echoAll(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

func (b *box) port(number int) (sandbox.Port, bool) {
	b.t.Helper()
	ports, err := b.Ports(b.t.Context(), "")
	check.Must(b.t, err)
	if at := slices.IndexFunc(ports, func(port sandbox.Port) bool { return port.Port == number }); at >= 0 {
		return ports[at], true
	}
	return sandbox.Port{}, false
}

func TestAPortIsListedAndCarriesEveryByteOnAnyAddress(t *testing.T) {
	b := newBox(t)
	b.sh("true")
	sent := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	for _, host := range []string{"127.0.0.1", "127.3.2.1"} {
		number := sandboxtest.ServeTCP(t, host, echoAll)
		port, _ := b.port(number)
		check.Contains(t, fmt.Sprint(port.Addresses), host)
		equal(t, port.PID, os.Getpid())
		var got bytes.Buffer
		check.Must(t, b.ConnectPort(t.Context(), sandbox.Endpoint{Port: number}, bytes.NewReader(sent), &got))
		equal(t, bytes.Equal(got.Bytes(), sent), true)
	}
}

func TestAProgramThatOnlyReceivesGetsAllOfTheInput(t *testing.T) {
	b := newBox(t)
	b.sh("true")
	received := make(chan int64, 1)
	port := sandboxtest.ServeTCP(t, "127.0.0.1", func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		n, _ := io.Copy(io.Discard, conn)
		received <- n
	})
	check.Must(t, b.ConnectPort(t.Context(), sandbox.Endpoint{Port: port}, bytes.NewReader(make([]byte, 8<<20)), nil))
	equal(t, <-received, 8<<20)
}

func TestAConnectionEndsWithThePortAndSaysIfItBroke(t *testing.T) {
	b := newBox(t)
	b.sh("true")
	silent, keepOpen := io.Pipe()
	defer keepOpen.Close()
	var got strings.Builder
	port := sandboxtest.ServeTCP(t, "127.0.0.1", func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "bye") })
	check.Must(t, b.ConnectPort(t.Context(), sandbox.Endpoint{Port: port}, silent, &got))
	equal(t, got.String(), "bye")

	port = sandboxtest.ServeTCP(t, "127.0.0.1", func(conn *net.TCPConn) { _ = conn.SetLinger(0) })
	hasCode(t, b.ConnectPort(t.Context(), sandbox.Endpoint{Port: port}, silent, nil), sandbox.CodePortFailed)
	b.sh("true")
}

func TestLookingAtPortsMakesNoSandbox(t *testing.T) {
	b := newBox(t)
	to := sandbox.Endpoint{Port: sandboxtest.ServeTCP(t, "127.0.0.1", echoAll)}
	_, listed := b.port(to.Port)
	equal(t, listed, false)
	hasCode(t, b.ConnectPort(t.Context(), to, nil, nil), sandbox.CodePortClosed)
	list, err := b.List(t.Context(), false)
	check.Must(t, err)
	equal(t, len(list), 0)
}

func TestSandboxdsOwnPortsAreClosedLikeAnyOther(t *testing.T) {
	b := newBox(t)
	own, _ := b.listen(func(netip.AddrPort, net.Conn) { t.Error("a connection reached sandboxd's own listener") })
	for _, number := range []int{int(own.Port()), sandboxtest.ClosedPort(t)} {
		_, listed := b.port(number)
		equal(t, listed, false)
		err := b.ConnectPort(t.Context(), sandbox.Endpoint{Port: number}, strings.NewReader("hello"), nil)
		hasCode(t, err, sandbox.CodePortClosed)
		check.Contains(t, err.Error(), fmt.Sprint("port ", number), "hermes sandbox ports")
	}
	for _, number := range []int{0, -1, 65536 + int(own.Port())} {
		hasCode(t, b.ConnectPort(t.Context(), sandbox.Endpoint{Port: number}, nil, nil), sandbox.CodeInvalid)
	}
}

func TestPortsNeedTodaysSandboxdAndEndNoJobToGetIt(t *testing.T) {
	b := newReleasedBox(t)
	id := b.start("until [ -e end ]; do sleep 0.05; done")
	b.reopen(b.Backend(), sandbox.Hooks{})
	_, err := b.Ports(t.Context(), "")
	hasCode(t, err, sandbox.CodeOutdated)
	b.sh("touch end")
	job, err := b.WaitJob(t.Context(), id)
	check.Must(t, err)
	equal(t, job.State, sandbox.JobExited)
	eventually(t, "the ports", func() bool { _, err := b.Ports(t.Context(), ""); return err == nil })
}

// exposing returns a box that can make links, and a port that listens.
func exposing(t *testing.T) (*box, sandbox.Endpoint) {
	b := newBox(t)
	b.reopen(b.Backend(), sandbox.Hooks{Listener: func() (string, error) { return "0.0.0.0:8642", nil }})
	b.sh("true")
	return b, sandbox.Endpoint{Port: sandboxtest.ServeTCP(t, "127.0.0.1", echoAll)}
}

func (b *box) expose(to sandbox.Endpoint) sandbox.Link {
	b.t.Helper()
	link, err := b.Expose(b.t.Context(), to, 0)
	check.Must(b.t, err)
	return link
}

func (b *box) tokens() (tokens []string) {
	b.t.Helper()
	links, err := b.Links(b.t.Context())
	check.Must(b.t, err)
	for _, link := range links {
		tokens = append(tokens, link.Token)
	}
	return tokens
}

func TestLinksAreRevokedByTokenPortOrPurge(t *testing.T) {
	b, to := exposing(t)
	check.Must(t, b.run(sandbox.Command{Task: "other", Line: "true"}).err)
	first, second, other := b.expose(to), b.expose(to), b.expose(sandbox.Endpoint{Task: "other", Port: to.Port})
	equal(t, first.URL, "http://"+first.Token+".localhost:8642/")
	equal(t, first.ExpiresAt.Sub(first.CreatedAt), time.Hour)
	equal(t, len(b.tokens()), 3)

	// Neither a server nor sound settings are needed to revoke.
	b.reopen(b.Backend(), sandbox.Hooks{})
	_, err := b.Expose(t.Context(), to, 0)
	hasCode(t, err, sandbox.CodeNoListener)
	b.Configure(t, "timeout: soon")
	for _, step := range [][2]string{{" " + strings.ToUpper(first.URL) + "page\r\n", first.Token}, {fmt.Sprint(to.Port), second.Token}} {
		which, err := sandbox.ParseLinkFilter("", step[0])
		check.Must(t, err)
		revoked, err := b.Unexpose(t.Context(), which)
		check.Must(t, err)
		equal(t, len(revoked), 1)
		equal(t, revoked[0].Token, step[1])
		_, err = b.Unexpose(t.Context(), which)
		hasCode(t, err, sandbox.CodeNotFound)
	}

	b.Configure(t, "")
	check.Must(t, b.Reset(t.Context(), "other", false))
	equal(t, fmt.Sprint(b.tokens()), "["+other.Token+"]")
	check.Must(t, b.Reset(t.Context(), "other", true))
	equal(t, len(b.tokens()), 0)
}

func TestAFileThatCannotBeReadKeepsNoLinkAlive(t *testing.T) {
	b, to := exposing(t)
	link := b.expose(to)
	loop := filepath.Join(paths.Links(b.Home), strings.Repeat("2", len(link.Token)))
	check.Must(t, os.Symlink(loop, loop))
	revoked, err := b.Unexpose(t.Context(), sandbox.LinkFilter{All: true})
	contains(t, err, "cannot read a link")
	equal(t, len(revoked), 1)
	_, err = sandbox.LinkDir(paths.Links(b.Home)).Find(link.Token)
	hasCode(t, err, sandbox.CodeNotFound)
}

func TestARefusedLinkIsNotKept(t *testing.T) {
	b, to := exposing(t)
	_, err := b.Expose(t.Context(), sandbox.Endpoint{Port: sandboxtest.ClosedPort(t)}, 0)
	hasCode(t, err, sandbox.CodePortClosed)
	for _, life := range []time.Duration{-time.Hour, time.Millisecond, sandbox.MaxLinkLife + 1} {
		_, err = b.Expose(t.Context(), to, life)
		hasCode(t, err, sandbox.CodeInvalid)
	}
	equal(t, len(b.tokens()), 0)

	link := b.expose(to)
	dir := paths.Links(b.Home)
	saved, err := os.ReadFile(filepath.Join(dir, link.Token))
	check.Must(t, err)
	for i := range sandbox.MaxLinks - 1 {
		token := fmt.Sprintf("%c%c%s", 'a'+i/26, 'a'+i%26, strings.Repeat("a", 24))
		check.Must(t, os.WriteFile(filepath.Join(dir, token), bytes.ReplaceAll(saved, []byte(link.Token), []byte(token)), 0o600))
	}
	_, err = b.Expose(t.Context(), to, 0)
	hasCode(t, err, sandbox.CodeTooManyLinks)

	// A damaged file costs its own link, and no other.
	check.Must(t, os.WriteFile(filepath.Join(dir, link.Token), saved[:len(saved)/2], 0o600))
	equal(t, len(b.tokens()), sandbox.MaxLinks-1)
}
