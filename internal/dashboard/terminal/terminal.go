// Package terminal connects a browser's WebSocket to a shell or a job in a sandbox. The terminal emulator, Charm's vt,
// runs here: the browser sends keys and gets rows of styled text. So no escape sequence from a sandbox
// reaches the browser, and a slow browser skips frames instead of blocking the shell.
package terminal

import (
	"context"
	"io"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"hermes-supervisor/internal/sandbox"
)

const (
	// messageLimit bounds a paste.
	messageLimit = 1 << 20
	frameGap     = 25 * time.Millisecond
	// pingEvery keeps a proxy from closing an idle socket, and detects a browser that has gone.
	pingEvery     = 25 * time.Second
	clientTimeout = time.Minute
)

// Serve shows a program until it ends, the browser leaves or ctx ends.
// The browser's first message gives the size.
func Serve(ctx context.Context, conn *websocket.Conn, program Program) {
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(messageLimit)
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	size, ok := firstSize(ctx, conn)
	if !ok {
		return
	}
	s := newScreen(size)
	defer s.closeInput()
	stdin, typed := io.Pipe()
	defer stdin.Close()
	sizes, ended := make(chan sandbox.Size, 1), make(chan struct{})

	go s.copyInput(typed)
	go func() {
		defer hangUp()
		receive(ctx, conn, s, sizes)
	}()
	go func() {
		defer close(ended)
		ending, err := program(ctx, size, sandbox.Streams{Stdin: stdin, Stdout: s, Resize: sizes, Notice: s.notice, Progress: s.notice})
		if err != nil {
			ending = err.Error()
		}
		s.notice("\n" + ending)
	}()
	if sendFrames(ctx, conn, s, ended) == nil {
		_ = conn.Close(websocket.StatusNormalClosure, "")
	}
	hangUp()
	<-ended
}

func firstSize(ctx context.Context, conn *websocket.Conn) (sandbox.Size, bool) {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	var first input
	if wsjson.Read(ctx, conn, &first) != nil || first.Size == nil {
		return sandbox.Size{}, false
	}
	return clamp(*first.Size), true
}

func receive(ctx context.Context, conn *websocket.Conn, s *screen, sizes chan sandbox.Size) {
	for err := error(nil); err == nil; {
		var in input
		if wsjson.Read(ctx, conn, &in) != nil {
			return
		}
		if in.Size == nil {
			err = s.update(in.send)
			continue
		}
		size := clamp(*in.Size)
		err = s.resize(size)
		select {
		case <-sizes: // Only the latest size matters.
		default:
		}
		sizes <- size
	}
}

// sendFrames sends screen updates until the shell ends, and returns nil after the last one.
func sendFrames(ctx context.Context, conn *websocket.Conn, s *screen, ended <-chan struct{}) error {
	within := func(step func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, clientTimeout)
		defer cancel()
		return step(ctx)
	}
	send := func(ctx context.Context) error { return wsjson.Write(ctx, conn, s.frame()) }
	ping := time.NewTicker(pingEvery)
	defer ping.Stop()
	for {
		var err error
		select {
		case <-ended:
			return within(send)
		case <-ping.C:
			err = within(conn.Ping)
		case <-s.changed:
			err = within(send)
			time.Sleep(frameGap)
		}
		if err != nil {
			return err
		}
	}
}
