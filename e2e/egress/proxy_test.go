//go:build e2e

package egress_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/testutil/check"
)

func TestTheServerUsesItsOwnProxy(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := newSite(t)
	var proxied []string
	s.serveTCP(t, 3128, func(conn net.Conn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || request.Method != http.MethodConnect {
			return
		}
		s.note(&proxied, request.Host)
		host, err := net.Dial("tcp", net.JoinHostPort(s.address.String(), request.URL.Port()))
		if err != nil {
			return
		}
		defer host.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(host, conn) //nolint:errcheck // Either side's end ends both.
		_, _ = io.Copy(conn, host)
	})
	s.point("outside"+domain, netip.Addr{}) // Only the proxy knows it.
	r := s.start(t, "tools", "egress_allow: [outside.example.test, inside.example.test]",
		harness.Options{Env: []string{"HTTPS_PROXY=http://proxy.example.test:3128", "NO_PROXY=inside.example.test"}})
	r.sh(t, get+"https://outside.example.test; "+get+"https://inside.example.test; "+get+"https://other.example.test").
		Says("hello from outside", "hello from inside", "403 Forbidden")
	check.Equal(t, s.saw(&proxied, "outside.example.test:443"), true)
	check.Equal(t, s.saw(&proxied, "inside") || s.saw(&proxied, "other"), false)
}
