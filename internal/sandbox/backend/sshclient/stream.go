package sshclient

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

const (
	// loader means the same to every login shell. The script follows on stdin, as one line.
	loader = `exec sh -c 'IFS= read -r script && eval "$script"'`
	// marker ends whatever the account's start-up files print.
	marker       = "hermes-script-begins"
	shellTimeout = 30 * time.Second
	maxOutput    = 4 << 20
	maxInFlight  = 256 << 10
	maxStderr    = 1000
)

// Stream is a script's stdin and stdout, or a connection to a socket on the machine. Unlike an SSH channel,
// closing it interrupts a Read or a Write at once, even when the network is gone.
type Stream struct {
	in    *io.PipeWriter
	out   *io.PipeReader
	conn  *connection
	close func()
}

var _ net.Conn = (*Stream)(nil)

// newStream copies until the channel ends. copyOut returns why it has.
func (c *Client) newStream(conn *connection, sessions int, channel io.Closer, copyIn func(io.Reader), copyOut func(io.Writer) error) *Stream {
	fromUs, in := io.Pipe()
	out, toUs := io.Pipe()
	go func() {
		copyIn(fromUs)
		_ = fromUs.Close()
	}()
	go func() { _ = toUs.CloseWithError(copyOut(toUs)) }()
	return &Stream{in: in, out: out, conn: conn, close: sync.OnceFunc(func() {
		_, _ = in.Close(), out.Close()
		go channel.Close() // It waits behind any write that the network does not take.
		c.release(conn, sessions)
	})}
}

func (s *Stream) Read(p []byte) (int, error)  { return s.out.Read(p) }
func (s *Stream) Write(p []byte) (int, error) { return s.in.Write(p) }

// CloseWrite passes on the end of the input.
func (s *Stream) CloseWrite() error { return s.in.Close() }

// Close implements net.Conn.
func (s *Stream) Close() error {
	s.close()
	return nil
}

// LocalAddr implements net.Conn.
func (s *Stream) LocalAddr() net.Addr { return s.conn.LocalAddr() }

// RemoteAddr implements net.Conn.
func (s *Stream) RemoteAddr() net.Addr { return s.conn.RemoteAddr() }

// SetDeadline is not supported.
func (*Stream) SetDeadline(time.Time) error { return os.ErrNoDeadline }

// SetReadDeadline is not supported.
func (*Stream) SetReadDeadline(time.Time) error { return os.ErrNoDeadline }

// SetWriteDeadline is not supported.
func (*Stream) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }

// DialUnix connects to a socket on the machine.
func (c *Client) DialUnix(ctx context.Context, path string) (*Stream, error) {
	socket, conn, err := open(ctx, c, 0, func(conn *connection) (net.Conn, error) { return conn.Dial("unix", path) })
	if err != nil {
		return nil, err
	}
	return c.newStream(conn, 0, socket, func(r io.Reader) {
		// Waiting for each part to arrive keeps an upload from holding up the engine's other calls for seconds.
		for {
			if _, err := io.CopyN(socket, r, maxInFlight); err != nil || conn.keepalive() != nil {
				break // The reading side reports a failure.
			}
		}
		if half, ok := socket.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}, func(w io.Writer) error {
		_, err := io.Copy(w, socket)
		return err
	}), nil
}

// IsDenied reports whether the machine answered, and would not open what was asked for.
func IsDenied(err error) bool {
	_, denied := errors.AsType[*ssh.OpenChannelError](err)
	return denied
}

