package sandbox_test

import (
	"io"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func (b *box) startWithInput(line string, terminal *sandbox.Terminal) string {
	b.t.Helper()
	got := b.run(sandbox.Command{Line: line, Background: true, Terminal: terminal, StdinOpen: terminal == nil})
	check.Must(b.t, got.err)
	return got.Job.ID
}

func (b *box) write(id string, in sandbox.Input) {
	b.t.Helper()
	_, err := b.WriteJob(b.t.Context(), id, in)
	check.Must(b.t, err)
}

func (b *box) refuses(id string, in sandbox.Input, code sandbox.Code, words string) {
	b.t.Helper()
	_, err := b.WriteJob(b.t.Context(), id, in)
	hasCode(b.t, err, code)
	contains(b.t, err, words)
	equal(b.t, strings.Contains(err.Error(), "hunter2"), false)
}

func (b *box) awaitScreen(id, text string) (shown sandbox.Screen) {
	b.t.Helper()
	eventually(b.t, "a screen with "+text, func() bool {
		var err error
		shown, err = b.JobScreen(b.t.Context(), id)
		check.Must(b.t, err)
		return strings.Contains(shown.Text, text)
	})
	return shown
}

func (b *box) finalOutput(id string) string {
	text, _ := b.output(id, sandbox.OutputOptions{Follow: true})
	return text
}

func TestAJobsTerminalOutlivesThePool(t *testing.T) {
	b := newBox(t)
	id := b.startWithInput(`stty size; while read -r line; do echo "$TERM $(stty size) $line"; done; exit 3`, &sandbox.Terminal{})
	b.awaitScreen(id, "24 80")
	b.reopen(b.Backend(), sandbox.Hooks{})
	b.write(id, sandbox.Input{Size: sandbox.Size{Rows: 30, Cols: 100}, Text: "hix", Keys: []string{"Backspace", "Enter"}})
	shown := b.awaitScreen(id, "xterm 30 100 hi")
	equal(t, shown.Text, "24 80\nhi\nxterm 30 100 hi")
	equal(t, shown.Size, sandbox.Size{Rows: 30, Cols: 100})

	b.write(id, sandbox.Input{EOF: true})
	job, err := b.WaitJob(t.Context(), id)
	check.Must(t, err)
	equal(t, *job.ExitCode, 3)
	b.refuses(id, sandbox.Input{Text: "hunter2"}, sandbox.CodeNoInput, "has ended")
	b.awaitScreen(id, shown.Text)
}

func TestCtrlCAndEndOfInputOnATerminal(t *testing.T) {
	b := newBox(t)
	id := b.startWithInput("wc -c; (echo ready; exec sleep 1000)", &sandbox.Terminal{})
	b.write(id, sandbox.Input{Text: "a\r\nb", EOF: true})
	b.awaitScreen(id, "b3\nready")
	b.write(id, sandbox.Input{Keys: []string{"Ctrl-C"}})
	job, err := b.WaitJob(t.Context(), id)
	check.Must(t, err)
	equal(t, *job.ExitCode, 130)
}

func TestCursorKeysFollowTheProgramsMode(t *testing.T) {
	b := newBox(t)
	id := b.startWithInput(`stty raw -echo; echo one; head -c 3 | od -An -c; printf '\033[?1htwo'; head -c 3 | od -An -c`, &sandbox.Terminal{})
	for _, step := range []string{"one", "two"} {
		b.awaitScreen(id, step)
		b.write(id, sandbox.Input{Keys: []string{"Up"}})
	}
	check.Contains(t, b.finalOutput(id), "033   [   A", "033   O   A")
}

func TestThePauseAfterEscapeCountsFromWhenItIsRead(t *testing.T) {
	b := newBox(t)
	id := b.startWithInput(`stty raw -echo; echo ready; sleep 0.5; for n in 1 2; do dd bs=9 count=1 status=none | od -An -c; done`, &sandbox.Terminal{})
	b.awaitScreen(id, "ready")
	b.write(id, sandbox.Input{Keys: []string{"Escape", "O", "x"}})
	b.awaitScreen(id, "O   x")
	equal(t, strings.Contains(b.awaitScreen(id, "033").Text, "033   O"), false)
}

func TestAProgramThatWaitsForTheCursorsPositionIsToldOnce(t *testing.T) {
	b := newBox(t)
	id := b.startWithInput(`stty -icanon -echo; printf 'abc\033[6n'; read -rd R where; read -r next; echo " ${where#*[} <$next>"`, &sandbox.Terminal{})
	for range 3 {
		b.awaitScreen(id, "abc")
	}
	b.write(id, sandbox.Input{Text: "typed\n"})
	b.awaitScreen(id, "abc 1;4 <typed>")
}

func TestAnOpenStdinTakesExactBytesUntilItIsEnded(t *testing.T) {
	b := newBox(t)
	id := b.startWithInput("cat; until [ -e end ]; do sleep 0.02; done", nil)
	large := strings.Repeat("\xff\r\n", sandbox.MaxInput/3)
	b.write(id, sandbox.Input{Text: large})
	b.refuses(id, sandbox.Input{Text: large + "xx"}, sandbox.CodeTooLarge, "1 MB")
	b.refuses(id, sandbox.Input{Text: "hunter2", Keys: []string{"Ctrl-C"}}, sandbox.CodeNoTerminal, "kill the job")
	b.refuses(id, sandbox.Input{Keys: []string{"a", "hunter2"}}, sandbox.CodeInvalid, "key 2 of 2")
	b.refuses(id, sandbox.Input{}, sandbox.CodeInvalid, "nothing to type")
	b.write(id, sandbox.Input{Keys: []string{"z", "Enter", "Ctrl-D"}})
	b.refuses(id, sandbox.Input{Text: "hunter2"}, sandbox.CodeNoInput, "closed")
	_, err := b.JobScreen(t.Context(), id)
	hasCode(t, err, sandbox.CodeNoTerminal)
	b.sh("touch end")
	equal(t, b.finalOutput(id), large+"z\n")
}

func TestInputThatAJobCannotTakeIsRefused(t *testing.T) {
	b := newBox(t)
	plain := b.start("sleep 1000")
	b.refuses(plain, sandbox.Input{Text: "hunter2"}, sandbox.CodeNoInput, "tty=true")
	_, err := b.AttachJob(t.Context(), plain, sandbox.AttachOptions{}, sandbox.Streams{})
	hasCode(t, err, sandbox.CodeNoInput)
	b.refuses("unknown", sandbox.Input{Text: "hunter2"}, sandbox.CodeNotFound, "no job")
	b.refuses(b.startWithInput("cat", &sandbox.Terminal{}), sandbox.Input{Text: strings.Repeat("hunter2", 600)}, sandbox.CodeTooLarge, "4095 bytes")

	deaf := b.startWithInput("sleep 1000", nil)
	b.refuses(deaf, sandbox.Input{Text: strings.Repeat("x", sandbox.MaxInput)}, sandbox.CodeNoInput, "of 1048576 bytes")
	job, err := b.KillJob(t.Context(), deaf)
	check.Must(t, err)
	equal(t, job.State, sandbox.JobKilled)
}

func TestAttachReplaysAndDetachesWithoutLosingInput(t *testing.T) {
	b := newBox(t)
	id := b.startWithInput("cat", nil)
	first, err := b.AttachJob(t.Context(), id, sandbox.AttachOptions{}, sandbox.Streams{Stdin: strings.NewReader("one two ")})
	check.Must(t, err)
	equal(t, first.Job.State, sandbox.JobRunning)
	eventually(t, "the echo", func() bool { text, _ := b.output(id, sandbox.OutputOptions{}); return text == "one two " })

	stdin, typed := io.Pipe()
	defer typed.Close()
	var seen shared
	ended := make(chan sandbox.Output, 1)
	go func() {
		output, _ := b.AttachJob(t.Context(), id, sandbox.AttachOptions{Offset: 4}, sandbox.Streams{Stdin: stdin, Stdout: &seen})
		ended <- output
	}()
	_, err = io.WriteString(typed, "three")
	check.Must(t, err)
	seen.await(t, "three")
	b.write(id, sandbox.Input{EOF: true})
	last := <-ended
	equal(t, seen.String(), "two three")
	equal(t, last.Next, 13)
	equal(t, last.Job.State, sandbox.JobExited)
}

func TestTheScreenOfAJobThatPrintedMoreThanIsKept(t *testing.T) {
	b := newBox(t)
	id := b.startWithInput("stty -opost; seq 1500000 | sed 's/$/\\r/'", &sandbox.Terminal{Size: sandbox.Size{Rows: 3, Cols: 20}})
	_, err := b.WaitJob(t.Context(), id)
	check.Must(t, err)
	shown := b.awaitScreen(id, "")
	equal(t, shown.Text, "1499999\n1500000")
	start, err := sandbox.ReplayStart(t.Context(), b, id, 0)
	check.Must(t, err)
	equal(t, start.Next, shown.Next-10<<20)
	equal(t, start.Skipped, start.Next)
}

func TestAReleasedSandboxdRefusesInputAndKeepsItsJobs(t *testing.T) {
	b := newReleasedBox(t)
	running := b.start("until [ -e end ]; do sleep 0.02; done")
	b.reopen(b.Backend(), sandbox.Hooks{})
	for _, cmd := range []sandbox.Command{{Terminal: &sandbox.Terminal{}}, {StdinOpen: true}} {
		cmd.Line, cmd.Background = "touch end", true
		err := b.run(cmd).err
		hasCode(t, err, sandbox.CodeOutdated)
		contains(t, err, "hermes sandbox jobs")
	}
	b.refuses(running, sandbox.Input{Text: "x"}, sandbox.CodeNoInput, "no terminal")
	jobs, err := b.Jobs(t.Context(), "")
	check.Must(t, err)
	equal(t, len(jobs), 1)
	equal(t, jobs[0].State, sandbox.JobRunning)

	b.sh("touch end")
	b.finalOutput(running)
	b.awaitScreen(b.startWithInput("tty", &sandbox.Terminal{}), "/dev/pts/")
}

func TestOnlyAFailureForWantOfATerminalGetsTheHint(t *testing.T) {
	b := newBox(t)
	hinted := func(cmd sandbox.Command) bool {
		got := b.run(cmd)
		check.Must(t, got.err)
		return strings.Contains(strings.Join(got.Notices, ""), "--background -t")
	}
	for line, want := range map[string]bool{
		"stty size": true, "tty": true, "read -r x </dev/tty": true, "seq 100000; tty": true,
		"tty; true": false, "ls /nowhere": false, "echo 'not a terminal_test.go'; false": false,
	} {
		if hinted(sandbox.Command{Line: line, Env: map[string]string{"LC_ALL": "C"}}) != want {
			t.Errorf("%s: want a hint: %t", line, want)
		}
	}
	equal(t, hinted(sandbox.Command{Argv: []string{"tty"}, Direct: true}), false)
}
