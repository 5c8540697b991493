package sandbox_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/testutil/check"
)

// tampered is a backend that lets a test stand in the way of each stream, counted from 1.
type tampered struct {
	sandbox.Backend
	streams atomic.Int32
	tamper  func(n int32, req sandbox.ConnectRequest, conn *tamperedConn)
}

type tamperedConn struct {
	sandbox.Conn
	reader io.Reader
	writer io.Writer
	revive func() error
}

func (c *tamperedConn) Read(p []byte) (int, error)  { return c.reader.Read(p) }
func (c *tamperedConn) Write(p []byte) (int, error) { return c.writer.Write(p) }

func (c *tamperedConn) Revive(context.Context, func(sandbox.Event)) error { return c.revive() }

func (b *tampered) Connect(ctx context.Context, s settings.Settings, req sandbox.ConnectRequest) (sandbox.Conn, error) {
	conn, err := b.Backend.Connect(ctx, s, req)
	if err != nil {
		return nil, err
	}
	wrapped := &tamperedConn{conn, conn, conn, func() error { return nil }}
	b.tamper(b.streams.Add(1), req, wrapped)
	return wrapped, nil
}

func (b *box) tamper(tamper func(int32, sandbox.ConnectRequest, *tamperedConn)) *tampered {
	backend := &tampered{Backend: b.Backend(), tamper: tamper}
	b.reopen(backend, sandbox.Hooks{})
	return backend
}

func TestWhereverTheStreamBreaksACommandRunsAtMostOnce(t *testing.T) {
	b := newBox(t)
	var retried, lost int
	for cut := int64(0); ; cut += 5 {
		backend := b.tamper(func(n int32, _ sandbox.ConnectRequest, conn *tamperedConn) {
			if n == 1 {
				conn.reader = io.LimitReader(conn.Conn, cut)
			}
		})
		got := b.run(sandbox.Command{Line: fmt.Sprintf("echo %d >>runs; echo done", cut)})
		runs := b.sh(fmt.Sprintf("touch runs; grep -cx %d runs || :", cut))
		if got.err != nil {
			hasCode(t, got.err, sandbox.CodeLost)
			lost++
			continue
		}
		equal(t, runs, "1")
		if lost > 0 {
			break
		}
		equal(t, backend.streams.Load(), 2)
		retried++
	}
	equal(t, retried > 0, true)
	equal(t, b.sh("sort runs | uniq -d"), "")
}

func TestGarbageFromTheSandboxIsMetByConnectingAgain(t *testing.T) {
	greeted := wire.Greeting + "\x01\x00\x00\x00\x02{}"
	for name, garbage := range map[string]string{
		"noise":           string(noise(4096)),
		"another version": strings.Replace(greeted, "001", "999", 1),
		"huge welcome":    wire.Greeting + "\x01\xff\xff\xff\xff",
		"noise later":     greeted + string(noise(4096)),
		"huge data":       greeted + "\x00\x00\x00\x00\x00\x00\x00\x01\xff\xff\xff\xff",
		"ping flood":      greeted + strings.Repeat("\x00\x02\x00\x01\x00\x00\x00\x00\x00\x00\x00\x01", 1000),
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			reinstalled := false
			b.tamper(func(n int32, req sandbox.ConnectRequest, conn *tamperedConn) {
				if reinstalled = req.Reinstall; n == 1 {
					conn.reader = io.MultiReader(strings.NewReader(garbage), conn.Conn)
				}
			})
			equal(t, b.sh("echo x >>runs; cat runs"), "x")
			equal(t, reinstalled, !strings.HasPrefix(garbage, greeted))
		})
	}
}

func TestASandboxThatNeverWorksIsAnErrorWithTheFix(t *testing.T) {
	b := newBox(t)
	b.tamper(func(_ int32, _ sandbox.ConnectRequest, conn *tamperedConn) { conn.reader = bytes.NewReader(noise(100)) })
	err := b.run(sandbox.Command{Line: ":"}).err
	hasCode(t, err, sandbox.CodeFailed)
	contains(t, err, "sandbox reset")
}

func TestASilentStreamEndsItsCommandWith125(t *testing.T) {
	b := newBox(t)
	quiet := b.start("sleep 1000")
	got := b.run(sandbox.Command{Line: "echo $$ >pids; kill -STOP $PPID; sleep 1000"})
	hasCode(t, got.err, sandbox.CodeLost)
	contains(t, got.err, "did not answer")
	job, err := b.Job(t.Context(), quiet)
	check.Must(t, err)
	equal(t, job.State, sandbox.JobRunning)
	awaitGone(t, b.pids("pids", 1))
}

