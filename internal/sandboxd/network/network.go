// Package network stands in for the network in a sandbox that has no device but loopback. It gives each
// allowed name an address of its own, listens there and at the proxy's address, and carries every
// connection to the sandbox server. It decides nothing.
package network

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"hermes-supervisor/internal/sandbox/wire"
)

// Network listens only while it has an uplink. The zero Network is ready for use.
type Network struct {
	commands commands
	sockets  socketCache
	// jammed is set when a connection has waited for a slot in vain, until one gets a slot again.
	jammed atomic.Bool

	mu sync.Mutex
	// uplinks has more than one while a server changes its link. The last is used.
	uplinks  []*wire.Uplink
	resolver *net.UDPConn
	proxy    *net.TCPListener
	hosts    map[netip.Addr]*host
	// The slots of connections and of lookups.
	connections, lookups chan struct{}
}

// Attach uses an uplink until detach is called.
func (n *Network) Attach(uplink *wire.Uplink) (detach func(), err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts == nil {
		n.hosts = map[netip.Addr]*host{}
		n.connections, n.lookups = make(chan struct{}, wire.MaxConnections), make(chan struct{}, wire.MaxLookups)
	}
	if len(n.uplinks) == 0 {
		if err := n.listenLocked(); err != nil {
			return nil, fmt.Errorf("%w; end the program in the sandbox that has that port", err)
		}
	}
	n.uplinks = append(n.uplinks, uplink)
	return func() { n.detach(uplink) }, nil
}

func (n *Network) listenLocked() (err error) {
	const dnsPort = 53
	if n.resolver, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(wire.ResolverAddress), dnsPort))); err != nil {
		return err
	}
	if n.proxy, err = listen(netip.MustParseAddrPort(wire.ProxyAddress)); err != nil {
		n.resolver.Close()
		return err
	}
	go n.serveDNS(n.resolver)
	go n.accept(n.proxy, wire.Destination{Proxy: true})
	// A job may still have an address that it looked up under the last server.
	for _, h := range n.hosts {
		n.openLocked(h)
	}
	return nil
}

func (n *Network) detach(uplink *wire.Uplink) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.uplinks = slices.DeleteFunc(n.uplinks, func(other *wire.Uplink) bool { return other == uplink }); len(n.uplinks) > 0 {
		return
	}
	n.resolver.Close()
	n.proxy.Close()
	for _, h := range n.hosts {
		h.closeExcept(nil)
	}
}

// open opens a tunnel for a client's socket, whose command gets the notices.
func (n *Network) open(to wire.Destination, from socket) (*wire.Tunnel, error) {
	n.mu.Lock()
	uplinks := slices.Clone(n.uplinks)
	n.mu.Unlock()
	if len(uplinks) == 0 {
		return nil, net.ErrClosed
	}
	return uplinks[len(uplinks)-1].Open(to, func(line string) { n.commands.notify(from, line) })
}

func listen(at netip.AddrPort) (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at))
}
