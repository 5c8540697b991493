package sandboxd

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/procstat"
)

// engineDNS is where Docker's own resolver listens, in a container on a user's network.
var engineDNS = netip.AddrFrom4([4]byte{127, 0, 0, 11})

// listeningSocket is a row of the kernel's table.
type listeningSocket struct {
	address netip.AddrPort
	// link is what a descriptor of it leads to in /proc.
	link string
	// internal marks one of sandboxd's or the engine's. It is neither listed nor connected to.
	internal bool
}

// socketTable shares one reading of the kernel's table, which takes milliseconds, between the many
// connections of a page. Its lock also keeps them from taking a thread each.
type socketTable struct {
	mu      sync.Mutex
	sockets []listeningSocket
	readAt  time.Time
}

// since returns the sockets as they were at some moment after then. The caller must not change them.
func (t *socketTable) since(then time.Time) ([]listeningSocket, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now := time.Now(); !t.readAt.After(then) {
		sockets, err := listeningSockets()
		if err != nil {
			return nil, err
		}
		t.sockets, t.readAt = sockets, now
	}
	return t.sockets, nil
}

// listeningSockets returns the TCP sockets that listen in this network namespace.
func listeningSockets() ([]listeningSocket, error) {
	var sockets []listeningSocket
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) { // The kernel has no IPv6.
			continue
		} else if err != nil {
			return nil, err
		}
		found, err := parseSocketTable(table)
		if table.Close(); err != nil {
			return nil, err
		}
		sockets = append(sockets, found...)
	}
	// Our own are read second, so that one which opens meanwhile cannot pass for a command's.
	own := socketsOf(os.Getpid())
	if len(own) == 0 {
		return nil, errors.New("cannot tell sandboxd's own sockets from the others: /proc/self/fd cannot be read")
	}
	for i, socket := range sockets {
		sockets[i].internal = own[socket.link] || socket.address.Addr() == engineDNS
	}
	return sockets, nil
}

func socketsOf(pid int) map[string]bool {
	links := map[string]bool{}
	for _, target := range openFiles(pid) {
		if strings.HasPrefix(target, "socket:") {
			links[target] = true
		}
	}
	return links
}

// parseSocketTable reads /proc/net/tcp or tcp6.
func parseSocketTable(table io.Reader) (sockets []listeningSocket, err error) {
	const addressColumn, stateColumn, inodeColumn, stateListen = 1, 3, 9, "0A"
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		columns := strings.Fields(lines.Text())
		if len(columns) <= inodeColumn || columns[stateColumn] != stateListen {
			continue
		}
		address, ok := procstat.ParseSocketAddress(columns[addressColumn])
		if !ok {
			return nil, fmt.Errorf("the kernel's table of sockets has the address %q, which cannot be read", columns[addressColumn])
		}
		sockets = append(sockets, listeningSocket{address: address, link: "socket:[" + columns[inodeColumn] + "]"})
	}
	return sockets, lines.Err()
}

// addressesOf returns where to reach the programs that listen on a port, in a fixed order with IPv4 first.
func addressesOf(port uint16, sockets []listeningSocket) []netip.AddrPort {
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	var found, internal []netip.AddrPort
	for _, socket := range sockets {
		if socket.address.Port() != port {
			continue
		}
		reached := []netip.AddrPort{socket.address}
		switch socket.address.Addr() {
		case netip.IPv4Unspecified():
			reached = []netip.AddrPort{netip.AddrPortFrom(loopback, port)}
		case netip.IPv6Unspecified():
			// The table does not say whether it takes IPv4 too, and many containers have no ::1.
			reached = []netip.AddrPort{netip.AddrPortFrom(loopback, port), netip.AddrPortFrom(netip.IPv6Loopback(), port)}
		}
		if socket.internal {
			internal = append(internal, reached...)
		} else {
			found = append(found, reached...)
		}
	}
	found = slices.DeleteFunc(found, func(address netip.AddrPort) bool { return slices.Contains(internal, address) })
	slices.SortFunc(found, netip.AddrPort.Compare)
	return slices.Compact(found)
}

// listPorts sends the sockets that the sandbox's programs listen on.
func (s *server) listPorts(c *channel) (wire.Done, error) {
	sockets, err := s.sockets.since(time.Now())
	if err != nil {
		return wire.Done{}, failuref(0, "cannot list the ports: %v", err)
	}
	sockets = slices.DeleteFunc(slices.Clone(sockets), func(socket listeningSocket) bool { return socket.internal })
	s.disk.acquire()
	described := withProcesses(sockets)
	s.disk.release()
	for _, socket := range described {
		if err := wire.Send(c.out, wire.KindEntry, socket); err != nil {
			return wire.Done{}, err
		}
	}
	return wire.Done{}, nil
}

// withProcesses names for each socket the lowest process that holds it, which is usually its workers' parent.
func withProcesses(sockets []listeningSocket) []wire.Socket {
	described := make([]wire.Socket, len(sockets))
	for i, socket := range sockets {
		described[i].Address = socket.address
	}
	for _, pid := range slices.Sorted(slices.Values(procstat.PIDs())) {
		held := socketsOf(pid)
		for i, socket := range sockets {
			if held[socket.link] && described[i].PID == 0 {
				name, _ := os.ReadFile(procPath(pid, "comm")) // It may have just ended.
				described[i].PID, described[i].Process = pid, strings.TrimSpace(string(name))
			}
		}
	}
	return described
}
