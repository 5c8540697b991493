package logs

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// poller is an epoll that is itself watched by Go's poller, so waiting holds no thread.
type poller struct {
	fd, wakeFD int
	file       *os.File
	conn       syscall.RawConn
	events     [128]unix.EpollEvent
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	blockErr := unix.SetNonblock(fd, true)
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll")}
	var connErr, wakeErr error
	p.conn, connErr = p.file.SyscallConn()
	if p.wakeFD, wakeErr = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); wakeErr == nil {
		wakeErr = p.control(unix.EPOLL_CTL_ADD, p.wakeFD, unix.EPOLLET)
	}
	// Setting a deadline fails if Go's poller did not accept the descriptor.
	if err := errors.Join(blockErr, connErr, wakeErr, p.file.SetReadDeadline(time.Time{})); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *poller) control(op, fd int, mode uint32) error {
	return unix.EpollCtl(p.fd, op, fd, &unix.EpollEvent{Events: unix.EPOLLIN | mode, Fd: int32(fd)}) // Descriptors are C ints.
}

// watch asks for one event from fd. After that event, writes to the pipe cause no wake-up until rearm.
func (p *poller) watch(fd int) error { return p.control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLONESHOT) }

func (p *poller) rearm(fd int) error { return p.control(unix.EPOLL_CTL_MOD, fd, unix.EPOLLONESHOT) }

// drop stops watching fd and closes it. Closing alone would leave it watched while a child between fork and
// exec holds a copy.
func (p *poller) drop(fd int) {
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil)
	_ = unix.Close(fd)
}

// wake interrupts the current or the next wait. The eventfd is edge-triggered, so it never needs to be read.
func (p *poller) wake() { _, _ = unix.Write(p.wakeFD, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

// poll returns the pending events without blocking.
func (p *poller) poll() []unix.EpollEvent {
	for {
		n, err := unix.EpollWait(p.fd, p.events[:], 0)
		if !errors.Is(err, unix.EINTR) {
			return p.events[:max(n, 0)]
		}
	}
}

// wait blocks until there are events or the deadline passes. A zero deadline means no limit.
func (p *poller) wait(deadline time.Time) (events []unix.EpollEvent) {
	_ = p.file.SetReadDeadline(deadline)
	_ = p.conn.Read(func(uintptr) bool { // The only error is the deadline.
		events = p.poll()
		return len(events) > 0
	})
	return events
}

func (p *poller) close() {
	_ = p.file.Close()
	_ = unix.Close(p.wakeFD)
}
