package wire

import (
	"net/netip"
	"time"
)

// The operations on the TCP ports that a sandbox's programs listen on.
const (
	// OpPorts sends each listening socket as an Entry.
	OpPorts Op = "ports"
	// OpConnect joins Input and Stdout to a port. It fails with ECONNREFUSED if nothing listens there.
	OpConnect Op = "connect"
)

// Connection says what OpConnect connects to.
type Connection struct {
	Port uint16 `json:"port"`
	// Linger is how long to wait for more input once the port has ended its output. With none, the
	// end of the output ends the connection, and input that the port did not take is no failure.
	Linger time.Duration `json:"linger,omitempty"`
}

// Socket is a listening TCP socket. Its process is left out if sandboxd may not look at it.
type Socket struct {
	Address netip.AddrPort `json:"address"`
	PID     int            `json:"pid,omitempty"`
	Process string         `json:"process,omitempty"`
}
