package sandbox_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
	"hermes-supervisor/internal/text/patch"
	"hermes-supervisor/internal/text/search"
)

// patchTogether has each client patch 25 lines of one file, and requires every edit to be in it.
func patchTogether(t *testing.T, b *box, tasks [2]string, clients [2]sandbox.Service) {
	b.sh("seq -f '<%g>' 0 49 > f")
	var calls sync.WaitGroup
	for i := range 50 {
		calls.Go(func() {
			at := sandbox.Path{Task: tasks[i%2], Path: b.Workspace() + "/f"}
			if _, err := clients[i%2].Patch(t.Context(), at, patch.Edit{Old: fmt.Sprintf("<%d>", i), New: "done"}); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	equal(t, b.sh("grep -c done f"), "50")
}

func TestPatchesFromTwoProcessesOrTwoSandboxesAllHold(t *testing.T) {
	b := newBox(t)
	clients := [2]sandbox.Service{b.Pool, b.Open(t, b.Backend(), sandbox.Hooks{})}
	patchTogether(t, b, [2]string{}, clients)
	check.Must(t, b.run(sandbox.Command{Task: "other", Line: "true"}).err)
	patchTogether(t, b, [2]string{"", "other"}, clients)
}

func TestAnEditedFileStaysTheFileThatItWas(t *testing.T) {
	b := newBox(t)
	b.sh("echo one | tee plain > linked; ln linked twin; ln -s plain alias; chown 1234:5678 plain linked; chmod 4751 plain linked")
	check.Must(t, unix.Setxattr(b.Workspace()+"/plain", "user.note", []byte("kept"), 0))
	// A script that is running goes on reading the text that it started with.
	running, err := os.Open(b.Workspace() + "/plain")
	check.Must(t, err)
	defer running.Close()
	for _, name := range []string{"alias", "linked"} {
		_, err := b.WriteFile(t.Context(), sandbox.Path{Path: name}, strings.NewReader("a longer text\n"))
		check.Must(t, err)
		_, err = b.Patch(t.Context(), sandbox.Path{Path: name}, patch.Edit{Old: "a longer text", New: "two"})
		check.Must(t, err)
	}
	equal(t, b.sh("cat plain twin; stat -c '%a %u:%g %h' plain linked; readlink alias; ls -A | wc -l"), "two\ntwo\n4751 1234:5678 1\n4751 1234:5678 2\nplain\n4")
	text := make([]byte, 4)
	_, err = running.Read(text)
	check.Must(t, err)
	equal(t, string(text), "one\n")
	_, err = unix.Getxattr(b.Workspace()+"/plain", "user.note", text)
	check.Must(t, err)
	equal(t, string(text), "kept")
}

func TestARunningProgramWithHardLinksCanBeReplaced(t *testing.T) {
	b := newBox(t)
	b.sh("cp /bin/sh prog; ln prog twin")
	b.start(`./prog -c 'echo $$ > running; while :; do sleep 1; done'`)
	b.pids("running", 1)
	_, err := b.WriteFile(t.Context(), sandbox.Path{Path: "prog"}, strings.NewReader("echo new\n"))
	check.Must(t, err)
	equal(t, b.sh("./prog"), "new")
}

func TestPatchAndSearchWorkThroughABusyReleasedSandboxd(t *testing.T) {
	b := newReleasedBox(t)
	job := b.start("sleep 1000")
	old := b.server()
	b.reopen(b.Backend(), sandbox.Hooks{})
	patchTogether(t, b, [2]string{}, [2]sandbox.Service{b.Pool, b.Pool})

	b.sh(`mkdir -p d/.git; printf '\357\273\277Привет\r\n' | tee d/a > d/.git/a; ln -s a d/b; ln -s nowhere d/c; mkfifo d/e; printf 'привет\0' > d/f`)
	found, err := b.Search(t.Context(), sandbox.Path{Path: "d"}, search.Query{Pattern: "^привет$", IgnoreCase: true})
	check.Must(t, err)
	equal(t, fmt.Sprint(found.Lines, found.Unreadable), "[{d/a 1 Привет false} {d/b 1 Привет false}] []")
	found, err = b.Search(t.Context(), sandbox.Path{Path: "f"}, search.Query{Pattern: "done", Limit: 2})
	check.Must(t, err)
	equal(t, found.Truncated, true)
	_, err = b.Patch(t.Context(), sandbox.Path{Path: "f"}, patch.Edit{Old: "done", New: "x"})
	hasCode(t, err, sandbox.CodeMismatch)

	equal(t, b.server(), old)
	state, err := b.Job(t.Context(), job)
	check.Must(t, err)
	equal(t, state.State, sandbox.JobRunning)
}
