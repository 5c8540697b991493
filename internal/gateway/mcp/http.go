package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/bom"
)

const sessionHeader = "Mcp-Session-Id"

// Handler serves MCP over streamable HTTP, on the task that the query's "task" names. It keeps no sessions,
// so a client carries on across a restart and an abandoned one costs nothing.
//
// Before protocol 2026-07-28, a client cancels a call with a second request, which the SDK cannot match to
// the first without a session. So each client gets a session id that serves only to tell clients apart, and
// this handler does the matching.
type Handler struct {
	// events answers with an event stream, and plain with one JSON message.
	events, plain http.Handler

	mu    sync.Mutex
	calls map[callID]*context.CancelFunc
}

type callID struct{ session, request string }

// message holds the fields of a JSON-RPC message that cancellation needs.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		RequestID json.RawMessage `json:"requestId"`
	} `json:"params"`
}

// NewHandler returns the handler. It does not authenticate the caller.
func NewHandler(service sandbox.Service) *Handler {
	// The server is built on first use: most gateways never get an MCP request.
	server := sync.OnceValue(func() *sdk.Server { return newServer(service) })
	handler := func(plainJSON bool) http.Handler {
		return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server() }, &sdk.StreamableHTTPOptions{
			Stateless:           true,
			JSONResponse:        plainJSON,
			MaxRequestBodyBytes: httpapi.MaxJSON,
			// The API key already stops DNS rebinding, and this check would reject a loopback proxy's Host
			// header.
			DisableLocalhostProtection: true,
		})
	}
	return &Handler{calls: map[callID]*context.CancelFunc{}, events: handler(false), plain: handler(true)}
}

// isForeign reports whether a request comes from a web page that is neither this server's nor on the browser's own
// machine. A desktop application's own scheme, such as vscode-file:, is no web page.
func isForeign(r *http.Request) bool {
	if r.Header.Get("Origin") == "" {
		return false
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	if err != nil || origin.Host == "" {
		return true
	}
	address, _ := netip.ParseAddr(origin.Hostname())
	local := address.IsLoopback() || origin.Hostname() == "localhost"
	return (origin.Scheme == "http" || origin.Scheme == "https") && !local && !strings.EqualFold(origin.Host, r.Host)
}

// responder picks an event stream, which can carry progress, for a client that accepts one.
func (h *Handler) responder(r *http.Request) http.Handler {
	accepted := strings.ToLower(strings.Join(r.Header.Values("Accept"), ","))
	wildcard := strings.Contains(accepted, "*/*") || strings.Contains(accepted, "text/*")
	if wildcard || strings.Contains(accepted, "text/event-stream") {
		return h.events
	}
	return h.plain
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if isForeign(r) {
		httpapi.WriteError(w, sandbox.Errorf(sandbox.CodePermission, "a web page at %.100q may not use MCP; open it on localhost, or have a proxy remove the Origin header", r.Header.Get("Origin")))
		return
	}
	body, err := httpapi.ReadBody(w, r)
	if err != nil {
		httpapi.WriteError(w, err)
		return
	}
	body = bom.Trim(body)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()

	var m message
	_ = json.Unmarshal(body, &m) // The SDK reports a body that is not a message.
	switch session := r.Header.Get(sessionHeader); {
	case m.Method == "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case m.Method == "tools/call" && session != "":
		defer h.track(callID{session, string(m.ID)}, &cancel)()
	case m.Method == "notifications/cancelled":
		h.cancel(callID{session, string(m.Params.RequestID)})
	}

	responder := h.responder(r)
	r = r.Clone(context.WithValue(r.Context(), callerKey{}, caller{task: r.URL.Query().Get("task"), ctx: ctx}))
	r.Body = io.NopCloser(bytes.NewReader(body))
	// The SDK insists on these, which a plain client such as curl does not send.
	r.Header.Set("Accept", "application/json, text/event-stream")
	r.Header.Set("Content-Type", "application/json")
	responder.ServeHTTP(w, r)
}

func (h *Handler) track(id callID, cancel *context.CancelFunc) (forget func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls[id] = cancel
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.calls[id] == cancel {
			delete(h.calls, id)
		}
	}
}

func (h *Handler) cancel(id callID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if cancel := h.calls[id]; cancel != nil {
		(*cancel)()
	}
}
