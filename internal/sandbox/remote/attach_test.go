package remote_test

import (
	"bufio"
	"io"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestAnAttachedClientOutlastsAGateway(t *testing.T) {
	f := newFixture(t)
	crash := f.serve(t)
	started, err := f.Exec(t.Context(), sandbox.Command{Line: "echo ready; cat", Background: true, StdinOpen: true}, sandbox.Streams{})
	check.Must(t, err)
	id := started.Job.ID
	stdin, typed := io.Pipe()
	defer typed.Close()
	seen, stdout := io.Pipe()
	go func() {
		_, err := f.AttachJob(t.Context(), id, sandbox.AttachOptions{}, sandbox.Streams{Stdin: stdin, Stdout: stdout})
		stdout.CloseWithError(err)
	}()
	lines := bufio.NewReader(seen)
	expect := func(want string) {
		t.Helper()
		line, err := lines.ReadString('\n')
		check.Must(t, err)
		check.Equal(t, line, want)
	}
	expect("ready\n")
	_, _ = io.WriteString(typed, "before\n")
	expect("before\n")

	crash()
	_, err = f.Open(t, f.Backend(), sandbox.Hooks{}).WriteJob(t.Context(), id, sandbox.Input{Text: "meanwhile\n"})
	check.Must(t, err)
	expect("meanwhile\n")
	check.Eventually(t, "the client to rejoin", f.alone.Load)
	_, _ = io.WriteString(typed, "after\n")
	expect("after\n")
	typed.Close()
	_, err = lines.ReadByte()
	check.Equal(t, err, io.EOF)
	check.Must(t, f.Close())
}
