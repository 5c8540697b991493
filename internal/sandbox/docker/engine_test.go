package docker

import (
	"context"
	"net/url"
	"testing"
	"time"

	"github.com/docker/docker/client"

	"hermes-supervisor/internal/check"
	"hermes-supervisor/internal/sandbox"
)

// net/http hands a connection on before its answer is delivered, so a request that is cancelled
// just then fails the next one with its own cause. That says nothing about a container.
func TestAnotherRequestsCancellationIsNoVerdictOfTheEngine(t *testing.T) {
	host := "unix://" + t.TempDir() + "/none"
	e := &engine{variable: func(string) string { return host }}
	defer e.close()
	for _, cause := range []error{context.Canceled, context.DeadlineExceeded, errSilent} {
		err := e.do(t.Context(), time.Minute, func(context.Context, *client.Client) error {
			return &url.Error{Op: "Get", URL: "/containers/x/json", Err: cause}
		})
		check.Equal(t, sandbox.CodeOf(err), sandbox.CodeNoEngine)
	}
}
