package mcp_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"hermes-supervisor/e2e/interop/mcptest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

func TestAModelSeesAndRevokesOnlyItsOwnTasksLinks(t *testing.T) {
	f := newFixture(t)
	f.pool = f.Open(t, f.Backend(), sandbox.Hooks{Listener: func() (string, error) { return "0.0.0.0:8642", nil }})
	c, other := f.stdio(t, "", mcptest.Versions[0]), f.http(t, "other", mcptest.Versions[0])
	c.OK(t, "ports", `{"action": "list"}`, "Nothing listens")
	c.OK(t, "terminal", `{"command": "true"}`)
	port := sandboxtest.ServeTCP(t, "127.0.0.1", func(*net.TCPConn) {})
	call := func(action string, port int) string {
		return fmt.Sprintf(`{"action": %q, "port": "%d", "seconds": 600}`, action, port)
	}

	link, _, _ := strings.Cut(c.OK(t, "ports", call("expose", port), ".localhost:8642/", "10m"), "\n")
	c.OK(t, "ports", `{"action": "list"}`, fmt.Sprintf("%d  127.0.0.1", port), link)
	check.Equal(t, strings.Contains(other.OK(t, "ports", `{"action": "list"}`), link), false)
	other.Fails(t, "ports", call("unexpose", port), "has no link")
	c.OK(t, "ports", call("unexpose", port), "Revoked 1 link")

	c.Fails(t, "ports", call("expose", sandboxtest.ClosedPort(t)), "nothing listens", "background=true")
	c.Fails(t, "ports", `{"action": "expose"}`, "needs the port")
	c.Fails(t, "ports", `{"action": "kill"}`, "one of [list expose unexpose]")
}
