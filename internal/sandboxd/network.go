package sandboxd

import (
	"runtime/debug"

	"hermes-supervisor/internal/sandbox/wire"
)

// networkMemory is about what the tunnels hold when none of their clients reads. Under a limit below
// that, the collector would run all the time and slow every command.
const networkMemory = wire.MaxConnections * 3 * wire.TunnelWindow

// serveNetwork stands in for the network until the client leaves.
func (s *server) serveNetwork(c *channel) (wire.Done, error) {
	debug.SetMemoryLimit(memoryLimit + networkMemory)
	stream, err := wire.Open(c.stream.Session(), wire.Opening{Channel: c.stream.StreamID()})
	if err != nil {
		return wire.Done{}, err
	}
	uplink, err := wire.OpenUplink(stream)
	if err != nil {
		return wire.Done{}, err
	}
	defer uplink.Close()
	detach, err := s.network.Attach(uplink)
	if err != nil {
		return wire.Done{}, err
	}
	defer detach()
	if err := c.out.Signal(wire.KindEntry); err != nil {
		return wire.Done{}, err
	}
	select {
	case <-c.left.Done():
	case <-uplink.Done():
	}
	return wire.Done{}, nil
}
