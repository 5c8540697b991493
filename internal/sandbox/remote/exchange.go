package remote

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"hermes-supervisor/internal/sandbox"
)

// upgradeTimeout is how long a gateway that is stuck keeps a caller from doing the work itself.
const upgradeTimeout = 5 * time.Second

// errBroken means that the connection ended after the call was sent and before its answer.
var errBroken = errors.New("the gateway went away")

// Dial connects to the gateway that made this socket. A file system that reuses inodes, such as
// fuse-overlayfs, can make a dead gateway's socket lead to another profile's.
func Dial(ctx context.Context, socket string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	if bound := conn.RemoteAddr().String(); filepath.Base(bound) != filepath.Base(socket) {
		_ = conn.Close()
		return nil, fmt.Errorf("%s is left over, and leads to %s", socket, bound)
	}
	return conn, nil
}

// connect returns an upgraded connection. After an error, no call was sent.
func connect(ctx context.Context, socket string) (*link, error) {
	conn, err := Dial(ctx, socket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	l := &link{conn: conn, in: bufio.NewReader(conn)}
	if err := upgrade(l); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return l, nil
}

func upgrade(l *link) error {
	_ = l.conn.SetDeadline(time.Now().Add(upgradeTimeout))
	if _, err := io.WriteString(l.conn, "POST "+Path+" HTTP/1.1\r\nHost: gateway\r\nConnection: Upgrade\r\nUpgrade: "+Protocol+"\r\n\r\n"); err != nil {
		return err
	}
	resp, err := http.ReadResponse(l.in, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return fmt.Errorf("the gateway answered %s", resp.Status)
	}
	return l.conn.SetDeadline(time.Time{})
}

// exchange sends the call, serves its streams and returns its answer. It closes the link.
func exchange(parent context.Context, l *link, c call, streams sandbox.Streams) (answer, error) {
	defer l.conn.Close()
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	// Half a close ends the call, and leaves the way open for the word that it has ended.
	defer context.AfterFunc(ctx, func() {
		if conn, ok := l.conn.(*net.UnixConn); ok {
			_ = conn.CloseWrite()
		}
		_ = l.conn.SetDeadline(time.Now().Add(lingerTimeout))
	})()

	c.Input = streams.Stdin != nil
	// If this fails, reading tells why: the gateway refused the call, or is gone.
	_ = sendJSON(l, kindCall, c)
	wants := make(chan struct{}, 1)
	if c.Input {
		go feed(ctx, cancel, l, streams.Stdin, wants)
	}
	if streams.Resize != nil {
		go relaySizes(ctx, l, streams.Resize)
	}
	a, err := collect(l, streams, wants)
	switch {
	case err == nil && a.Error == nil:
		return a, nil
	case parent.Err() != nil:
		return a, parent.Err()
	case ctx.Err() != nil:
		return a, context.Cause(ctx)
	case err != nil:
		return a, err
	}
	return a, a.Error
}

// feed answers each request for input. A read error ends the call, so half a file is never kept.
func feed(ctx context.Context, fail context.CancelCauseFunc, l *link, from io.Reader, wants <-chan struct{}) {
	buf := make([]byte, chunkSize)
	var err error
	for {
		select {
		case <-wants:
		case <-ctx.Done():
			return
		}
		n := 0
		for n == 0 && err == nil {
			n, err = from.Read(buf)
		}
		if n == 0 && !errors.Is(err, io.EOF) {
			fail(err)
			return
		}
		if l.send(kindInput, buf[:n]) != nil || n == 0 {
			return
		}
	}
}

func relaySizes(ctx context.Context, l *link, sizes <-chan sandbox.Size) {
	for {
		select {
		case size, open := <-sizes:
			if !open || sendJSON(l, kindResize, size) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// collect passes on what the gateway sends, up to the answer.
func collect(l *link, streams sandbox.Streams, wants chan<- struct{}) (a answer, err error) {
	for err == nil {
		k, payload, readErr := l.receive()
		switch {
		case readErr != nil:
			return a, errBroken
		case k == kindAnswer:
			err = json.Unmarshal(payload, &a)
			return a, err
		case k == kindWant && len(wants) == 0:
			wants <- struct{}{}
		case k == kindStdout && streams.Stdout != nil:
			_, err = streams.Stdout.Write(payload)
		case k == kindStderr && streams.Stderr != nil:
			_, err = streams.Stderr.Write(payload)
		case k == kindNotice && streams.Notice != nil:
			streams.Notice(string(payload))
		case k == kindProgress && streams.Progress != nil:
			streams.Progress(string(payload))
		}
	}
	return a, err
}
