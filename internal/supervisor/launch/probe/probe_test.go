package probe

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

func TestHTTPGoesByTheFinalStatus(t *testing.T) {
	routes := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/down", http.StatusFound)
		case "/down":
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/private":
			if _, password, _ := r.BasicAuth(); password != "word" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		case "/endless":
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case "/huge":
			w.Header().Set("Filler", strings.Repeat("x", maxHeaderBytes))
		}
	})
	plain, secure, local := httptest.NewServer(routes), httptest.NewTLSServer(routes), &http.Server{Handler: routes}
	defer plain.Close()
	defer secure.Close()
	defer local.Close()
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = local.Serve(listener) }()

	for _, c := range []struct {
		url, socket string
		passes      bool
	}{
		{plain.URL, "", true},
		{secure.URL, "", true},
		{"http://gateway/health", socket, true},
		{plain.URL + "/moved", "", true},
		{plain.URL + "/endless", "", true},
		{strings.Replace(plain.URL, "//", "//me:word@", 1) + "/private", "", true},
		{plain.URL + "/private", "", false},
		{plain.URL + "/down", "", false},
		{plain.URL + "/huge", "", false},
	} {
		if err := HTTP(t.Context(), c.url, c.socket); (err == nil) != c.passes {
			t.Errorf("%s: got %v", c.url, err)
		}
	}
}

func TestHTTPEndsWithItsContextWhenNoAnswerComes(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer silent.Close()
	if err := HTTP(ctx, silent.URL, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
