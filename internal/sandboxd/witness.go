package sandboxd

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

// A backend that cannot take a sandbox's network device away confirms with these two that the sandbox is cut off.

// reachTimeout allows for one lost packet, which is sent again after a second.
const reachTimeout = 1500 * time.Millisecond

func witness(port string) error {
	listener, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		conn.Close()
	}
}

func reach(address string) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	answer := wire.NotReached
	if conn, err := net.DialTimeout("tcp", to.String(), reachTimeout); err == nil {
		conn.Close()
		answer = wire.Reached
	}
	_, err = fmt.Print(answer)
	return err
}
