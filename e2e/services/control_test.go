//go:build e2e

package services

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

// withSocket is a container whose control socket the test can reach without starting a process in it.
type withSocket struct {
	*harness.Container
	socket string
	client *control.Client
}

func startWithSocket(t *testing.T, options harness.Options) withSocket {
	t.Helper()
	dir := shortTempDir(t)
	options.Flags = append(options.Flags, "-v", dir+":/run/hermes")
	socket := filepath.Join(dir, "control.sock")
	return withSocket{Container: harness.Start(t, options), socket: socket, client: control.NewClient(socket)}
}

// shortTempDir leaves room for a socket's name within the length that its path may have.
func shortTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "run")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, os.RemoveAll(dir)) })
	return dir
}

func (s withSocket) dial(t *testing.T) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "unix", s.socket)
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s withSocket) send(t *testing.T, request string) net.Conn {
	t.Helper()
	conn := s.dial(t)
	_, err := io.WriteString(conn, request)
	harness.Must(t, err)
	return conn
}

func TestStalledClientsDoNotHoldUpOthers(t *testing.T) {
	t.Parallel()
	var services strings.Builder
	for i := range 2000 { // So that one status is more than a socket buffers.
		fmt.Fprintf(&services, "  off%d: {command: x, enabled: false}\n", i)
	}
	s := startWithSocket(t, plain(services.String()+"  web: {command: sleep infinity}"))
	var unfinished net.Conn
	for range 5 {
		s.dial(t)
		s.send(t, "GET /v1/status HTTP/1.1\r\nHost: x\r\n\r\n")
		s.send(t, "GET /v1/events?follow=1 HTTP/1.1\r\nHost: x\r\n\r\n")
		s.send(t, "POST /v1/reload HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n\r\n")
		unfinished = s.send(t, "GET /v1/status HTTP/1.1\r\nHos")
	}
	s.Hermes(t, "service", "restart", "web").Exits(0).Says("web is running")
	if _, err := io.Copy(io.Discard, unfinished); err != nil {
		t.Errorf("the unfinished request was not hung up on: %v", err)
	}
}

func TestBadRequestsGetAnErrorInJSON(t *testing.T) {
	t.Parallel()
	s := startWithSocket(t, plain("  web: {command: sleep infinity}"))
	for request, want := range map[string]string{
		"GET /":                                  "404 bad_request",
		"PUT /v1/services/new":                   "404 bad_request",
		"GET /v1/services/nope":                  "404 unknown_service",
		"POST /v1/services/web/explode":          "404 bad_request",
		"POST /v1/services/web/start?wait=maybe": "400 bad_request",
		"POST /v1/services/web/signal?signal=X":  "400 bad_request",
		"POST /v1/shutdown?code=256":             "400 bad_request",
	} {
		resp, err := http.ReadResponse(bufio.NewReader(s.send(t, request+" HTTP/1.0\r\n\r\n")), nil)
		harness.Must(t, err)
		var refusal control.Error
		harness.Must(t, json.NewDecoder(resp.Body).Decode(&refusal))
		harness.Must(t, resp.Body.Close())
		if got := fmt.Sprint(resp.StatusCode, " ", refusal.Code); got != want || refusal.Message == "" {
			t.Errorf("%s: %s %q, want %s", request, got, refusal.Message, want)
		}
	}
	harness.Must(t, s.client.Shutdown(t.Context(), 17))
	if code := s.Wait(t); code != 17 {
		t.Errorf("the exit code is %d, want 17", code)
	}
}

func TestOnlyRootAndTheServiceUserMayControl(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, plain("  web: {command: sleep infinity}"))
	otherUser := []string{"-u", "1234"}
	c.ExecWith(t, otherUser, "hermes", "service", "stop", "web").Exits(1).Says("no permission")
	c.Exec(t, "chmod", "666", "/run/hermes/control.sock").OK()
	c.ExecWith(t, otherUser, "hermes", "service", "stop", "web").Exits(1).Says("only root and the service user")
	c.ExecWith(t, []string{"-u", "hermes"}, "hermes", "service", "start", "web").Exits(0)
	c.ExecWith(t, []string{"-e", "HERMES_DOCKER_EXEC_AS_ROOT=1"}, "hermes", "service", "stop", "web").Exits(0)
}

// On fuse-overlayfs, the storage driver of rootless engines, one socket's name can come to stand for another.
func TestGatewaySocketsAreNeverOnFUSE(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	for _, upset := range []func(testing.TB){c.Restart, func(t testing.TB) { c.Kill(t); c.Start(t) }} {
		upset(t)
		c.WaitState(t, "gateway-default", "running")
		if kind := c.Exec(t, "stat", "-f", "-c", "%T", "/run/hermes/gateways/default.sock").OK(); strings.Contains(kind, "fuse") {
			t.Errorf("the socket is on %s", kind)
		}
	}
}
