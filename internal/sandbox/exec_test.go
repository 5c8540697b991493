package sandbox_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

func TestStreamsAndExitCodesAreTheCommandsOwn(t *testing.T) {
	b := newBox(t)
	for _, c := range []struct {
		line, stdout, stderr string
		code                 int
	}{
		{`printf 'a\0b\377'; printf e >&2; exit 3`, "a\x00b\xff", "e", 3},
		{"printf %s '\xfe raw'", "\xfe raw", "", 0},
		{`cat; echo eof`, "eof\n", "", 0},
		{`kill -9 $$`, "", "", 137},
		{`set -eu; false; echo no`, "", "", 1},
		{`trap 'echo bye >&2' EXIT; (exit 4)`, "", "bye\n", 4},
		{`echo out >/dev/stdout; ls /proc/self/fd | wc -l`, "out\n4\n", "", 0},
		{"cat <<EOF\nhere\nEOF\n# a comment", "here\n", "", 0},
		{`ulimit -f 0`, "", "", 0},
		{`yes | head -1`, "y\n", "", 0},
	} {
		got := b.run(sandbox.Command{Line: c.line})
		if got.err != nil || got.stdout != c.stdout || got.stderr != c.stderr || got.ExitCode != c.code {
			t.Errorf("%s: %+v", c.line, got)
		}
	}
	traced := b.run(sandbox.Command{Line: "set -x; :"})
	equal(t, strings.TrimLeft(traced.stderr, "+"), " :\n")
	equal(t, b.run(sandbox.Command{Line: "no-such-program"}).ExitCode, 127)
	equal(t, b.run(sandbox.Command{Line: "echo 'open"}).ExitCode, 2)
}

func TestArgumentsAreNotInterpreted(t *testing.T) {
	b := newBox(t)
	got := b.run(sandbox.Command{Argv: []string{"printf", "[%s]", "$HOME", "it's", "", "a b\n*"}})
	equal(t, got.stdout, "[$HOME][it's][][a b\n*]")
}

func TestLargeInputComesBackExactly(t *testing.T) {
	b := newBox(t)
	data := noise(20 << 20)
	var stdout bytes.Buffer
	_, err := b.Exec(t.Context(), sandbox.Command{Line: "cat"}, sandbox.Streams{Stdin: bytes.NewReader(data), Stdout: &stdout})
	check.Must(t, err)
	equal(t, bytes.Equal(stdout.Bytes(), data), true)

	result, err := b.Exec(t.Context(), sandbox.Command{Line: "exit 5"}, sandbox.Streams{Stdin: bytes.NewReader(data)})
	check.Must(t, err)
	equal(t, result.ExitCode, 5)
}

func TestInputThatBreaksOffDoesNotLookComplete(t *testing.T) {
	b := newBox(t)
	broken := errors.New("the caller's own error")
	_, err := b.Exec(t.Context(), sandbox.Command{Line: "cat && touch complete"},
		sandbox.Streams{Stdin: io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))})
	equal(t, errors.Is(err, broken), true)
	equal(t, b.sh("ls"), "")
}

func TestAMegabyteCommandRuns(t *testing.T) {
	b := newBox(t)
	equal(t, b.sh("text='"+strings.Repeat("x", 1<<20)+"'; echo ${#text}"), "1048576")
}

func TestBadCommandsAreRefusedBeforeAnythingRuns(t *testing.T) {
	b := newBox(t)
	for want, commands := range map[sandbox.Code][]sandbox.Command{
		sandbox.CodeInvalid: {
			{}, {Line: "a", Argv: []string{"b"}}, {Line: "a\x00b"}, {Line: ":", Env: map[string]string{"A=B": ""}},
			{Line: ":", Timeout: new(-time.Second)}, {Line: ":", Task: "a\nb"}, {Line: ":", Task: strings.Repeat("t", 201)},
		},
		sandbox.CodeTooLarge:   {{Line: strings.Repeat(":", 9<<20)}, {Line: ":", Env: map[string]string{"A": strings.Repeat("a", 1<<20)}}},
		sandbox.CodeBadWorkdir: {{Line: ":", Workdir: "missing"}, {Line: ":", Workdir: "/dev/null"}},
	} {
		for _, cmd := range commands {
			hasCode(t, b.run(cmd).err, want)
		}
	}
}

const spawnTree = `echo $$ >pids; sleep 1000 & echo $! >>pids
setsid sleep 1000 & echo $! >>pids
(trap '' TERM; sleep 1000 & echo $! >>pids)
`

func TestATimeoutEndsTheWholeTreeAndKeepsTheOutput(t *testing.T) {
	b := newBox(t)
	// The timeout has to fall after the tree is up, however slow the machine.
	for timeout := 500 * time.Millisecond; ; timeout *= 4 {
		got := b.run(sandbox.Command{Line: spawnTree + "echo so far; sleep 1000 | cat", Timeout: &timeout})
		check.Must(t, got.err)
		equal(t, got.ExitCode, 124)
		equal(t, got.TimedOut, true)
		if got.stdout == "so far\n" || timeout > time.Minute {
			break
		}
	}
	for _, pid := range b.pids("pids", 4) {
		equal(t, alive(pid), false)
	}
}

