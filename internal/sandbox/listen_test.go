package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/testutil/check"
)

var anyLoopbackPort = netip.MustParseAddrPort("127.0.0.1:0")

// listen listens in the sandbox until the test ends or stop is called.
func (b *box) listen(serve func(netip.AddrPort, net.Conn)) (address netip.AddrPort, stop func()) {
	b.t.Helper()
	ctx, cancel := context.WithCancel(b.t.Context())
	ready, ended := make(chan netip.AddrPort, 1), make(chan error, 1)
	go func() {
		ended <- b.Listen(ctx, sandbox.Listener{Address: anyLoopbackPort, Ready: func(at netip.AddrPort) { ready <- at }, Serve: serve})
	}()
	select {
	case address = <-ready:
	case err := <-ended:
		b.t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		equal(b.t, <-ended, context.Canceled)
	})
	b.t.Cleanup(stop)
	return address, stop
}

func dial(t *testing.T, address netip.AddrPort) *net.TCPConn {
	t.Helper()
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(address))
	check.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	check.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func TestAConnectionInTheSandboxIsServedHere(t *testing.T) {
	b := newBox(t)
	address, stop := b.listen(func(dialled netip.AddrPort, conn net.Conn) {
		if asked, err := io.ReadAll(conn); err == nil {
			fmt.Fprintf(conn, "%s %s", dialled, asked)
		}
	})
	conn, data := dial(t, address), noise(5<<20)
	_, err := conn.Write(data)
	check.Must(t, errors.Join(err, conn.CloseWrite()))
	answer, err := io.ReadAll(conn)
	check.Must(t, err)
	equal(t, string(answer) == address.String()+" "+string(data), true)
	contains(t, b.Listen(t.Context(), sandbox.Listener{Address: address}), "already in use")

	open := dial(t, address)
	stop()
	_, err = open.Read(make([]byte, 1))
	equal(t, errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET), true)
	b.sh(":")
}

func TestConnectionsPastTheLimitWait(t *testing.T) {
	b := newBox(t)
	var served atomic.Int32
	address, _ := b.listen(func(_ netip.AddrPort, conn net.Conn) {
		served.Add(1)
		_, _ = io.Copy(io.Discard, conn)
	})
	first := dial(t, address)
	for range wire.MaxIncoming {
		dial(t, address)
	}
	eventually(t, "the limit", func() bool { return served.Load() >= wire.MaxIncoming })
	b.sh(":")
	equal(t, served.Load(), wire.MaxIncoming)
	first.Close()
	eventually(t, "the connection that waited", func() bool { return served.Load() > wire.MaxIncoming })
}
