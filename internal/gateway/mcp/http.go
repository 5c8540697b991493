package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
)

const sessionHeader = "Mcp-Session-Id"

// Handler serves MCP over streamable HTTP, on the task that the query's "task" names. It keeps no sessions,
// so a client carries on across a restart and an abandoned one costs nothing.
//
// Before protocol 2026-07-28, a client cancels a call with a second request, which the SDK cannot match to
// the first without a session. So each client gets a session id that serves only to tell clients apart, and
// this handler does the matching.
type Handler struct {
	// sdk is built on first use: most gateways never get an MCP request.
	sdk func() http.Handler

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
	return &Handler{calls: map[callID]*context.CancelFunc{}, sdk: sync.OnceValue(func() http.Handler {
		server := newServer(service)
		return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
			Stateless:           true,
			MaxRequestBodyBytes: httpapi.MaxJSON,
			// The API key already stops DNS rebinding, and this check would reject a loopback proxy's Host
			// header.
			DisableLocalhostProtection: true,
		})
	})}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := httpapi.ReadBody(w, r)
	if err != nil {
		httpapi.WriteError(w, err)
		return
	}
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

	r = r.WithContext(context.WithValue(r.Context(), callerKey{}, caller{task: r.URL.Query().Get("task"), ctx: ctx}))
	r.Body = io.NopCloser(bytes.NewReader(body))
	h.sdk().ServeHTTP(w, r)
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
