package network

import (
	"hash/fnv"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// maxHosts bounds the names that have listeners. The one that was looked up longest ago gives way.
	maxHosts = 256
	// maxPorts bounds the ports of one name.
	maxPorts = 64
	// guessTime is how long after a lookup a port that no rule names is listened on. It is short, since
	// the sandbox's own servers cannot listen on that port at all addresses meanwhile.
	guessTime = 3 * time.Second
)

// A connection to one of these is taken although no rule allows it, so that the command learns why it fails.
func likelyPorts() []uint16 { return []uint16{22, 80, 443} }

// servicePorts are guesses for a name that is allowed on any port: mail, databases, queues and git.
func servicePorts() []uint16 {
	return []uint16{25, 465, 587, 993, 1433, 1521, 3306, 5432, 5671, 5672, 6379, 6443, 8080, 8443, 9092, 9200, 9418, 11211, 27017}
}

// host is a name that has been looked up.
type host struct {
	name    string
	address netip.Addr
	// allowed are the ports that the rules name. They are listened on for as long as the name is known.
	allowed   []uint16
	guessed   []uint16
	lookedUp  time.Time
	listeners map[uint16]*net.TCPListener
	guessEnd  *time.Timer
}

// addressFor returns a name's address in 127.64.0.0/10. It comes from the name, so that it is the same under the next sandboxd.
func (n *Network) addressFor(name string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.addressForLocked(name)
}

func (n *Network) addressForLocked(name string) netip.Addr {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name))
	for number := hash.Sum32(); ; number++ {
		address := netip.AddrFrom4([4]byte{127, 64 | byte(number>>16)&63, byte(number >> 8), 1 + byte(number%254)})
		if h := n.hosts[address]; h == nil || h.name == name {
			return address
		}
	}
}

// admit listens for an allowed name. It returns its address, and the allowed ports that another program has.
func (n *Network) admit(name string, answer wire.Lookup) (address netip.Addr, taken []uint16) {
	guessed := likelyPorts()
	if answer.AnyPort {
		guessed = slices.Concat(guessed, servicePorts(), n.commands.numbers())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	address = n.addressForLocked(name)
	h := n.hosts[address]
	if h == nil {
		h = n.addLocked(name, address)
	}
	h.allowed, h.guessed, h.lookedUp = answer.Ports[:min(len(answer.Ports), maxPorts)], guessed[:min(len(guessed), maxPorts)], time.Now()
	h.guessEnd.Reset(guessTime)
	if len(n.uplinks) > 0 {
		taken = n.openLocked(h)
	}
	return address, taken
}

func (n *Network) addLocked(name string, address netip.Addr) *host {
	if len(n.hosts) == maxHosts {
		oldest := slices.MinFunc(slices.Collect(maps.Values(n.hosts)), func(a, b *host) int { return a.lookedUp.Compare(b.lookedUp) })
		oldest.guessEnd.Stop()
		oldest.closeExcept(nil)
		delete(n.hosts, oldest.address)
	}
	h := &host{name: name, address: address, listeners: map[uint16]*net.TCPListener{}}
	h.guessEnd = time.AfterFunc(guessTime, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if time.Since(h.lookedUp) >= guessTime {
			h.guessed = nil
			h.closeExcept(h.allowed)
		}
	})
	n.hosts[address] = h
	return h
}

func (n *Network) openLocked(h *host) (taken []uint16) {
	for _, port := range slices.Concat(h.allowed, h.guessed) {
		if h.listeners[port] != nil {
			continue
		}
		if listener, err := listen(netip.AddrPortFrom(h.address, port)); err == nil {
			h.listeners[port] = listener
			go n.accept(listener, wire.Destination{Name: h.name, Port: port})
		} else if slices.Contains(h.allowed, port) && !slices.Contains(taken, port) {
			taken = append(taken, port)
		}
	}
	return taken
}

func (h *host) closeExcept(ports []uint16) {
	for port, listener := range h.listeners {
		if !slices.Contains(ports, port) {
			listener.Close()
			delete(h.listeners, port)
		}
	}
}
