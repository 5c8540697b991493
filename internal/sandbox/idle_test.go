package sandbox_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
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

// unreachable is a backend whose new connections fail while it is down.
type unreachable struct {
	sandbox.Backend
	down     atomic.Bool
	refusals atomic.Int32
}

func (u *unreachable) Connect(ctx context.Context, s settings.Settings, req sandbox.ConnectRequest) (sandbox.Conn, error) {
	if u.down.Load() {
		u.refusals.Add(1)
		return nil, sandbox.Errorf(sandbox.CodeNoEngine, "the engine is restarting")
	}
	return u.Backend.Connect(ctx, s, req)
}

func TestIdleRemovalSparesAJobThatItCannotAskAbout(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "docker_persist_across_processes: false, lifetime_seconds: 1")
	var first atomic.Pointer[tamperedConn]
	backend := &unreachable{Backend: &tampered{Backend: b.Backend(), tamper: func(_ int32, _ sandbox.ConnectRequest, conn *tamperedConn) {
		first.CompareAndSwap(nil, conn)
	}}}
	b.reopen(backend, sandbox.Hooks{})
	absent := func() bool {
		status, err := b.Status(t.Context(), "")
		return err == nil && status.State == sandbox.StateAbsent
	}
	job := b.start("sleep 1000")
	backend.down.Store(true)
	_ = first.Load().Close() // The pool may have closed it already.
	eventually(t, "two tries, or the removal", func() bool { return backend.refusals.Load() >= 2 || absent() })
	backend.down.Store(false)
	now, err := b.Job(t.Context(), job)
	check.Must(t, err)
	equal(t, now.State, sandbox.JobRunning)

	_, err = b.KillJob(t.Context(), job)
	check.Must(t, err)
	eventually(t, "the idle sandbox to go", absent)
}