func TestTheTimeoutSettingAppliesFromTheNextCommand(t *testing.T) {
	b := newBox(t)
	b.sh(":")
	b.Configure(t, "timeout: 1")
	equal(t, b.run(sandbox.Command{Line: "sleep 1000"}).TimedOut, true)
	equal(t, b.run(sandbox.Command{Line: "sleep 1.2", Timeout: new(time.Duration(0))}).TimedOut, false)
}

func TestACallerThatLeavesEndsTheWholeTree(t *testing.T) {
	for name, want := range map[string]int{"cancel": 130, "close": 125} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ended := make(chan error)
			go func() {
				// Nobody reads this input, so it is backed up when the caller leaves.
				_, err := b.Exec(ctx, sandbox.Command{Line: spawnTree + "wait"}, sandbox.Streams{Stdin: bytes.NewReader(noise(8 << 20))})
				ended <- err
			}()
			pids := b.pids("pids", 4)
			if name == "cancel" {
				cancel()
			} else {
				check.Must(t, b.Close())
			}
			equal(t, sandbox.ExitCode(<-ended), want)
			awaitGone(t, pids)
		})
	}
}

func TestAWriterThatFailsEndsTheCommand(t *testing.T) {
	b := newBox(t)
	_, err := b.Exec(t.Context(), sandbox.Command{Line: "echo $$ >pids; yes"},
		sandbox.Streams{Stdout: writerFunc(func([]byte) (int, error) { return 0, syscall.EPIPE })})
	equal(t, errors.Is(err, syscall.EPIPE), true)
	awaitGone(t, b.pids("pids", 1))
}

func TestAServerLeftRunningGoesOnPrinting(t *testing.T) {
	b := newBox(t)
	b.sh(`: >ticks; while head -c 100000 /dev/zero; do echo >>ticks || exit; sleep 0.01; done & echo $! >pids`)
	b.reopen(b.Backend(), sandbox.Hooks{})
	b.sh(`: >ticks; until [ $(wc -l <ticks) -gt 30 ]; do sleep 0.02; done; kill $(cat pids)`)
}

func TestAStalledReaderHoldsUpNobodyAndLosesNothing(t *testing.T) {
	b := newBox(t)
	resume, stalled := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled); <-resume })
	total := make(chan int)
	go func() {
		n := 0
		// This much fits in the buffers on the way, so the shell exits while the reader is stalled.
		_, _ = b.Exec(t.Context(), sandbox.Command{Line: "sleep 1000 & echo $$ $! >pids; head -c 1100000 /dev/zero"},
			sandbox.Streams{Stdout: writerFunc(func(p []byte) (int, error) { stall(); n += len(p); return len(p), nil })})
		total <- n
	}()
	<-stalled
	pids := b.pids("pids", 2)
	defer syscall.Kill(pids[1], syscall.SIGKILL) //nolint:errcheck // Only tidying up.
	awaitGone(t, pids[:1])
	equal(t, b.sh("sleep 0.2; echo served"), "served")
	close(resume)
	equal(t, <-total, 1100000)
}

func TestCommandsSideBySideGetTheirOwnAnswers(t *testing.T) {
	b := newBox(t)
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for i := range 5 {
				got := b.run(sandbox.Command{Line: fmt.Sprintf("echo %d.%d; exit %d", caller, i, caller)})
				if got.err != nil || got.stdout != fmt.Sprintf("%d.%d\n", caller, i) || got.ExitCode != caller {
					t.Errorf("caller %d: %+v", caller, got)
				}
			}
		})
	}
	callers.Wait()
	server := b.sh("echo $PPID")
	eventually(t, "sandboxd to close the commands' descriptors", func() bool {
		open, _ := os.ReadDir("/proc/" + server + "/fd")
		return len(open) < 20
	})
}

func TestATerminalIsInteractiveAndResizes(t *testing.T) {
	b := newBox(t)
	b.sh("export GREETING=hello")
	keys, typist := io.Pipe()
	defer typist.Close()
	var screen shared
	sizes, ended := make(chan sandbox.Size), make(chan outcome)
	go func() {
		result, err := b.Exec(t.Context(), sandbox.Command{Terminal: &sandbox.Terminal{Type: "vt100", Size: sandbox.Size{Rows: 30, Cols: 90}}},
			sandbox.Streams{Stdin: keys, Stdout: &screen, Resize: sizes})
		ended <- outcome{Result: result, err: err}
	}()
	fmt.Fprintln(typist, `echo "$GREETING $TERM $(stty size)"`)
	screen.await(t, "hello vt100 30 90")
	sizes <- sandbox.Size{Rows: 50, Cols: 132}
	fmt.Fprintln(typist, `sh -c 'until [ "$(stty size)" = "50 132" ]; do sleep 0.02; done; echo re""sized; exec sleep 1000'`)
	screen.await(t, "resized")
	fmt.Fprint(typist, "\x03")
	screen.await(t, "^C")
	fmt.Fprintln(typist, "exit 7")
	got := <-ended
	check.Must(t, got.err)
	equal(t, got.ExitCode, 7)
}
