// Package sshclient logs in to another machine with no ssh program, and shares a few connections between all
// the streams to it. Every failure to reach the machine is sandbox.CodeNoEngine, with the cause and the fix.
package sshclient

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"hermes-supervisor/internal/sandbox"
)

const (
	// usualMaxSessions is a little below sshd's default, since it frees a session some time after its end.
	usualMaxSessions = 8
	idleTimeout      = time.Minute
	// How long Recall repeats a failure. Logins that are refused every few seconds get an address banned.
	unreachableFor = 5 * time.Second
	refusedFor     = 5 * time.Minute
)

// Config says whom to log in as, and where keys are kept.
type Config struct {
	Target
	// Volume is the data volume's top folder, and Home the profile's.
	Volume, Home string
	// Isolated leaves out every key that an agent could have read or planted.
	Isolated bool
}

// Client connects when it is used, and hangs up when it has been idle. It is safe for concurrent use.
type Client struct {
	Config

	mu          sync.Mutex
	connections []*connection
	// login is the attempt that is under way, if any. There is one at a time, because sshd drops a crowd.
	login    *login
	failure  error
	failedAt time.Time
}

type login struct {
	done chan struct{}
	err  error
}

// connection is one login. Its counts are guarded by the Client's mutex.
type connection struct {
	*ssh.Client
	socket                       *watchedConn
	users, sessions, maxSessions int
	idle                         *time.Timer
}

func (conn *connection) keepalive() error {
	_, _, err := conn.SendRequest("keepalive@openssh.com", true, nil)
	return err
}

// New returns a client, which must be closed. It touches nothing.
func New(config Config) *Client { return &Client{Config: config} }

func (c *Client) unreachable(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return sandbox.Errorf(sandbox.CodeNoEngine, "cannot reach %s over SSH: %w", c.Target, err)
}

// take returns a connection with room for so many sessions, and whether it has just been made.
func (c *Client) take(ctx context.Context, sessions int) (conn *connection, isNew bool, err error) {
	for ; ; isNew = true {
		c.mu.Lock()
		if at := slices.IndexFunc(c.connections, func(conn *connection) bool { return conn.sessions+sessions <= conn.maxSessions }); at >= 0 {
			conn = c.connections[at]
			conn.users, conn.sessions = conn.users+1, conn.sessions+sessions
			c.mu.Unlock()
			return conn, isNew, nil
		}
		if c.login == nil {
			c.login = &login{done: make(chan struct{})}
			go c.logIn(c.login)
		}
		attempt := c.login
		c.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil, false, ctx.Err()
		case <-attempt.done:
		}
		if attempt.err != nil {
			return nil, false, attempt.err
		}
	}
}

func (c *Client) logIn(attempt *login) {
	defer close(attempt.done)
	conn, err := c.dial()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		attempt.err = c.unreachable(err)
	} else {
		c.connections = append(c.connections, conn)
		conn.idle = time.AfterFunc(idleTimeout, func() { c.retire(conn, true) })
		go func() {
			_ = conn.Wait() // Its streams report why it ended.
			c.retire(conn, false)
		}()
	}
	c.login, c.failure, c.failedAt = nil, attempt.err, time.Now()
}

func (c *Client) release(conn *connection, sessions int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn.users, conn.sessions = conn.users-1, conn.sessions-sessions
	if conn.users == 0 && !slices.Contains(c.connections, conn) {
		_ = conn.Close()
	} else if conn.users == 0 {
		conn.idle.Reset(idleTimeout)
	}
}

// retire gives a connection no new users. It is closed when the last one leaves.
func (c *Client) retire(conn *connection, onlyIfIdle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if onlyIfIdle && conn.users > 0 {
		return
	}
	conn.idle.Stop()
	c.connections = slices.DeleteFunc(c.connections, func(other *connection) bool { return other == conn })
	if conn.users == 0 {
		_ = conn.Close()
	}
}

// Close retires every connection. The client connects again if it is used.
func (c *Client) Close() {
	c.mu.Lock()
	all := slices.Clone(c.connections)
	c.mu.Unlock()
	for _, conn := range all {
		c.retire(conn, false)
	}
}

// open makes a request that is safe to repeat, on a new connection if the old one turns out to be dead.
// The caller must release the connection.
func open[T io.Closer](ctx context.Context, c *Client, sessions int, request func(*connection) (T, error)) (none T, _ *connection, _ error) {
	for {
		conn, isNew, err := c.take(ctx, sessions)
		if err != nil {
			return none, nil, err
		}
		var opened T
		done, ended := make(chan error, 1), make(chan error, 1)
		go func() {
			var err error
			opened, err = request(conn)
			done <- err
			ended <- err
		}()
		silence := staleAfter
		if isNew {
			silence = goneAfter
		}
		if err = conn.socket.await(ctx, done, silence, nil); err == nil {
			return opened, conn, nil
		}
		go func() {
			if <-ended == nil {
				_ = opened.Close()
			}
		}()
		_, refused := errors.AsType[*ssh.OpenChannelError](err)
		isFull := refused && sessions > 0 && c.markFull(conn, isNew)
		c.release(conn, sessions)
		switch {
		case ctx.Err() != nil:
			return none, nil, ctx.Err()
		case isFull:
		case refused:
			return none, nil, c.unreachable(err)
		case isNew:
			c.retire(conn, false)
			return none, nil, c.unreachable(explain(err))
		default:
			c.Close() // The others are on the same network, and each would cost the same wait.
		}
	}
}

// markFull takes a refused session for sshd's MaxSessions, unless it was the connection's first.
func (c *Client) markFull(conn *connection, isNew bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn.maxSessions = min(conn.maxSessions, conn.sessions-1)
	return conn.sessions > 1 || !isNew
}

// Connect logs in, unless there is a connection already.
func (c *Client) Connect(ctx context.Context) error {
	conn, _, err := c.take(ctx, 0)
	if err == nil {
		c.release(conn, 0)
	}
	return err
}

// Ping makes sure that the machine answers.
func (c *Client) Ping(ctx context.Context) error {
	_, conn, err := open(ctx, c, 0, func(conn *connection) (io.Closer, error) { return io.NopCloser(nil), conn.keepalive() })
	if err == nil {
		c.release(conn, 0)
	}
	return err
}

// Recall returns the last login's failure for as long as it is too soon to try again unasked.
// A failure to reach the machine is repeated for at least atLeast.
func (c *Client) Recall(atLeast time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	wait := unreachableFor
	if _, refused := errors.AsType[refusalError](c.failure); refused {
		wait = refusedFor
	}
	if time.Since(c.failedAt) < max(wait, atLeast) {
		return c.failure
	}
	return nil
}
