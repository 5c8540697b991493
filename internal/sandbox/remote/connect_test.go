package remote_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote"
	"hermes-supervisor/internal/testutil/check"
)

// refused runs a command that must fail with 125 and these words, and must not be run in this process.
func (f *fixture) refused(t *testing.T, words ...string) {
	t.Helper()
	_, err := f.Exec(t.Context(), sandbox.Command{Line: "true"}, sandbox.Streams{})
	check.Equal(t, err != nil && sandbox.ExitCode(err) == sandbox.ExitSandbox, true)
	check.Contains(t, err.Error(), words...)
	check.Equal(t, f.alone.Load(), false)
}

func TestACallWaitsForAServerThatIsStarting(t *testing.T) {
	f, asked := newFixture(t), 0
	f.supervisor = func(context.Context) (remote.Server, error) {
		if asked++; asked == 3 {
			f.serve(t)
		}
		return remote.Server{Expected: true, StopTimeout: time.Hour}, nil
	}
	check.Equal(t, f.output(t, sandbox.Command{Line: "echo served"}), "served\n")
	check.Equal(t, f.alone.Load(), false)
}

func TestACallIsDoneHereOnceAStoppingServerHasGone(t *testing.T) {
	f, asked := newFixture(t), 0
	f.supervisor = func(context.Context) (remote.Server, error) {
		check.Equal(t, f.alone.Load(), false)
		asked++
		return remote.Server{Expected: asked < 3, StopTimeout: time.Hour}, nil
	}
	check.Equal(t, f.output(t, sandbox.Command{Line: "echo alone"}), "alone\n")
	check.Equal(t, asked, 3)
}

func TestAServerThatNeverComesUpIsAnError(t *testing.T) {
	f := newFixture(t)
	f.SetStartMargin(0)
	f.supervisor = func(context.Context) (remote.Server, error) {
		return remote.Server{Expected: true, StopTimeout: 50 * time.Millisecond, Service: "sandbox:coder", Reason: "crash loop"}, nil
	}
	f.refused(t, "sandbox:coder did not answer", "crash loop", "hermesctl logs --service sandbox:coder")
}

func TestASupervisorThatRefusesIsAnError(t *testing.T) {
	f := newFixture(t)
	f.supervisor = func(context.Context) (remote.Server, error) { return remote.Server{}, errors.New("no permission") }
	f.refused(t, "cannot start the sandbox server: no permission")
}

func TestAServerThatNeverAnswersIsSentNothingAndNotPassedBy(t *testing.T) {
	f := newFixture(t)
	f.SetStartMargin(0)
	stuck, err := new(net.ListenConfig).Listen(t.Context(), "unix", f.socket)
	check.Must(t, err)
	defer stuck.Close()
	f.refused(t, f.socket, "did not answer")
	conn, err := stuck.Accept()
	check.Must(t, err)
	defer conn.Close()
	sent, err := io.ReadAll(conn)
	check.Must(t, err)
	_, afterHeaders, _ := strings.Cut(string(sent), "\r\n\r\n")
	check.Equal(t, afterHeaders, "")
}
