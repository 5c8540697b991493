package sandbox_test

import (
	"io"
	"sync/atomic"
	"testing"

	"hermes-supervisor/internal/sandbox"
)

// endNoticer counts the streams that have ended.
type endNoticer struct {
	io.Reader
	ended *atomic.Int32
}

func (e endNoticer) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if err != nil {
		e.ended.Add(1)
	}
	return n, err
}

func TestAnIdleStreamClosesAndNothingIsLost(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "lifetime_seconds: 1")
	var ended atomic.Int32
	backend := b.tamper(func(_ int32, _ sandbox.ConnectRequest, conn *tamperedConn) {
		conn.reader = endNoticer{conn.Conn, &ended}
	})
	b.sh("export A=kept")
	b.sh("sleep 1.5")
	job := b.start("sleep 1000")
	eventually(t, "the stream to close", func() bool { return ended.Load() >= backend.streams.Load() })
	got := b.run(sandbox.Command{Line: "echo $A"})
	equal(t, got.stdout, "kept\n")
	equal(t, len(got.Notices), 0)
	now, _ := b.Job(t.Context(), job)
	equal(t, now.State, sandbox.JobRunning)
}
