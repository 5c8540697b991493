package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
)

// linger keeps kubelink for the next of several calls in a row. An idle gateway has none.
const linger = 2 * time.Second

// helper runs one kubelink for all of a driver's calls and streams, and only while there are any.
type helper struct {
	program string

	mu      sync.Mutex
	control *net.UnixConn // nil while there is no kubelink
	calls   int
	idle    *time.Timer
}

// socketPair returns this process's end, and the end to hand over.
func socketPair(kind int) (*net.UnixConn, *os.File, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, kind|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "kubelink"), os.NewFile(uintptr(fds[1]), "kubelink")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil //nolint:forcetypeassert // It is a Unix socket.
}

func (h *helper) startLocked() error {
	control, theirs, err := socketPair(syscall.SOCK_SEQPACKET)
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd := exec.Command(h.program) // It outlives the call that starts it.
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C is for the caller to pass on.
	if err := cmd.Start(); err != nil {
		return errors.Join(err, control.Close())
	}
	go cmd.Wait() //nolint:errcheck // Each of its calls reports its end.
	h.control = control
	return nil
}

func (h *helper) stopLocked() {
	if h.control != nil {
		h.control.Close()
		h.control = nil
	}
}

// stop lets kubelink end once its calls have.
func (h *helper) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopLocked()
}

// handOver gives kubelink the sockets of a new call. One that has died is started again.
func (h *helper) handOver(messages, stream *os.File) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for range 2 {
		if h.control == nil {
			if err := h.startLocked(); err != nil {
				return err
			}
		}
		if _, _, err = h.control.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(messages.Fd()), int(stream.Fd())), nil); err == nil {
			h.calls++
			return nil
		}
		h.stopLocked()
	}
	return err
}

func (h *helper) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.calls--; h.calls > 0 {
		return
	}
	if h.idle != nil {
		h.idle.Stop()
	}
	h.idle = time.AfterFunc(linger, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.calls == 0 {
			h.stopLocked()
		}
	})
}

// call is one request to kubelink. It must be closed.
type call struct {
	stream  *net.UnixConn
	replies *json.Decoder
	close   func()
}

// open sends a request, and waits for its result. report gets the events before that.
func (h *helper) open(ctx context.Context, req link.Request, report func(sandbox.Event)) (*call, link.Reply, error) {
	messages, theirMessages, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return nil, link.Reply{}, err
	}
	stream, theirStream, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return nil, link.Reply{}, errors.Join(err, messages.Close(), theirMessages.Close())
	}
	if err := errors.Join(h.handOver(theirMessages, theirStream), theirMessages.Close(), theirStream.Close()); err != nil {
		_, _ = messages.Close(), stream.Close()
		return nil, link.Reply{}, fmt.Errorf("cannot start kubelink, which must lie beside this program: %w", err)
	}
	c := &call{stream: stream, replies: json.NewDecoder(messages), close: sync.OnceFunc(func() {
		_, _ = messages.Close(), stream.Close()
		h.release()
	})}
	stop := context.AfterFunc(ctx, c.close)
	_ = json.NewEncoder(messages).Encode(req) // The reading below fails too.
	reply, err := c.next()
	for ; err == nil && reply.Event != nil; reply, err = c.next() {
		report(*reply.Event)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.close()
		return nil, reply, err
	}
	return c, reply, nil
}

func (c *call) next() (reply link.Reply, err error) {
	if err := c.replies.Decode(&reply); err != nil {
		return reply, fmt.Errorf("kubelink, which talks to the cluster, has ended (%v); it may have run out of memory", err) //nolint:errorlint // Its EOF is not the stream's.
	}
	if reply.Err != nil {
		return reply, reply.Err
	}
	return reply, nil
}
