package sshclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"hermes-supervisor/internal/text/truncate"
)

// A slow link is given its time for as long as bytes arrive. Only silence ends a wait early.
const (
	// staleAfter is how long a connection that was idle may be silent before a new one is tried.
	staleAfter = 2 * time.Second
	// goneAfter is how long a machine may be silent before it counts as unreachable.
	goneAfter    = 6 * time.Second
	loginTimeout = time.Minute
	beat         = 250 * time.Millisecond
)

var errSilent = errors.New("it is not answering; check that the machine is up, and that no firewall drops the connection")

// refusalError is a failure that trying again does not mend.
type refusalError struct{ error }

// watchedConn counts the reads that have returned.
type watchedConn struct {
	net.Conn
	raw   syscall.RawConn
	reads atomic.Int64
}

// Read acknowledges at once. Without a terminal, sshd holds back a small write until the one before it is
// acknowledged, and the kernel would wait 40 ms to do that.
func (w *watchedConn) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.reads.Add(1)
	_ = w.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) }) // It only saves time.
	return n, err
}

// await waits for done, or for so long a silence. Counting beats forgives this process for being suspended itself.
// prompt, if set, is run in the background to make a quiet machine answer.
func (w *watchedConn) await(ctx context.Context, done <-chan error, silence time.Duration, prompt func()) error {
	beats := time.NewTicker(beat)
	defer beats.Stop()
	for seen, silent := w.reads.Load(), time.Duration(0); silent < silence; {
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-beats.C:
		}
		if silent += beat; w.reads.Load() != seen {
			seen, silent = w.reads.Load(), 0
		}
		if silent == 2*beat && prompt != nil {
			go prompt()
		}
	}
	return errSilent
}

// dial logs in. It always ends within loginTimeout.
func (c Config) dial() (*connection, error) {
	known, err := c.findHost()
	if err != nil {
		return nil, err
	}
	keys, err := c.openKeyring()
	if err != nil {
		return nil, err
	}
	defer keys.close()
	ctx, cancel := context.WithTimeout(context.Background(), loginTimeout)
	defer cancel()
	socket, err := (&net.Dialer{Timeout: goneAfter}).DialContext(ctx, "tcp", c.Address())
	if err != nil {
		return nil, explain(err)
	}
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	conn, done := &connection{socket: &watchedConn{Conn: socket, raw: raw}, maxSessions: usualMaxSessions}, make(chan error, 1)
	go func() {
		made, channels, requests, err := ssh.NewClientConn(conn.socket, c.Address(), &ssh.ClientConfig{
			User: c.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(keys.signers...)}, HostKeyAlgorithms: known.algorithms(),
			HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
				if err := c.checkHostKey(known, key); err != nil {
					return refusalError{err}
				}
				if known == nil { // A later exchange of keys must not write the line again.
					known, _ = c.findHost()
				}
				return nil
			},
		})
		if err == nil {
			conn.Client = ssh.NewClient(made, channels, requests)
		}
		done <- err
	}()
	if err = conn.socket.await(ctx, done, goneAfter, nil); err == nil {
		return conn, nil
	}
	_ = socket.Close()
	if refusal, ok := errors.AsType[refusalError](err); ok {
		return nil, refusal
	} else if text := err.Error(); strings.Contains(text, "unable to authenticate") || strings.Contains(text, "authentication failures") {
		return nil, refusalError{fmt.Errorf("authentication failed: it did not accept the key in %s; add the public half to ~%s/.ssh/authorized_keys there, or correct the user",
			strings.Join(keys.sources, " or "), c.User)}
	}
	return nil, explain(err)
}

// explain adds the fix to the usual failures of a network.
func explain(err error) error {
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	netErr, isNet := errors.AsType[net.Error](err)
	switch {
	case isLookup:
		return fmt.Errorf("its name cannot be looked up (%s); give the real name or the address, since ~/.ssh/config is not read", lookup.Err)
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("connection refused; check that sshd runs there, and on that port")
	case isNet && netErr.Timeout():
		return errSilent
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, net.ErrClosed):
		return errors.New("it closed the connection; check that the port is sshd's, and see its log")
	}
	return errors.New(truncate.OneLine(truncate.First(err.Error(), 500)))
}
