package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
)

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string

	t       testing.TB
	command string
}

func (r Result) String() string {
	return fmt.Sprintf("%s\nexit code: %d\nstdout: %s\nstderr: %s", clip(r.command), r.Code, clip(r.Stdout), clip(r.Stderr))
}

// OK requires exit code 0, and returns stdout, trimmed.
func (r Result) OK() string {
	r.t.Helper()
	return strings.TrimSpace(r.Exits(0).Stdout)
}

// Exits requires an exit code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit code %d from %v", code, r)
	}
	return r
}

// Says requires each text to be on stdout or stderr.
func (r Result) Says(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stdout, text) && !strings.Contains(r.Stderr, text) {
			r.t.Fatalf("want %q from %v", text, r)
		}
	}
	return r
}

// Prints requires exit code 0 and exactly this stdout, apart from surrounding white space.
func (r Result) Prints(want string) {
	r.t.Helper()
	if r.OK() != want {
		r.t.Fatalf("want stdout %q from %v", want, r)
	}
}

// JSON decodes a result's stdout, whatever its exit code.
func JSON[T any](r Result) T {
	r.t.Helper()
	var value T
	if err := json.Unmarshal([]byte(r.Stdout), &value); err != nil {
		r.t.Fatalf("%v in %v", err, r)
	}
	return value
}

func clip(text string) string {
	const most = 3000
	if len(text) <= 2*most {
		return text
	}
	return fmt.Sprintf("%s\n… %d bytes …\n%s", text[:most], len(text)-2*most, text[len(text)-most:])
}

// Docker runs the docker CLI and waits for it to exit.
func Docker(t testing.TB, args ...string) Result {
	t.Helper()
	return Command(t, nil, "docker", args...)
}

// Command runs a program on the host and waits for it to exit. stdin may be nil.
func Command(t testing.TB, stdin io.Reader, program string, args ...string) Result {
	t.Helper()
	p := newProcess(t, program, args)
	p.cmd.Stdin = stdin
	p.start()
	return p.Wait()
}

// Process is a program on the host that runs while the test goes on. It is killed when the test ends.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	input          io.WriteCloser
	terminal       *os.File
	stdout, stderr syncBuffer
	expected       int // how many bytes of stdout Expect has consumed
	ended          chan struct{}
}

// Spawn starts a program on pipes.
func Spawn(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p := newProcess(t, program, args)
	input, err := p.cmd.StdinPipe()
	Must(t, err)
	p.input = input
	p.start()
	return p
}

// Terminal starts a program on a terminal of 24 rows and 80 columns. All its output counts as stdout.
func Terminal(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p := newProcess(t, program, args)
	terminal, err := pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 24, Cols: 80})
	Must(t, err)
	p.terminal, p.input = terminal, terminal
	p.watch(func() {
		_, _ = io.Copy(&p.stdout, terminal) // Reading a terminal fails with EIO once the program has exited.
		terminal.Close()
	})
	return p
}

func newProcess(t testing.TB, program string, args []string) *Process {
	return &Process{t: t, cmd: exec.Command(program, args...), ended: make(chan struct{})}
}

func (p *Process) start() {
	p.t.Helper()
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.WaitDelay = Timeout
	Must(p.t, p.cmd.Start())
	p.watch(func() {})
}

func (p *Process) watch(drain func()) {
	go func() {
		drain()
		_ = p.cmd.Wait() // The exit code is read from ProcessState.
		close(p.ended)
	}()
	p.t.Cleanup(func() { _ = p.cmd.Process.Kill() }) // It has usually ended already.
}

// Send writes to its stdin, or types on its terminal.
func (p *Process) Send(text string) {
	p.t.Helper()
	_, err := io.WriteString(p.input, text)
	Must(p.t, err)
}

// CloseInput ends its stdin.
func (p *Process) CloseInput() { p.input.Close() }

// Resize changes the size of its terminal.
func (p *Process) Resize(rows, columns uint16) {
	p.t.Helper()
	Must(p.t, pty.Setsize(p.terminal, &pty.Winsize{Rows: rows, Cols: columns}))
}

// Signal signals the program on the host.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	Must(p.t, p.cmd.Process.Signal(signal))
}

// Output is its stdout so far.
func (p *Process) Output() string { return p.stdout.String() }

// Expect waits for text on stdout, after whatever the last Expect found.
func (p *Process) Expect(text string) {
	p.t.Helper()
	at := -1
	poll(func() bool {
		ended := p.Ended()
		at = strings.Index(p.Output()[p.expected:], text)
		return at >= 0 || ended
	})
	if at < 0 {
		p.t.Fatalf("want %q from %v", text, p.result(-1))
	}
	p.expected += at + len(text)
}

// Ended reports whether it has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait waits for it to exit.
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitUpTo(Timeout)
}

// WaitUpTo is Wait for a step that may take longer than Timeout.
func (p *Process) WaitUpTo(timeout time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(timeout):
		p.t.Fatalf("still running after %v: %v", timeout, p.result(-1))
	}
	return p.result(p.cmd.ProcessState.ExitCode())
}

func (p *Process) result(code int) Result {
	return Result{Code: code, Stdout: p.stdout.String(), Stderr: p.stderr.String(), t: p.t, command: strings.Join(p.cmd.Args, " ")}
}

// syncBuffer is a buffer that can be read while it is written.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (tr *syncBuffer) Write(data []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(data)
}

func (tr *syncBuffer) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}
