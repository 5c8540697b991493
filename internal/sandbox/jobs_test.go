package sandbox_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func (b *box) output(id string, opts sandbox.OutputOptions) (string, sandbox.Output) {
	b.t.Helper()
	var text bytes.Buffer
	output, err := b.JobOutput(b.t.Context(), id, opts, &text)
	check.Must(b.t, err)
	return text.String(), output
}

func TestAJobOutlivesItsCaller(t *testing.T) {
	b := newBox(t)
	id := b.start("echo one; echo two >&2; until [ -e go ]; do sleep 0.02; done; printf three; exit 6")
	b.reopen(b.Backend(), sandbox.Hooks{})
	var followed shared
	ended := make(chan sandbox.Output)
	go func() {
		output, _ := b.JobOutput(t.Context(), id, sandbox.OutputOptions{Follow: true}, &followed)
		ended <- output
	}()
	followed.await(t, "one\ntwo\n")
	jobs, err := b.Jobs(t.Context(), "")
	check.Must(t, err)
	equal(t, jobs[0].State, sandbox.JobRunning)
	equal(t, jobs[0].ExitCode, nil)
	b.sh("touch go")
	equal(t, *(<-ended).Job.ExitCode, 6)
	equal(t, followed.String(), "one\ntwo\nthree")

	for opts, want := range map[sandbox.OutputOptions]string{
		{Offset: 4, Limit: 3}: "two", {Offset: -5}: "three", {Offset: -99, Limit: 3}: "one", {Offset: 99}: "",
	} {
		text, _ := b.output(id, opts)
		equal(t, text, want)
	}
}

func TestAJobKeepsItsLastTenMegabytes(t *testing.T) {
	b := newBox(t)
	id := b.start("seq 3000000")
	job, err := b.WaitJob(t.Context(), id)
	check.Must(t, err)
	text, output := b.output(id, sandbox.OutputOptions{})
	equal(t, len(text), 10<<20)
	equal(t, output.Next, job.OutputBytes)
	equal(t, output.Skipped, job.OutputBytes-10<<20)
	equal(t, strings.TrimSpace(text) == b.sh("seq 3000000 | tail -c 10485760"), true)
}

func TestKillingAJobEndsItsTreeEvenAfterItsShellHasExited(t *testing.T) {
	b := newBox(t)
	id := b.start("sleep 1000 & echo $$ $! >pids")
	pids := b.pids("pids", 2)
	awaitGone(t, pids[:1])
	for range 2 {
		job, err := b.KillJob(t.Context(), id)
		check.Must(t, err)
		equal(t, job.State, sandbox.JobKilled)
	}
	equal(t, alive(pids[1]), false)
}

func TestAJobsIDLeadsToItsTask(t *testing.T) {
	b := newBox(t)
	got := b.run(sandbox.Command{Task: "a@b/c", Line: "sleep 1000", Background: true, Timeout: new(50 * time.Millisecond)})
	check.Must(t, got.err)
	job, err := b.WaitJob(t.Context(), got.Job.ID)
	check.Must(t, err)
	equal(t, job.State, sandbox.JobTimedOut)
	equal(t, job.Task, "a@b/c")

	for _, id := range []string{"", "0000@a@b/c", "../x", "0000@unused"} {
		_, err = b.Job(t.Context(), id)
		hasCode(t, err, sandbox.CodeNotFound)
	}
	list, err := b.List(t.Context(), false)
	check.Must(t, err)
	equal(t, len(list), 1)
}

func TestOnlyTheLatestFinishedJobsAreKept(t *testing.T) {
	b := newBox(t)
	running := b.start("sleep 1000")
	for range 105 {
		_, err := b.WaitJob(t.Context(), b.start(":"))
		check.Must(t, err)
	}
	jobs, err := b.Jobs(t.Context(), "")
	check.Must(t, err)
	equal(t, len(jobs), 101)
	equal(t, jobs[0].ID, running)
	equal(t, b.sh("ls "+b.RunDir+"/default/state/jobs | wc -l"), "202")
}
