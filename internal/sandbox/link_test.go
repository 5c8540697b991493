package sandbox

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
)

// silentConn is a sandbox whose sandboxd never greets.
type silentConn struct {
	Conn
	pipe net.Conn
}

func (c silentConn) Read(p []byte) (int, error)  { return c.pipe.Read(p) }
func (c silentConn) Write(p []byte) (int, error) { return c.pipe.Write(p) }
func (c silentConn) Close() error                { return c.pipe.Close() }

// Under -race this also shows that the abandoned dial shares no variable with its caller.
func TestAGreetingThatIsGivenUpLeavesNothingRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		ctx, cancel := context.WithTimeout(t.Context(), lateAnswer/2)
		defer cancel()
		l := &link{conn: silentConn{pipe: near}}
		if _, err := l.greet(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want the context's error", err)
		}
		synctest.Wait()
	})
}