func TestAQuietCommandIsNotABrokenStream(t *testing.T) {
	equal(t, newBox(t).sh("sleep 6; echo done"), "done")
}

func TestALateAnswerAsksTheBackend(t *testing.T) {
	for name, verdict := range map[string]error{
		"gone": sandbox.Errorf(sandbox.CodeNoSandbox, "exited"), "no engine": sandbox.Errorf(sandbox.CodeNoEngine, "no answer"),
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			var frozen atomic.Bool
			backend := b.tamper(func(n int32, _ sandbox.ConnectRequest, conn *tamperedConn) {
				if n > 1 {
					return
				}
				conn.revive = func() error { return map[bool]error{true: verdict}[frozen.Load()] }
				conn.writer = writerFunc(func(p []byte) (int, error) {
					if frozen.Load() {
						return len(p), nil
					}
					return conn.Conn.Write(p)
				})
			})
			b.sh(":")
			frozen.Store(true)
			err := b.run(sandbox.Command{Line: ":"}).err
			if name == "gone" {
				check.Must(t, err)
			} else {
				hasCode(t, err, sandbox.CodeNoEngine)
			}
			b.sh(":")
			equal(t, backend.streams.Load(), 2)
		})
	}
}

// held is a command that a test knows on the stream.
const held = ": held"

func carriesHeld(sent []byte) bool {
	text, err := wire.Exact(held).MarshalText()
	return err == nil && bytes.Contains(sent, text)
}

// untilReleased starts a command that runs until the function it returns is called.
func (b *box) untilReleased() (release func() outcome) {
	ended := make(chan outcome, 1)
	go func() {
		ended <- b.run(sandbox.Command{Line: "echo $$ >waiting; until [ -e released ]; do sleep 0.1; done"})
	}()
	b.pids("waiting", 1)
	return func() outcome {
		check.Must(b.t, os.WriteFile(b.Workspace()+"/released", nil, 0o600))
		return <-ended
	}
}

func TestAnEngineErrorWhileOneAnswerIsLateEndsNoCommand(t *testing.T) {
	b := newBox(t)
	var holding atomic.Bool
	asked := make(chan struct{}, 100)
	b.tamper(func(_ int32, _ sandbox.ConnectRequest, conn *tamperedConn) {
		conn.revive = func() error {
			if !holding.Load() {
				return nil
			}
			asked <- struct{}{}
			return sandbox.Errorf(sandbox.CodeFailed, "out of order")
		}
		conn.writer = writerFunc(func(p []byte) (int, error) {
			if carriesHeld(p) && !holding.Swap(true) {
				<-asked
				select {
				case <-asked:
				case <-time.After(3 * time.Second): // It has stopped asking.
				}
			}
			return conn.Conn.Write(p)
		})
	})
	release := b.untilReleased()
	check.Must(t, b.run(sandbox.Command{Line: held}).err)
	equal(t, holding.Load(), true)
	check.Must(t, release().err)
}

func TestARequestThatIsNeverAnsweredEndsNoOther(t *testing.T) {
	b := newBox(t)
	b.tamper(func(_ int32, _ sandbox.ConnectRequest, conn *tamperedConn) {
		conn.writer = writerFunc(func(p []byte) (int, error) {
			if carriesHeld(p) {
				p = bytes.Clone(p)
				p[bytes.Index(p, []byte(`{"`))-3]++ // The frame's length now claims bytes that never come.
			}
			return conn.Conn.Write(p)
		})
	})
	release := b.untilReleased()
	contains(t, b.run(sandbox.Command{Line: held}).err, "nothing was run")
	check.Must(t, release().err)
}

func TestAKilledSandboxdComesBackAndReportsItsJobs(t *testing.T) {
	b := newBox(t)
	finished := b.start("echo kept; exit 3")
	_, err := b.WaitJob(t.Context(), finished)
	check.Must(t, err)
	running := b.start("sleep 1000 & echo $! >>pids; wait")
	b.pids("pids", 1)
	got := b.run(sandbox.Command{Line: "sleep 1000 & echo $! >>pids; kill -9 $PPID; wait"})
	hasCode(t, got.err, sandbox.CodeLost)

	contains(t, b.run(sandbox.Command{Line: ":"}).Notices, "jobs were lost: "+running)
	awaitGone(t, b.pids("pids", 2))
	job, err := b.WaitJob(t.Context(), running)
	check.Must(t, err)
	equal(t, job.State, sandbox.JobLost)
	text, output := b.output(finished, sandbox.OutputOptions{})
	equal(t, text, "kept\n")
	equal(t, *output.Job.ExitCode, 3)
}

