package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"hermes-supervisor/internal/text/parse"
)

// AddressVariable holds the address on which the shipped configuration serves the metrics.
const AddressVariable = "HERMES_METRICS_ADDR"

const (
	maxConnections = 64
	clientTimeout  = 30 * time.Second
)

// ParseAddress reads host:port, :port or a bare port. Without a host it is every address.
func ParseAddress(text string) (string, error) {
	address, ok := parse.ListenAddress(text)
	if !ok {
		return "", fmt.Errorf("%q is not an address for the metrics; set %s to one like :9120 or 127.0.0.1:9120", strings.TrimSpace(text), AddressVariable)
	}
	return address, nil
}

// ServeHTTP answers with one scrape, or with 503 when the supervisor cannot be asked.
func (c *Collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text, err := c.Text(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(text) // A scraper that has left needs no answer.
}

// Serve serves /metrics, and nothing else, until ctx ends.
func (c *Collector) Serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", c)
	mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	server := &http.Server{Handler: mux, ReadTimeout: clientTimeout, WriteTimeout: clientTimeout, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("the metrics are no longer served: %w", err)
	}
	return nil
}
