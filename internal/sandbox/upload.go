package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"hermes-supervisor/internal/sandbox/wire"
)

// bypassFrom is how much input makes a socket of its own worth setting up.
const bypassFrom = 4 << 20

// sendInput stops quietly when the input cannot be sent: the reading side reports why.
func (c *call) sendInput(ctx context.Context, op operation, taken chan<- struct{}, cancel func(error)) {
	chunk := wire.NewChunk()
	defer chunk.Release()
	send := func(n int) error {
		select {
		case taken <- struct{}{}:
			return c.out.SendChunk(wire.KindInput, chunk, n)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for sent, mayBypass := 0, op.mayBypass(); ctx.Err() == nil; {
		n, err := op.input.Read(chunk.Payload())
		if n > 0 && send(n) != nil {
			return
		}
		if err == io.EOF {
			_ = c.out.Signal(wire.KindInputEnd)
			return
		}
		if err != nil {
			cancel(err)
		}
		if sent += n; mayBypass && sent >= bypassFrom {
			mayBypass = false
			if socket, err := c.bypass(ctx); err == nil { // Otherwise frames go on.
				defer socket.Close()
				send = func(n int) error {
					_, err := socket.Write(chunk.Payload()[:n])
					return err
				}
			}
		}
	}
}

// mayBypass is true of the operations whose input is only a stream of bytes.
func (op operation) mayBypass() bool {
	asked := op.request
	return asked.Op == wire.OpWrite || asked.Op == wire.OpWriteTar || asked.Op == wire.OpExec && asked.Command.Terminal == nil
}

// bypass returns a socket on which sandboxd reads the rest of the input. It is closed when ctx ends.
func (c *call) bypass(ctx context.Context) (*os.File, error) {
	if c.link.socket() == nil || !c.link.welcome.Can(wire.CanBypass) {
		return nil, errors.ErrUnsupported
	}
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	_ = syscall.SetsockoptInt(fds[0], syscall.SOL_SOCKET, syscall.SO_SNDBUF, wire.SocketBuffer) // Only the speed depends on it.
	ours, theirs := os.NewFile(uintptr(fds[0]), "bypass"), os.NewFile(uintptr(fds[1]), "bypass")
	context.AfterFunc(ctx, func() { ours.Close() })
	if err := c.offer(theirs); err != nil {
		return nil, err
	}
	_, err = io.ReadFull(ours, make([]byte, len(wire.Accepted)))
	return ours, err
}

// offer passes a socket to sandboxd, and closes it here.
func (c *call) offer(socket *os.File) error {
	name, err := wire.BypassOf(socket)
	if err != nil || !c.link.passing.CompareAndSwap(nil, socket) {
		return errors.Join(errors.ErrUnsupported, socket.Close())
	}
	return wire.Send(c.out, wire.KindBypass, name)
}

func (l *link) socket() syscall.Conn {
	if passer, ok := l.conn.(Passer); ok {
		return passer.Socket()
	}
	return nil
}

// pass sends a file with the start of p, closes it, and returns how much of p went. A refusal is no fault of the
// connection, and the next write meets any that is.
func pass(socket syscall.Conn, file *os.File, p []byte) (sent int) {
	defer file.Close()
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Write(func(fd uintptr) bool {
			sent, err = syscall.SendmsgN(int(fd), p, syscall.UnixRights(int(file.Fd())), nil, syscall.MSG_NOSIGNAL)
			return !errors.Is(err, syscall.EAGAIN)
		})
	}
	return sent
}
