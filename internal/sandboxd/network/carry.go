package network

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// slotTimeout is how long a connection waits when the sandbox is at its limit.
	slotTimeout = 3 * time.Second
	// orphanInterval is how often a client that has ended its direction is looked for.
	orphanInterval = time.Second
	// copyBuffer is what one write to a client takes from its tunnel.
	copyBuffer = 64 << 10
)

func (n *Network) accept(listener *net.TCPListener, to wire.Destination) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // Out of descriptors or memory, for now.
			continue
		}
		from := socket{table: tcp, local: addressOf(conn.RemoteAddr()), remote: addressOf(conn.LocalAddr())}
		if !n.takeSlot() {
			n.commands.notify(from, fmt.Sprintf("the sandbox has %d connections open, which is the limit, so a further one was reset", wire.MaxConnections))
			reset(conn)
			continue
		}
		go func() {
			n.carry(conn, to, from)
			<-n.connections
		}()
	}
}

// takeSlot lets a burst wait for its turn. Once no slot has come free for a while, it refuses at once.
func (n *Network) takeSlot() bool {
	select {
	case n.connections <- struct{}{}:
		n.jammed.Store(false)
		return true
	default:
	}
	if n.jammed.Load() {
		return false
	}
	select {
	case n.connections <- struct{}{}:
		return true
	case <-time.After(slotTimeout):
		n.jammed.Store(true)
		return false
	}
}

// carry joins a connection to a new tunnel, and returns when the server has let go of that.
func (n *Network) carry(conn *net.TCPConn, to wire.Destination, from socket) {
	tunnel, err := n.open(to, from)
	if err != nil {
		reset(conn)
		return
	}
	_ = conn.SetWriteBuffer(2 * copyBuffer) // The kernel would take megabytes for each client that does not read.
	received, sent := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := tunnel.ReadFrom(conn); err == nil && tunnel.CloseWrite() == nil {
			n.awaitAnswer(from, received)
		}
		tunnel.Reset()
	}()
	// The wrapper hides the connection's ReadFrom, which would use a buffer of its own.
	if _, err := io.CopyBuffer(struct{ io.Writer }{conn}, tunnel, make([]byte, copyBuffer)); err != nil {
		reset(conn)
		tunnel.Reset()
	} else {
		_ = conn.CloseWrite()
	}
	close(received)
	<-tunnel.Gone()
	conn.Close()
	tunnel.Reset()
	<-sent
}

// awaitAnswer returns when all has been received, or no process has the client's socket any more. TCP
// does not tell a client that has left from one that has only finished sending, and a host that stays
// silent would keep its slot for good.
func (n *Network) awaitAnswer(from socket, received <-chan struct{}) {
	for {
		select {
		case <-received:
			return
		case <-time.After(orphanInterval):
		}
		if n.sockets.isOrphan(from) {
			return
		}
	}
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}

func addressOf(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String()) // A TCP address always parses.
	return parsed
}
