package sandbox_test

import (
	"context"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

// newReleasedBox returns a box whose sandbox is made by the released sandboxd.
func newReleasedBox(t *testing.T) *box {
	b := newBox(t)
	b.reopen(b.BackendWith(sandboxtest.ReleasedSandboxd(t)), sandbox.Hooks{})
	return b
}

// server returns the pid of the sandboxd that runs a command now, which must come with no notice.
func (b *box) server() string {
	b.t.Helper()
	got := b.run(sandbox.Command{Line: "echo $PPID"})
	if got.err != nil || len(got.Notices) > 0 {
		b.t.Fatalf("%+v", got)
	}
	return got.stdout
}

func TestAnUpgradeReplacesSandboxdOnceItsJobsHaveEnded(t *testing.T) {
	b := newReleasedBox(t)
	b.Configure(t, "docker_forward_env: [SHORT]")
	b.Write(t, ".env", "SHORT=zq\n")
	b.sh("mkdir in-zq; cd in-zq; export A=1 IN_MEMORY=azqa; unset HOME")
	b.sh(`(until [ -e ../print ]; do sleep 0.05; done; head -c 1000000 /dev/zero && echo $$ >../survived) &`)
	finished := b.start("echo kept; exit 3")
	running := b.start("until [ -e ../end ]; do sleep 0.05; done; echo ended")
	old := b.server()

	b.reopen(b.Backend(), sandbox.Hooks{})
	equal(t, b.server(), old)
	err := b.Listen(t.Context(), sandbox.Listener{Address: anyLoopbackPort})
	hasCode(t, err, sandbox.CodeOutdated)
	contains(t, err, "hermes sandbox jobs")
	b.sh("touch ../end")
	job, err := b.WaitJob(t.Context(), running)
	check.Must(t, err)
	equal(t, job.State, sandbox.JobExited)

	eventually(t, "a new sandboxd", func() bool { return b.server() != old })
	equal(t, b.sh("echo $PWD $A $IN_MEMORY ${HOME-unset} ${SANDBOXD_HANDOVER-}; ls /proc/self/fd | wc -l"), b.Workspace()+"/in-zq 1 azqa unset\n4")
	saved, err := os.ReadFile(b.RunDir + "/default/state/shell.json")
	check.Must(t, err)
	equal(t, strings.Contains(string(saved), "IN_MEMORY"), false)
	text, output := b.output(finished, sandbox.OutputOptions{})
	equal(t, text, "kept\n")
	equal(t, *output.Job.ExitCode, 3)
	b.sh("touch ../print")
	b.pids("survived", 1)
	b.listen(func(netip.AddrPort, net.Conn) {})
}

func TestAnUpgradeWaitsForAnotherClient(t *testing.T) {
	other := newReleasedBox(t)
	old := other.server()
	release := other.untilReleased()
	b := &box{Pool: other.Open(t, other.Backend(), sandbox.Hooks{}), Profile: other.Profile, t: t}
	equal(t, b.server(), old)
	check.Must(t, release().err)
	check.Must(t, other.Close())
	eventually(t, "a new sandboxd", func() bool { return b.server() != old })
}

func TestAnUpgradeWaitsForAJobThatHasNoRecordOnDisk(t *testing.T) {
	b := newReleasedBox(t)
	id := b.start("sleep 1000")
	old := b.server()
	check.Must(t, os.Remove(b.RunDir+"/default/state/jobs/"+id+".json"))
	b.reopen(b.Backend(), sandbox.Hooks{})
	equal(t, b.server(), old)
}

func TestRacingClientsLoseNoCommandToAnUpgrade(t *testing.T) {
	b := newReleasedBox(t)
	b.sh("export A=1")
	check.Must(t, b.Close())
	var clients sync.WaitGroup
	for range 6 {
		client := &box{Pool: b.Open(t, b.Backend(), sandbox.Hooks{}), t: t}
		clients.Go(func() {
			if got := client.run(sandbox.Command{Line: "sleep 0.2; echo $A"}); got.stdout != "1\n" || len(got.Notices) > 0 {
				t.Errorf("%+v", got)
			}
		})
	}
	clients.Wait()
}

func TestARequestOutlivesAFailedUpgrade(t *testing.T) {
	b := newReleasedBox(t)
	backend := &refusesReinstall{Backend: b.BackendWith(sandboxtest.ReleasedSandboxd(t))}
	b.reopen(backend, sandbox.Hooks{})
	eventually(t, "an attempt to upgrade", func() bool { return b.server() != "" && backend.refused.Load() })
}

// refusesReinstall is a backend whose disk has no room for another sandboxd.
type refusesReinstall struct {
	sandbox.Backend
	refused atomic.Bool
}

func (b *refusesReinstall) Connect(ctx context.Context, s settings.Settings, req sandbox.ConnectRequest) (sandbox.Conn, error) {
	if req.Reinstall {
		b.refused.Store(true)
		return nil, syscall.ENOSPC
	}
	return b.Backend.Connect(ctx, s, req)
}
