//go:build e2e

package soak_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
)

const (
	hiddenSecret = secret + "hidden"
	// request asks the sandbox's proxy for a page, with the hidden variable in a header, and prints the answer's status.
	request = `proxy=${HTTP_PROXY#http://}; exec 3<>/dev/tcp/${proxy%%:*}/${proxy#*:} &&
printf 'GET http://%[1]s/ HTTP/1.1\r\nHost: %[1]s\r\nToken: %%s\r\nConnection: close\r\n\r\n' "$HIDDEN" >&3 && read -r _ status _ <&3; echo "$status $HIDDEN"`
)

// site is a network of the test's own, with three servers. One sandbox has rules about them.
type site struct {
	network, profile string
	// trusted is always allowed and gets the secret, switched is allowed while open is true, and forbidden never is.
	trusted, switched, forbidden netip.AddrPort
	open                         bool

	// served counts the requests that reached trusted, and refused those that the rules kept from forbidden.
	served, refused atomic.Int64
}

func newSite(t *testing.T, profile string) *site {
	s := &site{network: harness.Name(), profile: profile}
	harness.Docker(t, "network", "create", "--internal", "--label", harness.Label+"="+t.Name(), s.network).OK()
	t.Cleanup(func() { harness.Docker(t, "network", "rm", s.network) })
	subnet := harness.Docker(t, "network", "inspect", "--format", "{{(index .IPAM.Config 0).Subnet}}", s.network).OK()
	serve := func(check func(token string)) netip.AddrPort {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParsePrefix(subnet).Addr().Next(), 0)))
		harness.Must(t, err)
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { check(r.Header.Get("Token")) })}
		t.Cleanup(func() { server.Close() })
		go server.Serve(listener) //nolint:errcheck // It ends with the test.
		return netip.MustParseAddrPort(listener.Addr().String())
	}
	s.trusted = serve(func(token string) {
		if s.served.Add(1); token != hiddenSecret {
			t.Errorf("the trusted server got the token %q", token)
		}
	})
	s.switched = serve(func(token string) { noSecret(t, "a request to a server that is only allowed", token) })
	s.forbidden = serve(func(string) { t.Error("a request reached the forbidden server") })
	return s
}

// rules returns keys for a flow mapping under terminal.
func (s *site) rules() string {
	return fmt.Sprintf(`egress_secrets: {HIDDEN: ["http://%s"]}, egress_allow: [%s]`, s.trusted, either(s.open, fmt.Sprintf(`"%s"`, s.switched), ""))
}

// ask returns the status that a request from the sandbox got, or nothing if a fault hit it.
func (s *site) ask(t *testing.T, l *containerRun, server netip.AddrPort) (status string) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	var output strings.Builder
	_, err := l.gateway(s.profile).Exec(ctx, sandbox.Command{Line: fmt.Sprintf(request, server), Stateless: true}, sandbox.Streams{Stdout: &output})
	if ctx.Err() != nil && t.Context().Err() == nil {
		t.Errorf("a request to %s hung", server)
	}
	noSecret(t, "the sandbox's environment", output.String())
	if err == nil {
		status, _, _ = strings.Cut(output.String(), " ")
	}
	return status
}

// run is the steady load. The servers check what reaches them.
func (s *site) run(t *testing.T, l *containerRun) {
	s.ask(t, l, s.trusted)
	if s.ask(t, l, s.forbidden) == "403" {
		s.refused.Add(1)
	}
}

// editRules requires that an edit holds for the next command.
func (s *soak) editRules() {
	if s.disk.full {
		return
	}
	s.site.open = !s.site.open
	s.note("%s a server", either(s.site.open, "allow", "stop allowing"))
	s.saveSettings(s.boxes[egressBox])
	if status := s.site.ask(s.t, s.containerRun, s.site.switched); status == either(s.site.open, "403", "200") {
		s.t.Errorf("the next request got %s", status)
	}
}

// checkEgress requires that the sandbox's network is back, with the rules as they were last saved.
func (s *soak) checkEgress() {
	for server, want := range map[netip.AddrPort]string{s.site.trusted: "200", s.site.forbidden: "403", s.site.switched: either(s.site.open, "200", "403")} {
		s.await(func() error {
			if status := s.site.ask(s.t, s.containerRun, server); status != want {
				return fmt.Errorf("a request to %s gets %q, want %s", server, status, want)
			}
			return nil
		})
	}
}
