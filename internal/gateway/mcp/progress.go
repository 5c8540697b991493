package mcp

import (
	"context"
	"fmt"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// heartbeat is the time between progress notifications. Many clients restart a call's timeout at each.
const heartbeat = 5 * time.Second

// startProgress tells a client that asked for progress that its call goes on, until stop returns. notify tells it
// about a step, and is nil if the client did not ask.
func startProgress(ctx context.Context, req *sdk.CallToolRequest) (notify func(line string), stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil, func() {}
	}
	var mu sync.Mutex
	var step float64
	notify = func(line string) {
		mu.Lock()
		defer mu.Unlock()
		step++
		_ = req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: step, Message: line})
	}
	var beating sync.WaitGroup
	stopped := make(chan struct{})
	beating.Go(func() {
		for started, tick := time.Now(), time.Tick(heartbeat); ; {
			select {
			case <-tick:
				notify(fmt.Sprintf("running for %s", time.Since(started).Round(time.Second)))
			case <-stopped:
				return
			}
		}
	})
	return notify, func() {
		close(stopped)
		beating.Wait()
	}
}
