package sandboxd

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"

	"hermes-supervisor/internal/sandbox/wire"
)

// listenTCP passes the connections to an address on to the client, until it leaves.
func (s *server) listenTCP(c *channel) (wire.Done, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(c.request.Address))
	if err != nil {
		return wire.Done{}, cannot("listen on", c.request.Address.String(), err)
	}
	context.AfterFunc(c.left, func() { listener.Close() })
	if err := wire.Send(c.out, wire.KindEntry, addressOf(listener.Addr())); err != nil {
		return wire.Done{}, err
	}
	// Past the limit, connections wait in the kernel's backlog.
	for slots := make(semaphore, wire.MaxIncoming); ; {
		slots.acquire()
		conn, err := listener.AcceptTCP()
		if err != nil {
			return wire.Done{}, cannot("accept on", c.request.Address.String(), err)
		}
		go func() {
			defer slots.release()
			relay(c, conn)
		}()
	}
}

func addressOf(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String()) // A TCP address always parses.
	return parsed
}

// relay joins a connection to a new stream, and passes on the end of each direction by itself.
func relay(c *channel, conn *net.TCPConn) {
	defer conn.Close()
	defer context.AfterFunc(c.left, func() { conn.Close() })()
	stream, err := wire.Open(c.stream.Session(), wire.Opening{Channel: c.stream.StreamID(), Address: addressOf(conn.LocalAddr())})
	if err != nil {
		return
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(stream, conn) // Either side learns of a failure from the stream's end.
		stream.Close()
	})
	_, _ = io.Copy(conn, stream)
	_ = conn.CloseWrite()
	sending.Wait()
	wire.Finish(stream)
}
