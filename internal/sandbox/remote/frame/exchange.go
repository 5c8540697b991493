package frame

import (
	"context"
	"errors"
	"io"
	"net"
	"time"
)

// ErrBroken means that the connection ended after the call was sent and before its answer.
var ErrBroken = errors.New("the sandbox server went away")

// Streams are the caller's side of a call. Any field may be nil.
type Streams struct {
	Stdin            io.Reader
	Stdout, Stderr   io.Writer
	Notice, Progress func(line string)
	// Sent is called once the call is on its way, and other frames may follow it. Its context ends
	// with the exchange.
	Sent func(ctx context.Context)
}

// Exchange sends a call, serves its streams and closes the connection. It returns the answer if one
// came, and an error if the exchange was cut short; after an interruption there may be both.
func (c *Conn) Exchange(ctx context.Context, call []byte, streams Streams) ([]byte, error) {
	defer c.Socket.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Closing the write side ends the call, and still lets the server say that it has ended.
	defer context.AfterFunc(ctx, func() {
		if conn, ok := c.Socket.(*net.UnixConn); ok {
			_ = conn.CloseWrite()
		}
		_ = c.Socket.SetDeadline(time.Now().Add(LingerTimeout))
	})()

	_ = c.Send(Call, call) // If this fails, reading tells why: the server refused the call, or is gone.
	wants := make(chan struct{}, InputWindow)
	if streams.Stdin != nil {
		c.WidenSendBuffer()
		go c.feed(ctx, cancel, streams.Stdin, wants)
	}
	if streams.Sent != nil {
		streams.Sent(ctx)
	}
	answer, err := c.collect(streams, wants)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return answer, err
}

// feed answers each request for input. A read error ends the call, so half a file is never kept.
func (c *Conn) feed(ctx context.Context, fail context.CancelCauseFunc, from io.Reader, wants <-chan struct{}) {
	buf := make([]byte, ChunkSize)
	var err error
	for {
		select {
		case <-wants:
		case <-ctx.Done():
			return
		}
		if pipe, ok := from.(Pipe); ok && err == nil {
			if size := min(pipe.Waiting(), ChunkSize); size >= spliceFrom {
				if err := c.sendFrom(pipe, buf[:size]); errors.Is(err, errInputTaken) {
					fail(err)
					return
				} else if err != nil {
					return
				}
				continue
			}
		}
		n := 0
		for n == 0 && err == nil {
			n, err = from.Read(buf)
		}
		if n == 0 && !errors.Is(err, io.EOF) {
			fail(err)
			return
		}
		if c.Send(Input, buf[:n]) != nil || n == 0 {
			return
		}
	}
}

// collect passes on what the server sends, up to the answer.
func (c *Conn) collect(streams Streams, wants chan<- struct{}) (answer []byte, err error) {
	for err == nil {
		kind, size, readErr := c.header()
		if pipe, ok := streams.Stdout.(Splicer); ok && kind == Stdout && size >= spliceFrom {
			err = c.splice(pipe, size)
			continue
		}
		var payload []byte
		if readErr == nil {
			payload, readErr = c.payload(size)
		}
		switch {
		case readErr != nil:
			return nil, ErrBroken
		case kind == Answer:
			return payload, nil
		case kind == Want && len(wants) < cap(wants):
			wants <- struct{}{}
		case kind == Stdout && streams.Stdout != nil:
			_, err = streams.Stdout.Write(payload)
		case kind == Stderr && streams.Stderr != nil:
			_, err = streams.Stderr.Write(payload)
		case kind == Notice && streams.Notice != nil:
			streams.Notice(string(payload))
		case kind == Progress && streams.Progress != nil:
			streams.Progress(string(payload))
		}
	}
	return nil, err
}
