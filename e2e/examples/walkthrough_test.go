//go:build e2e

package examples

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/testutil/check"
)

// TestWalkthrough runs the page's blocks in one shell. Only the names of images, the container and the addresses are the test's own.
func TestWalkthrough(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "walkthrough.md"))
	harness.Must(t, err)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}

	home := t.TempDir()
	data := filepath.Join(home, "agents", "data")
	// This container only reserves a name, and has the page's one and its sandboxes removed at the end.
	c := harness.Create(t, harness.Options{Docker: true, Data: &harness.Data{Source: data, Dir: data}})
	harness.Docker(t, "rm", c.Name).OK()
	alertURL, alerts := receiveAlerts(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	harness.Must(t, free.Close())

	text := strings.NewReplacer(
		"--name hermes ", "--name "+c.Name+" --label "+harness.Label+" ",
		"exec hermes ", "exec "+c.Name+" ", "-i hermes ", "-i "+c.Name+" ", "stop hermes", "stop "+c.Name, "rm hermes", "rm "+c.Name,
		"hermes-supervisor:dev", harness.Image(), "python:3.12-slim", c.SandboxImage,
		"127.0.0.1:8640", free.Addr().String(), "https://hooks.example.com/TOKEN", alertURL,
	).Replace(script.String())
	result := harness.Spawn(t, "env", "HOME="+home, "bash", "-euxc", text).WaitUpTo(3 * harness.Timeout).Exits(0)
	check.Contains(t, result.Stdout, "packages.example.com", "2 notes.txt", "restored: first draft", "upgraded: first draft", "gateway-writer")
	select {
	case alert := <-alerts:
		check.Contains(t, alert, `"test"`)
	default:
		t.Error("no alert arrived")
	}
	c.Hermes(t, "-p", "writer", "egress", "check", "git.example.com").Exits(1)
	c.WaitState(t, "gateway-writer", "running")
}

// receiveAlerts listens where containers on the default bridge reach the host.
func receiveAlerts(t *testing.T) (url string, bodies <-chan string) {
	subnet := harness.Docker(t, "network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Subnet}}").OK()
	listener, err := net.Listen("tcp", net.JoinHostPort(netip.MustParsePrefix(subnet).Addr().Next().String(), "0"))
	harness.Must(t, err)
	received := make(chan string, 1)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case received <- string(body):
		default:
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, received
}
