package sandbox_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

const bulkSize = 12 << 20

func bulk(seed byte) []byte {
	data := make([]byte, bulkSize)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // It cannot fail.
	return data
}

// metered counts the bytes that go through a backend's connections.
type metered struct {
	sandbox.Backend
	written atomic.Int64
	// refusing stands for a kernel that lets no descriptor pass.
	refusing bool
}

func (m *metered) Connect(ctx context.Context, s settings.Settings, req sandbox.ConnectRequest) (sandbox.Conn, error) {
	conn, err := m.Backend.Connect(ctx, s, req)
	return meteredConn{conn, m}, err
}

type meteredConn struct {
	sandbox.Conn
	*metered
}

func (c meteredConn) Close() error { return c.Conn.Close() }

func (c meteredConn) Write(p []byte) (int, error) {
	c.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func (c meteredConn) Socket() syscall.Conn {
	if c.refusing {
		return os.Stdin // It is no socket.
	}
	return c.Conn.(sandbox.Passer).Socket()
}

func (b *box) checkSum(data []byte) {
	var out strings.Builder
	_, err := b.Exec(b.t.Context(), sandbox.Command{Line: "sha256sum"}, sandbox.Streams{Stdin: bytes.NewReader(data), Stdout: &out})
	if want := fmt.Sprintf("%x  -\n", sha256.Sum256(data)); err != nil || out.String() != want {
		b.t.Errorf("got %q and %v, want %q", &out, err, want)
	}
}

func TestBulkInputLeavesTheSessionIfItCan(t *testing.T) {
	for _, refusing := range []bool{false, true} {
		t.Run(fmt.Sprint("refusing ", refusing), func(t *testing.T) {
			b := newBox(t)
			backend := &metered{Backend: b.Backend(), refusing: refusing}
			b.reopen(backend, sandbox.Hooks{})
			data := bulk(1)
			b.checkSum(data)
			equal(t, backend.written.Swap(0) > bulkSize, refusing)

			_, err := b.WriteFile(t.Context(), sandbox.Path{Path: "f"}, bytes.NewReader(data))
			check.Must(t, err)
			equal(t, backend.written.Load() > bulkSize, refusing)
			written, err := os.ReadFile(b.Workspace() + "/f")
			check.Must(t, err)
			equal(t, bytes.Equal(written, data), true)
		})
	}
}

func TestBulkInputsAtOnceStayApart(t *testing.T) {
	b := newBox(t)
	var all sync.WaitGroup
	for seed := range byte(4) {
		all.Go(func() { b.checkSum(bulk(seed)) })
	}
	all.Wait()
}

func TestBulkInputThatBreaksOffDoesNotLookWhole(t *testing.T) {
	b := newBox(t)
	errBroken := errors.New("the disk broke")
	broken := func() io.Reader { return io.MultiReader(bytes.NewReader(bulk(1)), iotest.ErrReader(errBroken)) }
	b.sh("echo old >f")
	_, err := b.WriteFile(t.Context(), sandbox.Path{Path: "f"}, broken())
	contains(t, err, errBroken.Error())
	// It ignores TERM, so it would have time to act on an end of its input.
	_, err = b.Exec(t.Context(), sandbox.Command{Line: "trap '' TERM; cat >/dev/null && echo new >f"}, sandbox.Streams{Stdin: broken()})
	contains(t, err, errBroken.Error())
	equal(t, b.sh("cat f"), "old")
}

func TestACommandMayStopReadingBulkInput(t *testing.T) {
	b := newBox(t)
	var out strings.Builder
	endless := rand.NewChaCha8([32]byte{})
	result, err := b.Exec(t.Context(), sandbox.Command{Line: "head -c 9000000 | wc -c; exit 3"}, sandbox.Streams{Stdin: endless, Stdout: &out})
	check.Must(t, err)
	equal(t, result.ExitCode, 3)
	equal(t, out.String(), "9000000\n")
}
