package remote_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

func TestMain(m *testing.M) { apitest.Main(m) }

type fixture struct {
	*remote.Client
	sandboxtest.Profile
	socket string
	// alone is set once the client has done without the gateway.
	alone atomic.Bool
	// supervisor answers when the client asks for a server.
	supervisor func(context.Context) (remote.Server, error)
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{Profile: sandboxtest.NewProfile(t)}
	f.socket = filepath.Join(f.RunDir, "s")
	f.Client = remote.NewClient(remote.Options{
		Socket: f.socket,
		Start:  func(ctx context.Context) (remote.Server, error) { return f.supervisor(ctx) },
		Open: func() sandbox.Service {
			f.alone.Store(true)
			return f.Open(t, f.Backend(), sandbox.Hooks{})
		},
	})
	f.supervisor = func(context.Context) (remote.Server, error) { return remote.Server{}, nil }
	return f
}

// serve starts a gateway, and returns what ends it as a crash would.
func (f *fixture) serve(t *testing.T) (crash func()) {
	pool := f.Open(t, f.Backend(), sandbox.Hooks{})
	life, end := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", f.socket)
	check.Must(t, err)
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _ = remote.Serve(w, r, pool) }),
		ConnState:         func(conn net.Conn, _ http.ConnState) { context.AfterFunc(life, func() { _ = conn.Close() }) },
		ReadHeaderTimeout: time.Minute,
	}
	go func() { _ = server.Serve(listener) }()
	crash = func() { _ = listener.Close(); end() }
	t.Cleanup(crash)
	return crash
}

func served(t *testing.T) *fixture {
	f := newFixture(t)
	f.serve(t)
	t.Cleanup(func() { check.Equal(t, f.alone.Load(), false) })
	return f
}

func (f *fixture) output(t *testing.T, cmd sandbox.Command) string {
	t.Helper()
	var out strings.Builder
	_, err := f.Exec(t.Context(), cmd, sandbox.Streams{Stdout: &out})
	check.Must(t, err)
	return out.String()
}

func (f *fixture) start(ctx context.Context, line string, streams sandbox.Streams) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := f.Exec(ctx, sandbox.Command{Line: line}, streams)
		ended <- err
	}()
	return ended
}

func TestBytesPassExactly(t *testing.T) {
	f := served(t)
	data := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	var stdout, stderr bytes.Buffer
	result, err := f.Exec(t.Context(),
		sandbox.Command{Argv: []string{"sh", "-c", `cat; printf %s "$0$V" >&2; exit 7`, "\xff"}, Env: map[string]string{"V": "\xfe"}},
		sandbox.Streams{Stdin: iotest.DataErrReader(bytes.NewReader(data)), Stdout: &stdout, Stderr: &stderr})
	check.Must(t, err)
	check.Equal(t, result.ExitCode, 7)
	check.Equal(t, bytes.Equal(stdout.Bytes(), data), true)
	check.Equal(t, stderr.String(), "\xff\xfe")
	check.Equal(t, f.output(t, sandbox.Command{Line: "cat; echo \xfd"}), "\xfd\n")
}

func TestATimeoutOfZeroStaysDistinctFromNone(t *testing.T) {
	f := served(t)
	f.Configure(t, "timeout: 1")
	check.Equal(t, f.output(t, sandbox.Command{Line: "sleep 1.3; echo done", Timeout: new(time.Duration(0))}), "done\n")
	check.Equal(t, f.output(t, sandbox.Command{Line: "sleep 100; echo done"}), "")
}

func TestATerminalIsResized(t *testing.T) {
	f := served(t)
	sizes := make(chan sandbox.Size, 1)
	sizes <- sandbox.Size{Rows: 50, Cols: 132}
	var out strings.Builder
	_, err := f.Exec(t.Context(),
		sandbox.Command{Line: `until [ "$(stty size)" = "50 132" ]; do sleep 0.02; done; echo $TERM`, Terminal: &sandbox.Terminal{Type: "vt100", Size: sandbox.Size{Rows: 24, Cols: 80}}},
		sandbox.Streams{Stdout: &out, Resize: sizes})
	check.Must(t, err)
	check.Equal(t, out.String(), "vt100\r\n")
}

