package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"sync"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/peercred"
)

// Outcome is how a test message to one receiver went.
type Outcome struct {
	To    string `json:"to"`
	Error string `json:"error,omitempty"`
}

// Only the service knows the receivers, so a test is asked of it, by connecting. The socket is abstract, since the service may
// have no folder to write in.
func testSocket(pid int) string {
	namespace, _ := os.Readlink("/proc/self/ns/pid") // Containers on the host's network share the names of sockets, and repeat pids.
	return fmt.Sprintf("@hermes-notify%s/%s/%d", paths.FindRunDir(), namespace, pid)
}

// ServeTests sends a test message for each connection of root or the service user, one at a time.
func (s *Sender) ServeTests(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", testSocket(os.Getpid()))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if peer, err := peercred.Of(conn); err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid()) {
			_ = json.NewEncoder(conn).Encode(s.test(ctx)) // Fails only if the caller has gone.
		}
		conn.Close()
	}
}

func (s *Sender) test(ctx context.Context) []Outcome {
	outcomes := make([]Outcome, len(s.Receivers))
	var all sync.WaitGroup
	for i, r := range s.Receivers {
		outcomes[i].To = label(r)
		all.Go(func() {
			if err := deliver(ctx, r, newMessage(s.Host, "test", "this is a test, and nothing is wrong"), s.Pace.Try); err != nil {
				outcomes[i].Error = err.Error()
			}
		})
	}
	all.Wait()
	return outcomes
}

// Test has the service with this pid send a test message to each receiver.
func Test(ctx context.Context, pid int) (outcomes []Outcome, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", testSocket(pid))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	err = json.NewDecoder(conn).Decode(&outcomes)
	return outcomes, err
}
