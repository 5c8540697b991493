package network

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"hermes-supervisor/internal/sys/procstat"
)

// The kernel's tables of sockets, in /proc/net. Each has a twin for IPv6 sockets, which can reach IPv4 too.
const (
	tcp = "tcp"
	udp = "udp"
)

// socket is a client's end of a connection or a lookup. One for UDP is known by its port alone.
type socket struct {
	table         string
	local, remote netip.AddrPort
}

func (s socket) key() socket {
	if s.table == udp {
		return socket{table: udp, local: netip.AddrPortFrom(netip.Addr{}, s.local.Port())}
	}
	return s
}

// readSockets returns the inode of each socket in a table that a process has open.
func readSockets(table string) (map[socket]string, error) {
	v4, err := os.ReadFile("/proc/net/" + table)
	v6, otherErr := os.ReadFile("/proc/net/" + table + "6")
	if !errors.Is(otherErr, fs.ErrNotExist) {
		err = errors.Join(err, otherErr)
	}
	return parseSockets(table, string(v4)+string(v6)), err
}

func parseSockets(table, text string) map[socket]string {
	const local, remote, inode = 1, 2, 9
	inodes := map[socket]string{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > inode && fields[inode] != "0" {
			from, _ := procstat.ParseSocketAddress(fields[local]) // A heading gives the zero address, which no client has.
			to, _ := procstat.ParseSocketAddress(fields[remote])
			inodes[socket{table, from, to}.key()] = fields[inode]
		}
	}
	return inodes
}

// socketCache lets many connections share a reading of the TCP table.
type socketCache struct {
	mu     sync.Mutex
	read   time.Time
	inodes map[socket]string
	err    error
}

// isOrphan reports whether no process has a socket, which must be older than orphanInterval. A reading
// can miss a line while the table changes, so it takes two.
func (c *socketCache) isOrphan(s socket) bool {
	missing := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if time.Since(c.read) >= orphanInterval/2 {
			c.read = time.Now()
			c.inodes, c.err = readSockets(tcp)
		}
		return c.err == nil && len(c.inodes) > 0 && c.inodes[s] == ""
	}
	if !missing() {
		return false
	}
	time.Sleep(orphanInterval / 2)
	return missing()
}
