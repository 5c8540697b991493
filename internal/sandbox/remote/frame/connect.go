package frame

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// upgradeTimeout bounds one attempt to connect to a server that is stuck.
const upgradeTimeout = 5 * time.Second

var errLeftOver = errors.New("it is left over")

// NoServer reports whether an error from Dial or Connect means that nothing serves the socket.
func NoServer(err error) bool {
	// A path that is too long for a socket gives EINVAL, and no server can have made it.
	for _, absent := range []error{syscall.ENOENT, syscall.ENOTDIR, syscall.ECONNREFUSED, syscall.EINVAL, errLeftOver} {
		if errors.Is(err, absent) {
			return true
		}
	}
	return false
}

// Dial connects to the server that made this socket. A file system that reuses inodes, such as
// fuse-overlayfs, can make a dead server's socket lead to another profile's.
func Dial(ctx context.Context, socket string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	if bound := conn.RemoteAddr().String(); filepath.Base(bound) != filepath.Base(socket) {
		_ = conn.Close()
		return nil, fmt.Errorf("%s leads to %s: %w", socket, bound, errLeftOver)
	}
	return conn, nil
}

// Connect returns an upgraded connection. After an error, no call was sent.
func Connect(ctx context.Context, socket string) (*Conn, error) {
	conn, err := Dial(ctx, socket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c := NewConn(conn, bufio.NewReader(conn))
	if err := c.upgrade(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return c, nil
}

// upgrade reads the answer's head without net/http, whose set-up would slow the stand-in's start.
func (c *Conn) upgrade() error {
	_ = c.Socket.SetDeadline(time.Now().Add(upgradeTimeout))
	if _, err := io.WriteString(c.Socket, "POST "+Path+" HTTP/1.1\r\nHost: gateway\r\nConnection: Upgrade\r\nUpgrade: "+Protocol+"\r\n\r\n"); err != nil {
		return err
	}
	line, err := c.in.ReadSlice('\n')
	if err == nil && !strings.HasPrefix(string(line), "HTTP/1.1 101 ") {
		return fmt.Errorf("it answered %.80q", strings.TrimSpace(string(line)))
	}
	for err == nil && string(line) != "\r\n" {
		line, err = c.in.ReadSlice('\n')
	}
	if err != nil {
		return err
	}
	return c.Socket.SetDeadline(time.Time{})
}
