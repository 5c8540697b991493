package sandbox

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/truncate"
)

// inputLinger is how long a connection waits for more input after the port has ended its output.
// A program that only receives may do that at once, and one that has closed looks just the same.
const inputLinger = 500 * time.Millisecond

// Port is a TCP port that a program in a sandbox listens on.
type Port struct {
	Port      int      `json:"port"`
	Addresses []string `json:"addresses"`
	// PID and Process are left out for a process of another user.
	PID     int    `json:"pid,omitempty"`
	Process string `json:"process,omitempty"`
}

// Endpoint is a port of a task's sandbox.
type Endpoint struct {
	Task string
	Port int
	// Proxied marks the connection of one HTTP request: it ends with the port's output, and is left out of
	// the audit record. It does not cross the server's socket.
	Proxied bool
}

// ParsePort reads a port's number.
func ParsePort(text string) (int, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, Errorf(CodeInvalid, "%.60q is not a port; use a number from 1 to %d", text, math.MaxUint16)
	}
	return int(port), nil
}

func (e Endpoint) check() error {
	_, err := ParsePort(strconv.Itoa(e.Port))
	return err
}

func (e Endpoint) errClosed() error {
	return Errorf(CodePortClosed, "nothing listens on port %d in the sandbox of task %q; start the server there as a background job, and try again. "+
		"`hermes sandbox ports` shows what listens", e.Port, cmp.Or(e.Task, DefaultTask))
}

// Ports implements Service.
func (p *Pool) Ports(ctx context.Context, task string) ([]Port, error) {
	var sockets []wire.Socket
	_, err := p.do(ctx, operation{
		task: task, purpose: ForWatch, request: wire.Request{Op: wire.OpPorts},
		entry: collect(func(socket wire.Socket) { sockets = append(sockets, socket) }),
	})
	if err != nil && CodeOf(err) != CodeNoSandbox {
		return nil, err
	}
	return portsFrom(sockets), nil
}

// portsFrom groups sockets by their port.
func portsFrom(sockets []wire.Socket) []Port {
	slices.SortFunc(sockets, func(a, b wire.Socket) int {
		return cmp.Or(cmp.Compare(a.Address.Port(), b.Address.Port()), a.Address.Compare(b.Address))
	})
	sockets = slices.CompactFunc(sockets, func(a, b wire.Socket) bool { return a.Address == b.Address })
	ports := []Port{}
	for _, socket := range sockets {
		if number := int(socket.Address.Port()); len(ports) == 0 || ports[len(ports)-1].Port != number {
			ports = append(ports, Port{Port: number, PID: socket.PID, Process: truncate.First(oneLine(socket.Process), 64)})
		}
		last := &ports[len(ports)-1]
		last.Addresses = append(last.Addresses, socket.Address.Addr().WithZone("").String())
	}
	return ports
}

// ConnectPort implements Service.
func (p *Pool) ConnectPort(ctx context.Context, to Endpoint, r io.Reader, w io.Writer) error {
	if err := to.check(); err != nil {
		return err
	}
	connection := wire.Connection{Port: uint16(to.Port), Linger: inputLinger}
	if to.Proxied {
		connection.Linger = 0
	}
	if r == nil {
		r = strings.NewReader("")
	}
	_, err := p.do(ctx, operation{
		task: to.Task, purpose: ForWatch, request: wire.Request{Op: wire.OpConnect, Connection: connection}, input: r, stdout: orDiscard(w),
	})
	if code := CodeOf(err); code == CodePortClosed || code == CodeNoSandbox {
		return to.errClosed()
	}
	return err
}
