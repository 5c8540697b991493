package sandbox_test

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

func TestMain(m *testing.M) {
	code := sandboxtest.Main(m)
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// box is a profile and a pool on it.
type box struct {
	*sandbox.Pool
	sandboxtest.Profile
	t *testing.T
}

func newBox(t *testing.T) *box {
	t.Parallel()
	b := &box{Profile: sandboxtest.NewProfile(t), t: t}
	b.Pool = b.Open(t, b.Backend(), sandbox.Hooks{})
	return b
}

// reopen stands for a restart of the gateway.
func (b *box) reopen(backend sandbox.Backend, hooks sandbox.Hooks) {
	check.Must(b.t, b.Close())
	b.Pool = b.Open(b.t, backend, hooks)
}

type outcome struct {
	sandbox.Result
	stdout, stderr string
	err            error
}

func (b *box) run(cmd sandbox.Command) outcome {
	var stdout, stderr bytes.Buffer
	result, err := b.Exec(b.t.Context(), cmd, sandbox.Streams{Stdout: &stdout, Stderr: &stderr})
	return outcome{result, stdout.String(), stderr.String(), err}
}

// sh runs a line that must succeed, and returns its output without the space around it.
func (b *box) sh(line string) string {
	b.t.Helper()
	got := b.run(sandbox.Command{Line: line})
	if got.err != nil || got.ExitCode != 0 {
		b.t.Fatalf("%.200s: %+v", line, got)
	}
	return strings.TrimSpace(got.stdout)
}

func (b *box) start(line string) string {
	b.t.Helper()
	got := b.run(sandbox.Command{Line: line, Background: true})
	check.Must(b.t, got.err)
	return got.Job.ID
}

// pids waits until a command has listed n processes in a file of the workspace.
func (b *box) pids(file string, n int) (pids []int) {
	b.t.Helper()
	eventually(b.t, "processes in "+file, func() bool {
		text, _ := os.ReadFile(b.Workspace() + "/" + file)
		pids = nil
		for word := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
		return len(pids) == n
	})
	return pids
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func awaitGone(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, fmt.Sprint("the end of process ", pid), func() bool { return !alive(pid) })
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.500s, want %.500s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func contains(t *testing.T, text any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(text), want) {
		t.Fatalf("%q does not contain %q", fmt.Sprint(text), want)
	}
}

func hasCode(t *testing.T, err error, want sandbox.Code) {
	t.Helper()
	if got := sandbox.CodeOf(err); got != want {
		t.Fatalf("got %q (%v), want %q", got, err, want)
	}
}

// shared is a buffer that a command writes while the test reads.
type shared struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *shared) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *shared) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *shared) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("the output %q", text), func() bool { return strings.Contains(s.String(), text) })
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