func TestCancellingEndsACommandThatLeavesItsInputUnread(t *testing.T) {
	f := served(t)
	ctx, cancel := context.WithCancel(t.Context())
	ended := f.start(ctx, apitest.Lingers, sandbox.Streams{Stdin: rand.NewChaCha8([32]byte{})})
	awaitGone := apitest.AwaitLingering(t, f.Workspace())
	cancel()
	check.Equal(t, <-ended, context.Canceled)
	awaitGone()
}

func TestTheCallersOwnErrorsComeBack(t *testing.T) {
	f := served(t)
	at, broken := sandbox.Path{Path: "kept"}, errors.New("broken")
	_, err := f.WriteFile(t.Context(), at, strings.NewReader("old"))
	check.Must(t, err)
	_, err = f.WriteFile(t.Context(), at, io.MultiReader(strings.NewReader("new"), iotest.ErrReader(broken)))
	check.Equal(t, err, broken)
	check.Equal(t, f.output(t, sandbox.Command{Line: "cat kept"}), "old")
	r, w := io.Pipe()
	r.CloseWithError(broken)
	check.Equal(t, <-f.start(t.Context(), "yes", sandbox.Streams{Stdout: w}), broken)
}

// tour uses every method, and returns what it saw.
func tour(t *testing.T, s sandbox.Service) string {
	ctx, at := t.Context(), func(path string) sandbox.Path { return sandbox.Path{Task: "t", Path: path} }
	var seen, archive bytes.Buffer
	note := func(text string, err error) { fmt.Fprintf(&seen, "%s %s;", text, sandbox.CodeOf(err)) }

	info, err := s.WriteFile(ctx, at("d/\xff"), strings.NewReader("text"))
	note(fmt.Sprint(info.Size), err)
	note("", s.ReadTar(ctx, at("d"), &archive))
	note("", s.WriteTar(ctx, at("copy"), &archive))
	note("", s.ReadFile(ctx, at("copy/d/\xff"), &seen))
	note("", s.Remove(ctx, at("d"), false))
	note("", s.Remove(ctx, at("d"), true))
	info, err = s.Stat(ctx, at("copy"))
	note(string(info.Type), err)
	files, err := s.ListFolder(ctx, at("."))
	note(fmt.Sprint(len(files)), err)

	result, err := s.Exec(ctx, sandbox.Command{Task: "t", Argv: []string{"sh", "-c", `printf %s "$0$*"; exit 2`, "job"}, Background: true}, sandbox.Streams{})
	check.Must(t, err)
	for _, ask := range []func(context.Context, string) (sandbox.Job, error){s.WaitJob, s.Job, s.KillJob} {
		job, err := ask(ctx, result.Job.ID)
		note(string(job.State), err)
	}
	output, err := s.JobOutput(ctx, result.Job.ID, sandbox.OutputOptions{Offset: 1}, &seen)
	note(fmt.Sprint(output.Next), err)
	jobs, err := s.Jobs(ctx, "t")
	note(fmt.Sprint(len(jobs)), err)

	status, err := s.Status(ctx, "t")
	note(status.State, err)
	list, err := s.List(ctx, false)
	note(fmt.Sprint(len(list)), err)
	list, err = s.Reap(ctx, sandbox.ReapOptions{DryRun: true})
	note(fmt.Sprint(len(list), list == nil), err)
	note("", s.Reset(ctx, "t", true))
	_, err = s.Stat(ctx, at("copy"))
	note("", err)
	note("", s.Health(ctx))
	return seen.String()
}

