package frame

import (
	"errors"
	"io"
	"syscall"
)

// spliceFrom is the smallest frame that is worth the extra system call.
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

// Pipe is an input that may be able to give its bytes straight to a descriptor.
type Pipe interface {
	io.Reader
	// Waiting returns how many bytes SpliceTo can move now.
	Waiting() int
	SpliceTo(to uintptr, n int) (int, error)
}

var errInputTaken = errors.New("another process is reading the same input; give this command an input of its own")

// sendFrom sends the next len(buf) bytes of in as one Input frame. What the kernel does not move goes through buf.
func (c *Conn) sendFrom(in Pipe, buf []byte) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if _, err := c.Socket.Write(newHeader(Input, len(buf))); err != nil {
		return err
	}
	if socket, ok := c.Socket.(syscall.Conn); ok {
		if raw, closed := socket.SyscallConn(); closed == nil {
			_ = raw.Control(func(fd uintptr) {
				moved, _ := in.SpliceTo(fd, len(buf)) // The read and the write below wait, or report the failure.
				buf = buf[moved:]
			})
		}
	}
	if len(buf) == 0 {
		return nil
	}
	if _, err := io.ReadFull(in, buf); err != nil {
		return errInputTaken
	}
	_, err := c.Socket.Write(buf)
	return err
}
