package docker

import (
	"context"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
)

// probe is a question that a working engine answers quickly, however busy. A refusal is an
// answer; the call itself finds out what it means.
type probe struct {
	interval, timeout time.Duration
	send              func(context.Context, *client.Client)
}

func sendPing(ctx context.Context, c *client.Client) { _, _ = c.Ping(ctx) }

func listNothing(ctx context.Context, c *client.Client) {
	_, _ = listContainers(ctx, c, container.ListOptions{Filters: filters.NewArgs(filters.Arg("id", strings.Repeat("0", 64)))})
}

// watch asks until ctx ends, and ends it when the engine falls silent.
func (p probe) watch(ctx context.Context, c *client.Client, stop context.CancelCauseFunc) {
	for {
		silent := time.AfterFunc(p.timeout, func() { stop(errNoAnswer) })
		// Cancelling a probe just as it ends would close its connection under the next request.
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*p.timeout)
		p.send(asking, c)
		cancel()
		silent.Stop()
		select {
		case <-ctx.Done():
			return
		case <-time.After(p.interval):
		}
	}
}
