package drivertest

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/testutil/check"
)

func lookingMakesNoSandbox(p *profile) {
	t, ctx, s := p.t, p.t.Context(), p.settings()
	check.Must(t, p.Health(ctx))
	if checkValues := p.subject.Kind.CheckValues; checkValues != nil {
		check.Must(t, checkValues(s))
	}
	diagnosis, err := p.driver.Diagnose(ctx, s)
	check.Must(t, err)
	check.Must(t, diagnosis.SettingsErr)
	check.Equal(t, len(diagnosis.Own)+len(diagnosis.Abandoned), 0)
	status := p.status("")
	check.Equal(t, status.State, sandbox.StateAbsent)
	check.Equal(t, status.Backend, p.subject.Kind.Name)
	_, err = p.driver.Connect(ctx, s, sandbox.ConnectRequest{Task: sandbox.DefaultTask, Purpose: sandbox.ForJobs, Report: func(sandbox.Event) {}})
	check.Equal(t, sandbox.CodeOf(err), sandbox.CodeNoSandbox)
	_, err = p.Stat(ctx, sandbox.Path{Task: "tpyo", Path: "."})
	check.Equal(t, sandbox.CodeOf(err), sandbox.CodeNotFound)
	check.Equal(t, p.tasks(), "")
	check.Must(t, p.Reset(ctx, "", true))
	check.Must(t, p.driver.RemoveProfile(ctx, s, driver.Removal{}))
	check.Equal(t, p.tasks(), "")
}

func commandsRunAndANewProcessGoesOn(p *profile) {
	t, ctx := p.t, p.t.Context()
	p.write(".env", "SENT=first-secret\nKEPT_OUT=second-secret\n")
	p.configure("docker_forward_env: [SENT]")
	var stdout, stderr strings.Builder
	result, err := p.Exec(ctx, sandbox.Command{Line: `cat; echo "$SENT,$KEPT_OUT" >&2; exit 3`},
		sandbox.Streams{Stdin: strings.NewReader("\x00\xff\r\n"), Stdout: &stdout, Stderr: &stderr})
	check.Must(t, err)
	check.Equal(t, result.ExitCode, 3)
	check.Equal(t, stdout.String(), "\x00\xff\r\n")
	check.Equal(t, stderr.String(), "first-secret,\n")

	p.sh("", "mkdir sub && cd sub && export STATE=kept")
	started, err := p.Exec(ctx, sandbox.Command{Line: "until test -e done; do sleep 0.05; done; exit 7", Background: true}, sandbox.Streams{})
	check.Must(t, err)
	before := p.status("")
	check.Equal(t, before.State, sandbox.StateRunning)
	check.Equal(t, before.Transport, p.subject.Transport)

	p.restart()
	p.configure("timeout: 99, docker_env: {NEW: value}")
	reaped, err := p.Reap(ctx, sandbox.ReapOptions{All: true, OlderThan: new(time.Duration(0))})
	check.Must(t, err)
	check.Equal(t, len(reaped), 0)
	check.Equal(t, p.sh("", `touch done; echo "${PWD##*/} $STATE $NEW,$SENT"`), "sub kept value,")
	check.Equal(t, p.status("").ContainerID, before.ContainerID)
	check.Equal(t, p.status("").Transport, p.subject.Transport)
	job, err := p.WaitJob(ctx, started.Job.ID)
	check.Must(t, err)
	check.Equal(t, job.State, sandbox.JobExited)
	check.Equal(t, *job.ExitCode, 7)
}

// Where the transport allows it, input of this size changes to a socket of its own on the way.
func bulkInputArrivesWhole(p *profile) {
	input := make([]byte, 6<<20)
	rand.Read(input)
	var sum strings.Builder
	_, err := p.Exec(p.t.Context(), sandbox.Command{Line: "sha256sum"}, sandbox.Streams{Stdin: bytes.NewReader(input), Stdout: &sum})
	check.Must(p.t, err)
	check.Equal(p.t, sum.String(), fmt.Sprintf("%x  -\n", sha256.Sum256(input)))
}

func filesOutliveTheSandboxUntilAPurge(p *profile) {
	t, ctx := p.t, p.t.Context()
	const read = "cat file ~/file 2>/dev/null | xargs"
	p.sh("", "echo work > file; echo home > ~/file")
	status := p.status("")
	if p.driver.RemoteWorkspaces(p.settings()) == "" {
		check.Equal(t, status.Workspace, filepath.Join(p.settings().SandboxDir, p.subject.Kind.Name, sandbox.DefaultTask, "workspace"))
		text, err := os.ReadFile(filepath.Join(status.Workspace, "file"))
		check.Must(t, err)
		check.Equal(t, string(text), "work\n")
	}

	p.subject.Destroy(t, p, status.Sandbox)
	check.Equal(t, p.sh("", "echo once >> runs; export STATE=kept; "+read), "work home")
	check.Must(t, p.Reset(ctx, "", false))
	check.Equal(t, p.status("").State, sandbox.StateAbsent)
	check.Equal(t, p.sh("", "echo $(cat runs) ${STATE-gone} $("+read+")"), "once gone work home")
	check.Must(t, p.Reset(ctx, "", true))
	check.Equal(t, p.sh("", read), "")
}

func tasksAndProfilesStayApart(p *profile) {
	t, ctx := p.t, p.t.Context()
	other := newProfile(t, p.subject, p.owner.Volume, "second")
	p.sh("a", "touch mine; export MINE=1")
	check.Equal(t, p.sh("b", "ls; echo $MINE"), "")
	check.Equal(t, other.sh("a", "ls; echo $MINE; export THEIRS=1"), "")
	check.Equal(t, p.tasks(), "a b")

	p.restart()
	check.Must(t, p.driver.RemoveProfile(ctx, p.settings(), driver.Removal{}))
	check.Equal(t, p.tasks(), "")
	_, err := p.Stat(ctx, sandbox.Path{Task: "a", Path: "mine"})
	check.Must(t, err)
	check.Equal(t, other.sh("a", "echo $THEIRS"), "1")
	check.Equal(t, p.sh("a", "ls; echo $MINE"), "mine")
}

func anUnsharedSandboxEndsWithItsProcess(p *profile) {
	p.configure("docker_persist_across_processes: false")
	p.sh("", "true")
	check.Equal(p.t, p.tasks(), sandbox.DefaultTask)
	p.restart()
	check.Equal(p.t, p.tasks(), "")
}

func aStopEndsProcessesAndKeepsFiles(p *profile) {
	t, ctx, s := p.t, p.t.Context(), p.settings()
	// The process has left the command's session, and its parent has gone. It is found by a word that no other has.
	word := rand.Text()
	count := `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -c '^` + word + `$' || true`
	p.sh("a", `echo kept >file; (setsid sh -c 'while sleep 1; do :; done' `+word+` >/dev/null 2>&1 &)`)
	check.Eventually(t, "the process", func() bool { return p.sh("a", count) != "0" })

	check.Must(t, p.driver.Stop(ctx, s, p.status("a").Sandbox))
	if status := p.status("a"); status.State != sandbox.StateAbsent && !status.Sleeping {
		t.Errorf("the stopped sandbox is %s", status.State)
	}
	reaped, err := p.Reap(ctx, sandbox.ReapOptions{All: true, OlderThan: new(time.Duration(0))})
	check.Must(t, err)
	check.Equal(t, len(reaped), 0)
	check.Equal(t, p.sh("a", "cat file; "+count), "kept\n0")
	check.Equal(t, p.status("a").Condition(), sandbox.StateRunning)
}
