package frame

import (
	"errors"
	"io"
	"syscall"
)

// spliceFrom is the smallest output that is worth the extra system call.
const spliceFrom = 32 << 10

// Splicer is an output that may be able to take bytes straight from a descriptor.
type Splicer interface {
	io.Writer
	Splice(from uintptr, n int) (int, error)
}

// splice passes the next size bytes to out. The kernel moves them where it can, so that bulk output is
// never copied through the client. What it does not move is copied, and so each failure is that of a write.
func (c *Conn) splice(out Splicer, size int) error {
	for size > 0 {
		if c.in.Buffered() == 0 && !c.cannotSplice {
			if moved := c.spliceOnce(out, size); moved > 0 {
				size -= moved
				continue
			}
		}
		n := size
		if !c.cannotSplice {
			// Either end may be the one that was not ready. This waits for ours, and the write for the other.
			if _, err := c.in.Peek(1); err != nil {
				return ErrBroken
			}
			n = min(size, c.in.Buffered())
		}
		payload, err := c.payload(n)
		if err != nil {
			return ErrBroken
		}
		if _, err := out.Write(payload); err != nil {
			return err
		}
		size -= n
	}
	return nil
}

func (c *Conn) spliceOnce(out Splicer, size int) (moved int) {
	err := errors.ErrUnsupported
	if socket, ok := c.Socket.(syscall.Conn); ok {
		if raw, closed := socket.SyscallConn(); closed == nil {
			_ = raw.Read(func(fd uintptr) bool { moved, err = out.Splice(fd, size); return true })
		}
	}
	c.cannotSplice = err != nil && !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
	return moved
}