// Start runs a script with the machine's sh, and returns once that has begun. Its line ends count as spaces.
// If it fails, Read's error quotes its stderr. The stream outlives ctx.
func (c *Client) Start(ctx context.Context, script string) (*Stream, error) {
	session, conn, err := open(ctx, c, 1, (*connection).NewSession)
	if err != nil {
		return nil, err
	}
	stderr := truncate.New(maxStderr)
	session.Stderr = stderr
	stdin, _ := session.StdinPipe() // These fail only once the session has started.
	stdout, _ := session.StdoutPipe()
	started, begun := make(chan struct{}), make(chan error, 1)
	line := "echo; echo " + marker + "; " + strings.ReplaceAll(script, "\n", " ") + "\n"
	stream := c.newStream(conn, 1, session, func(r io.Reader) {
		<-started
		_, _ = io.Copy(stdin, io.MultiReader(strings.NewReader(line), r)) // The reading side reports a failure.
		_ = stdin.Close()
	}, func(w io.Writer) error {
		err := session.Start(loader)
		if close(started); err != nil {
			begun <- explain(err)
			return err
		}
		output := bufio.NewReader(stdout)
		if said, found := skipToMarker(output); !found {
			_ = session.Close()
			begun <- fmt.Errorf("the account does not run commands (%s); it needs an ordinary shell, and no forced command",
				strings.TrimSpace(truncate.OneLine(said)+" "+fmt.Sprint(c.outcome(session.Wait(), stderr))))
			return io.ErrUnexpectedEOF
		}
		begun <- nil
		if _, err := io.Copy(w, output); err != nil {
			return err
		}
		return c.outcome(session.Wait(), stderr)
	})
	limited, cancel := context.WithTimeout(ctx, shellTimeout)
	defer cancel()
	if err := stream.await(limited, begun); err != nil {
		if stream.close(); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if limited.Err() != nil {
			err = fmt.Errorf("the account's shell did not start within %s; check its start-up files and its home folder", shellTimeout)
		}
		return nil, c.unreachable(err)
	}
	return stream, nil
}

func (s *Stream) await(ctx context.Context, done <-chan error) error {
	return s.conn.socket.await(ctx, done, goneAfter, func() { _ = s.conn.keepalive() })
}

// skipToMarker returns the last line that came before the marker, or instead of it.
func skipToMarker(r *bufio.Reader) (last string, found bool) {
	for read := 0; read < maxOutput; {
		line, err := r.ReadSlice('\n')
		if read += len(line); string(line) == marker+"\n" {
			return last, true
		} else if len(line) > 1 {
			last = truncate.First(string(line), 200)
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			break
		}
	}
	return last, false
}

// outcome is nil for a script that has succeeded.
func (c *Client) outcome(err error, stderr *truncate.Buffer) error {
	if err == nil {
		return nil
	}
	exit, exited := errors.AsType[*ssh.ExitError](err)
	if !exited {
		return fmt.Errorf("the SSH connection to %s was lost", c.Target)
	}
	if text, _ := stderr.Text(); strings.TrimSpace(text) != "" {
		return failureError(truncate.OneLine(strings.TrimSpace(text)))
	}
	return failureError(fmt.Sprint("exit code ", exit.ExitStatus()))
}

// failureError is what a script said before it failed.
type failureError string

func (e failureError) Error() string { return string(e) }

// Run runs a script to its end, and returns its output. input may be nil. purpose completes "cannot …".
func (c *Client) Run(ctx context.Context, purpose, script string, input io.Reader) (string, error) {
	stream, err := c.Start(ctx, script)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	output, done := truncate.Limited{Limit: maxOutput}, make(chan error, 2)
	go func() {
		if input != nil {
			if _, err := io.Copy(stream, input); err != nil && !errors.Is(err, io.ErrClosedPipe) {
				done <- failureError(err.Error())
				return
			}
		}
		_ = stream.CloseWrite()
	}()
	go func() {
		_, err := io.Copy(&output, stream)
		done <- err
	}()
	err = stream.await(ctx, done)
	switch _, failed := errors.AsType[failureError](err); {
	case err == nil:
		return string(output.Data), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case failed, errors.Is(err, truncate.ErrFull):
		return "", sandbox.Errorf(sandbox.CodeFailed, "cannot %s on %s: %w", purpose, c.Target, err)
	}
	c.retire(stream.conn, false)
	return "", c.unreachable(err)
}
