// Package mcptest calls the MCP tools from tests, with a client library that is not the server's.
package mcptest

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/testutil/check"
)

// Versions are the newest protocol, and older ones that have a handshake and sessions.
var Versions = []string{mcp.LATEST_PROTOCOL_VERSION, mcp.LATEST_LEGACY_PROTOCOL_VERSION, "2025-03-26"}

// Client is a connected client, which is closed with the test.
type Client struct{ *client.Client }

// Connect starts a client that speaks this version of the protocol.
func Connect(t testing.TB, over transport.Interface, version string) Client {
	t.Helper()
	c := client.NewClient(over)
	check.Must(t, c.Start(context.WithoutCancel(t.Context())))
	t.Cleanup(func() { _ = c.Close() })
	result, err := c.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{
		ProtocolVersion: version, ClientInfo: mcp.Implementation{Name: "test", Version: "1"},
	}})
	check.Must(t, err)
	check.Equal(t, result.ProtocolVersion, version)
	return Client{c}
}

// OverHTTP connects to the MCP route of an API client's listener.
func OverHTTP(t testing.TB, to apitest.Client, path, version string) Client {
	t.Helper()
	over, err := transport.NewStreamableHTTP("http://gateway"+path, transport.WithHTTPBasicClient(to.HTTP),
		transport.WithHTTPHeaders(map[string]string{"Authorization": to.Header.Get("Authorization")}))
	check.Must(t, err)
	return Connect(t, over, version)
}

// Call calls a tool with arguments in JSON. Any goroutine may use it.
func (c Client) Call(ctx context.Context, tool, args string) (text string, isError bool, err error) {
	result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}})
	if err != nil {
		return "", false, err
	}
	for _, content := range result.Content {
		text += mcp.GetTextFromContent(content)
	}
	return text, result.IsError, nil
}

// OK requires a result that is no error and has each of the parts.
func (c Client) OK(t testing.TB, tool, args string, parts ...string) string {
	t.Helper()
	return c.expect(t, false, tool, args, parts)
}

// Fails requires a result that is marked as an error and has each of the parts.
func (c Client) Fails(t testing.TB, tool, args string, parts ...string) {
	t.Helper()
	c.expect(t, true, tool, args, parts)
}

func (c Client) expect(t testing.TB, wantError bool, tool, args string, parts []string) string {
	t.Helper()
	text, isError, err := c.Call(t.Context(), tool, args)
	if err != nil || isError != wantError {
		t.Fatalf("%s %.300s: got %.1000q, isError %t, %v", tool, args, text, isError, err)
	}
	check.Contains(t, text, parts...)
	return text
}
