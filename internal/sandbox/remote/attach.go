package remote

import (
	"cmp"
	"context"
	"io"
	"time"

	"hermes-supervisor/internal/sandbox"
)

// AttachJob implements sandbox.Service. It outlasts a gateway, by joining again where the output stopped.
func (c *Client) AttachJob(ctx context.Context, id string, opts sandbox.AttachOptions, streams sandbox.Streams) (sandbox.Output, error) {
	start, err := sandbox.ReplayStart(ctx, c, id, opts.Offset)
	if err != nil {
		return sandbox.Output{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var typed *readAhead
	if streams.Stdin != nil {
		typed = startReading(ctx, streams.Stdin)
	}
	seen := &position{w: cmp.Or(streams.Stdout, io.Discard), offset: start.Next}
	streams.Stdout = seen
	for attempt := 1; ; attempt++ {
		attached, detach := context.WithCancel(ctx)
		if typed != nil {
			streams.Stdin = &borrowedInput{source: typed, until: attached}
		}
		opts.Offset = seen.offset
		began := time.Now()
		output, err := c.Handler.AttachJob(attached, id, opts, streams)
		detach()
		if sandbox.CodeOf(err) != sandbox.CodeClosed || attempt == attempts {
			output.Skipped += start.Skipped
			return output, err
		}
		if opts.Size = (sandbox.Size{}); time.Since(began) > time.Second {
			attempt = 0 // Only failures in a row count.
		}
	}
}

// readAhead reads an input for several connections in turn. If each read it for itself, the read that
// a broken one left waiting would swallow the next key.
type readAhead struct {
	chunks chan []byte
	// err is set before chunks is closed.
	err error
}

func startReading(ctx context.Context, source io.Reader) *readAhead {
	r := &readAhead{chunks: make(chan []byte, 64)}
	go func() {
		defer close(r.chunks)
		for buffer := make([]byte, 32<<10); r.err == nil; {
			var n int
			n, r.err = source.Read(buffer)
			select {
			case r.chunks <- append([]byte(nil), buffer[:n]...):
			case <-ctx.Done():
				r.err = ctx.Err()
			}
		}
	}()
	return r
}

// borrowedInput is one connection's view of a readAhead.
type borrowedInput struct {
	source *readAhead
	until  context.Context // It is the connection's own lifetime.
	rest   []byte
}

func (b *borrowedInput) Read(p []byte) (int, error) {
	for len(b.rest) == 0 {
		var open bool
		select {
		case <-b.until.Done():
			return 0, b.until.Err()
		case b.rest, open = <-b.source.chunks:
		}
		if !open {
			return 0, b.source.err
		}
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}
