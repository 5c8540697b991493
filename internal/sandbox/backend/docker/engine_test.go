package docker

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

// net/http hands a connection on before its answer is delivered, so a request that is cancelled
// just then fails the next one with its own cause. That says nothing about a container.
func TestAnotherRequestsCancellationIsNoVerdictOfTheEngine(t *testing.T) {
	host := "unix://" + t.TempDir() + "/none"
	e := &engine{variable: func(string) string { return host }}
	defer e.close()
	for _, cause := range []error{context.Canceled, context.DeadlineExceeded, errNoAnswer} {
		err := e.do(t.Context(), time.Minute, func(context.Context, *client.Client) error {
			return &url.Error{Op: "Get", URL: "/containers/x/json", Err: cause}
		})
		check.Equal(t, sandbox.CodeOf(err), sandbox.CodeNoEngine)
	}
}

// fakeEngine answers pings, and leaves all else to handle.
func fakeEngine(t *testing.T, handle http.HandlerFunc) *engine {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", oldestAPI)
		if !strings.HasSuffix(r.URL.Path, "/_ping") {
			handle(w, r)
		}
	}))
	variables := map[string]string{"DOCKER_HOST": "tcp://" + server.Listener.Addr().String()}
	e := &engine{variable: func(name string) string { return variables[name] }}
	t.Cleanup(func() {
		e.close()
		server.CloseClientConnections()
		server.Close()
	})
	return e
}

func TestAnEngineThatAnswersOnlyPingsIsHung(t *testing.T) {
	t.Parallel()
	b := &Backend{engine: fakeEngine(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })}
	ctx, cancel := context.WithTimeout(t.Context(), changeTimeout/2)
	defer cancel()
	err := b.resume(ctx, "a")
	check.Equal(t, sandbox.CodeOf(err), sandbox.CodeNoEngine)
	check.Contains(t, err.Error(), "not answering")
}

func TestASlowCallToAnEngineThatWorksGetsItsTime(t *testing.T) {
	t.Parallel()
	b := &Backend{engine: fakeEngine(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			time.Sleep(queryTimeout + time.Second)
		}
		_, _ = io.WriteString(w, "[]")
	})}
	check.Must(t, b.resume(t.Context(), "a"))
}
