package docker

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/image"

	"hermes-supervisor/internal/testutil/check"
)

// slowPulls returns a backend whose engine makes progress on each pull until finish is closed, and
// the context of each pull that the engine is asked for.
func slowPulls(t *testing.T, finish <-chan struct{}) (*Backend, <-chan context.Context) {
	pulls := make(chan context.Context, 8)
	b := backendIn(t.TempDir())
	b.engine = fakeEngine(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/images/create") {
			return
		}
		pulls <- r.Context()
		for {
			_, _ = io.WriteString(w, `{"status":"Downloading","id":"a","progressDetail":{"current":1,"total":2}}`)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-finish:
				return
			case <-r.Context().Done():
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
	return b, pulls
}

// giveUpOnPull waits for a pull as far as its first line of progress.
func giveUpOnPull(t *testing.T, b *Backend) {
	t.Helper()
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	err := b.awaitPull(ctx, "large", image.PullOptions{}, func(string) { giveUp() })
	check.Equal(t, errors.Is(err, context.Canceled), true)
}

func TestAPullGoesOnForTheNextCallerWhenTheFirstGivesUp(t *testing.T) {
	t.Parallel()
	finished, finish := context.WithCancel(t.Context())
	defer finish()
	b, pulls := slowPulls(t, finished.Done())
	giveUpOnPull(t, b)
	var said string
	check.Must(t, b.awaitPull(t.Context(), "large", image.PullOptions{}, func(line string) {
		said += line + "\n"
		finish()
	}))
	check.Contains(t, said, "downloaded 1B of 2B", "pulled")
	check.Equal(t, len(pulls), 1)
}

func TestClosingEndsAPull(t *testing.T) {
	t.Parallel()
	b, pulls := slowPulls(t, nil)
	giveUpOnPull(t, b)
	pull := <-pulls
	check.Must(t, b.Close(t.Context()))
	check.Eventually(t, "the end of the pull", func() bool { return pull.Err() != nil })
}
