package sandbox

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

// Listener says where to listen in a sandbox, and what to do with the connections.
type Listener struct {
	Task    string
	Address netip.AddrPort
	// Ready, if set, gets the address once it is listened on. That tells a port that was zero.
	Ready func(netip.AddrPort)
	// Serve is called for each connection, for up to wire.MaxIncoming at once in a sandbox. The
	// address that was dialled comes from the sandbox, and is untrusted. Closing conn ends only the direction into the
	// sandbox, and the other within a minute; both end when Serve returns.
	Serve func(dialled netip.AddrPort, conn net.Conn)
}

// Listen takes TCP connections inside a sandbox and serves them in this process, until ctx ends or
// the sandbox is lost. At no other time may sandboxd open a stream. It returns when every call of
// Serve has, and its error is never nil.
func (p *Pool) Listen(ctx context.Context, l Listener) error {
	if !l.Address.IsValid() {
		return Errorf(CodeInvalid, "there is no address to listen on")
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.RWMutex
	_, err := p.do(ctx, operation{
		task: l.Task, request: wire.Request{Op: wire.OpListen, Address: l.Address},
		entry: collect(func(address netip.AddrPort) {
			if l.Ready != nil {
				l.Ready(address)
			}
		}),
		incoming: func(opening wire.Opening, conn net.Conn) {
			serving.RLock()
			defer serving.RUnlock()
			if ctx.Err() == nil {
				defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
				l.Serve(opening.Address, conn)
			}
		},
	})
	cancel()
	serving.Lock()
	defer serving.Unlock()
	return cmp.Or(err, Errorf(CodeFailed, "sandboxd stopped listening on %s", l.Address))
}
