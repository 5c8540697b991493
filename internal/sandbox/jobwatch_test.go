package sandbox_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/local"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

// reopenWatching stands for a restart of a gateway that logs its jobs.
func (b *box) reopenWatching(log *shared) {
	check.Must(b.t, b.Close())
	pool := sandbox.NewPool(sandbox.Config{
		Settings: func() (settings.Settings, error) { return settings.Load(b.Home) },
		Backends: map[string]sandbox.Backend{local.Name: b.Backend()},
		JobDir:   b.Home + "/server/jobs",
		Hooks: sandbox.Hooks{Job: func(job sandbox.Job) {
			if job.ExitCode == nil {
				fmt.Fprintf(log, "%s %s\n", job.ID, job.State)
			} else {
				fmt.Fprintf(log, "%s %s %d\n", job.ID, job.State, *job.ExitCode)
			}
		}},
	})
	b.t.Cleanup(func() { check.Must(b.t, pool.Close()) })
	b.Pool = pool
}

func TestAJobIsReportedAtItsStartAndAtItsEnd(t *testing.T) {
	b := newBox(t)
	var log shared
	b.reopenWatching(&log)
	exited := b.start("exit 7")
	log.await(t, exited+" running\n"+exited+" exited 7\n")

	late := b.run(sandbox.Command{Task: "other", Line: "sleep 1000", Background: true, Timeout: new(50 * time.Millisecond)}).Job.ID
	log.await(t, late+" timed_out 124\n")

	killed := b.start("sleep 1000")
	_, err := b.KillJob(t.Context(), killed)
	check.Must(t, err)
	log.await(t, killed+" killed 137\n")

	lost := b.start("sleep 1000")
	check.Must(t, b.Reset(t.Context(), "", false))
	log.await(t, lost+" lost 125\n")
	status, err := b.Status(t.Context(), "")
	check.Must(t, err)
	equal(t, status.State, sandbox.StateAbsent)
	equal(t, strings.Count(log.String(), "\n"), 8)
}

func TestTheNextGatewayReportsAJobsEnd(t *testing.T) {
	b := newBox(t)
	var log shared
	b.reopenWatching(&log)
	meanwhile := b.start("echo $$ > pids; until [ -e first ]; do sleep 0.02; done; exit 3")
	later := b.start("until [ -e second ]; do sleep 0.02; done; exit 4")
	pids := b.pids("pids", 1)
	check.Must(t, b.Close())
	check.Must(t, os.WriteFile(b.Workspace()+"/first", nil, 0o600))
	awaitGone(t, pids)

	b.reopenWatching(&log)
	log.await(t, meanwhile+" exited 3\n")
	b.sh("touch second")
	log.await(t, later+" exited 4\n")
	check.Must(t, b.Close())
	left, err := os.ReadDir(b.Home + "/server/jobs")
	check.Must(t, err)
	equal(t, len(left), 0)
	equal(t, strings.Count(log.String(), "\n"), 4)
}