func TestEveryMethodWorksWithAndWithoutTheGateway(t *testing.T) {
	const want = "4 ; ; ;text ; folder_not_empty; ;folder ;1 ;exited ;exited ;exited ;ob3 ;1 ;running ;1 ;0 false ; ; not_found; ;"
	t.Run("with", func(t *testing.T) { check.Equal(t, tour(t, served(t)), want) })
	t.Run("without", func(t *testing.T) { check.Equal(t, tour(t, newFixture(t)), want) })
}

func TestACommandIsNotRunAgainWhenTheGatewayDies(t *testing.T) {
	f := newFixture(t)
	crash := f.serve(t)
	ended := f.start(t.Context(), "echo x >> runs; "+apitest.Lingers, sandbox.Streams{})
	apitest.AwaitLingering(t, f.Workspace())
	crash()
	check.Equal(t, sandbox.CodeOf(<-ended), sandbox.CodeLost)
	check.Equal(t, f.alone.Load(), false)
	check.Equal(t, f.output(t, sandbox.Command{Line: "cat runs"}), "x\n")
	check.Equal(t, f.alone.Load(), true)
}

func TestWaitingForAJobOutlastsTheGateway(t *testing.T) {
	f := newFixture(t)
	crash := f.serve(t)
	result, err := f.Exec(t.Context(), sandbox.Command{Line: "until [ -e go ]; do sleep 0.02; done; exit 5", Background: true}, sandbox.Streams{})
	check.Must(t, err)
	waited := make(chan sandbox.Job)
	go func() {
		job, _ := f.WaitJob(t.Context(), result.Job.ID)
		waited <- job
	}()
	f.output(t, sandbox.Command{Line: "true"})
	crash()
	f.output(t, sandbox.Command{Line: "touch go"})
	check.Equal(t, (<-waited).State, sandbox.JobExited)
}

func TestFollowingAJobOutlastsTheGateway(t *testing.T) {
	f := newFixture(t)
	crash := f.serve(t)
	const line = "for n in 1 2 3; do echo $n; until [ -e seen$n ]; do sleep 0.02; done; done"
	result, err := f.Exec(t.Context(), sandbox.Command{Line: line, Background: true}, sandbox.Streams{})
	check.Must(t, err)
	printed, w := io.Pipe()
	defer printed.Close()
	go func() {
		_, err := f.JobOutput(t.Context(), result.Job.ID, sandbox.OutputOptions{Follow: true}, w)
		w.CloseWithError(err)
	}()
	lines, seen := bufio.NewScanner(printed), ""
	for lines.Scan() {
		if seen += lines.Text(); seen == "12" {
			crash()
		}
		f.output(t, sandbox.Command{Line: "touch seen" + lines.Text()})
	}
	check.Must(t, lines.Err())
	check.Equal(t, seen, "123")
}

func TestALeftOverSocketNeverLeadsACommandToAnotherProfile(t *testing.T) {
	f := newFixture(t)
	other := &fixture{Profile: sandboxtest.NewProfile(t), socket: filepath.Join(f.RunDir, "other")}
	other.serve(t)
	check.Must(t, os.Link(other.socket, f.socket))
	check.Equal(t, f.output(t, sandbox.Command{Line: "pwd"}), f.Workspace()+"\n")
}

func TestAMalformedCallIsRefused(t *testing.T) {
	f := served(t)
	for frame, want := range map[string]string{
		"c\xff\xff\xff\xff":                   "too large",
		"c\x00\x00\x00\x01{":                  "malformed",
		"i\x00\x00\x00\x02{}":                 "malformed",
		"c\x00\x00\x00\x0d" + `{"op":"exec"}`: "does not know",
	} {
		answer, _ := io.ReadAll(apitest.New(t, "unix", f.socket).Raw(t, "POST / HTTP/1.1\r\nHost: g\r\n\r\n"+frame))
		check.Contains(t, string(answer), want)
	}
}