func TestSandboxdPutsItsDeletedFolderBack(t *testing.T) {
	b := newBox(t)
	id := b.start("sleep 1000")
	server := b.sh("export A=1; echo $PPID; rm -r " + b.RunDir + "/default/state")
	b.reopen(b.Backend(), sandbox.Hooks{})
	equal(t, b.sh("echo $A $PPID"), "1 "+server)
	job, err := b.Job(t.Context(), id)
	check.Must(t, err)
	equal(t, job.State, sandbox.JobRunning)
}

func TestRacingClientsShareOneSandboxd(t *testing.T) {
	b := newBox(t)
	var clients sync.WaitGroup
	for range 8 {
		client := &box{Pool: b.Open(t, b.Backend(), sandbox.Hooks{}), t: t}
		clients.Go(func() {
			if got := client.run(sandbox.Command{Line: "echo $PPID >>servers"}); got.err != nil || len(got.Notices) > 0 {
				t.Errorf("%+v", got)
			}
		})
	}
	clients.Wait()
	equal(t, b.sh("sort -u servers | wc -l"), "1")
}

func TestResetEndsEverythingButTheFiles(t *testing.T) {
	b := newBox(t)
	b.sh("export A=1")
	b.start("echo $$ >pids; sleep 1000")
	pids := b.pids("pids", 1)
	check.Must(t, b.Reset(t.Context(), "", false))
	equal(t, alive(pids[0]), false)
	equal(t, b.sh("echo $A; ls"), "pids")
	check.Must(t, b.Reset(t.Context(), "", true))
	_, err := os.Stat(b.Workspace())
	equal(t, os.IsNotExist(err), true)
}

func TestASandboxThatIsNotPersistedGoesWhenIdleAndAtExit(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "docker_persist_across_processes: false, lifetime_seconds: 1")
	absent := func() bool {
		status, err := b.Status(t.Context(), "")
		return err == nil && status.State == sandbox.StateAbsent
	}
	b.start("sleep 2.5; touch finished")
	eventually(t, "the idle sandbox to go", absent)
	got := b.run(sandbox.Command{Line: "ls"})
	equal(t, got.stdout, "finished\n")
	contains(t, got.Notices, "without use")
	b.reopen(b.Backend(), sandbox.Hooks{})
	equal(t, absent(), true)
}

func TestTasksAreLimited(t *testing.T) {
	b := newBox(t)
	for i := range sandbox.MaxTasks - 2 {
		dir := fmt.Sprintf("%s/t%d", b.RunDir, i)
		check.Must(t, os.Mkdir(dir, 0o700))
		check.Must(t, os.WriteFile(dir+"/task", fmt.Appendf(nil, "t%d", i), 0o600))
		defer os.RemoveAll(dir)
	}
	check.Must(t, b.run(sandbox.Command{Task: "last", Line: ":"}).err)
	hasCode(t, b.run(sandbox.Command{Task: "one-more", Line: ":"}).err, sandbox.CodeTooManyTasks)
	b.sh(":")
	b.tamper(func(_ int32, req sandbox.ConnectRequest, _ *tamperedConn) {
		if req.Purpose.Keeps() {
			t.Error("at the limit, a command takes its sandbox as it is, whatever settings have changed")
		}
	})
	check.Must(t, b.run(sandbox.Command{Task: "last", Line: ":"}).err)
	check.Must(t, b.Reset(t.Context(), "last", false))
	check.Must(t, b.run(sandbox.Command{Task: "one-more", Line: ":"}).err)
}

func TestBadSettingsFailUntilTheyAreMended(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "timeout: soon")
	hasCode(t, b.Health(t.Context()), sandbox.CodeBadSettings)
	contains(t, b.run(sandbox.Command{Line: ":"}).err, "terminal.timeout")
	b.Configure(t, "timeuot: 5")
	check.Must(t, b.Health(t.Context()))
	contains(t, b.run(sandbox.Command{Line: ":"}).Notices, "timeuot")
	equal(t, len(b.run(sandbox.Command{Line: ":"}).Notices), 0)
}
