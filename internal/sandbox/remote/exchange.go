package remote

import (
	"context"
	"encoding/json"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

// exchange sends the call, serves its streams and returns its answer. It closes the connection.
func exchange(ctx context.Context, conn *frame.Conn, c ops.Call, streams sandbox.Streams) (a ops.Answer, err error) {
	c.Input, c.Via = streams.Stdin != nil, audit.ViaOf(ctx)
	request, err := json.Marshal(c)
	if err != nil {
		_ = conn.Socket.Close()
		return a, err
	}
	relay := frame.Streams{Stdin: streams.Stdin, Stdout: streams.Stdout, Stderr: streams.Stderr, Notice: streams.Notice, Progress: streams.Progress}
	if streams.Resize != nil {
		relay.Sent = func(ctx context.Context) { go relaySizes(ctx, conn, streams.Resize) }
	}
	payload, err := conn.Exchange(ctx, request, relay)
	if payload != nil {
		if err := json.Unmarshal(payload, &a); err != nil || a.Error == nil {
			return a, err
		}
	}
	switch {
	case ctx.Err() != nil:
		return a, ctx.Err()
	case err != nil:
		return a, err
	}
	return a, a.Error
}

func relaySizes(ctx context.Context, conn *frame.Conn, sizes <-chan sandbox.Size) {
	for {
		select {
		case size, open := <-sizes:
			if !open || sendJSON(conn, frame.Resize, size) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
