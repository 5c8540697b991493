//go:build e2e

package services

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

func TestServiceThatAlwaysExitsBacksOffAndShowsTheLoop(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, plain("  bad: {command: exit 9}"))
	looping := c.WaitService(t, "bad", func(s control.Service) bool { return s.CrashLoop && s.State == "backoff" })
	contains(t, "the reason", looping.Reason, "crash loop", "code 9")
	c.Hermes(t, "health").Exits(1).Says("bad")
	if code := c.Stop(t); code != 0 {
		t.Errorf("TERM during a backoff gave exit code %d", code)
	}
	logs := c.Logs(t).Stderr
	contains(t, "the log", logs, "restarting in 1s", "restarting in 2s", "restarting in 4s")
	if _, after, _ := strings.Cut(logs, "shutting down"); strings.Contains(after, "started") {
		t.Errorf("something started during the shutdown:\n%s", logs)
	}
}

func TestHungServiceIsRestartedAndCanBeStopped(t *testing.T) {
	t.Parallel()
	options := plain(`
  web: {command: server 8001, ready: {tcp: 8001}, health: {http: "http://127.0.0.1:8001/", interval: 200ms, timeout: 2s, failures: 2}, stop: {timeout: 1h}}
  quiet: {command: sleep infinity, stop: {timeout: 1h}}
`)
	options.Data = harness.BindData(t)
	options.Data.Write(t, "go", "")
	c := harness.Start(t, options)
	hung, quiet := c.WaitState(t, "web", "running"), c.WaitState(t, "quiet", "running")
	c.Sh(t, fmt.Sprintf("kill -STOP %d %d", hung.PID, quiet.PID)).OK()
	c.WaitService(t, "web", func(s control.Service) bool { return s.State == "running" && s.PID != hung.PID })
	c.WaitLog(t, "failed its health check 2 times: no answer within 2s")
	c.Hermes(t, "service", "stop", "quiet").Prints("quiet is stopped")
}

func TestOnlyTheMainProcessGetsTheStopSignalAndItsTime(t *testing.T) {
	t.Parallel()
	// The drain takes longer than the default timeout, and needs the worker to be alive.
	c := harness.Start(t, plain(`
  pool:
    command: sleep infinity & w=$!; trap 'sleep 9; kill -0 $w && echo drained with worker $w; exit 0' USR1; echo up; wait
    stop: {signal: USR1, timeout: 3m}
`))
	c.WaitLog(t, "up\n")
	c.Hermes(t, "service", "stop", "pool").OK()
	c.WaitLog(t, "drained with worker")
	_, worker, _ := strings.Cut(strings.TrimSpace(c.Logs(t).Stdout), "worker ")
	c.Exec(t, "test", "-e", "/proc/"+worker).Exits(1)
}

func TestHundredServicesThatIgnoreTermAreKilledTogether(t *testing.T) {
	t.Parallel()
	var services strings.Builder
	for i := range 100 {
		fmt.Fprintf(&services, "  s%d: {command: \"trap '' TERM; echo deaf; exec sleep infinity\", stop: {timeout: 1s}}\n", i)
	}
	c := harness.Start(t, plain(services.String()))
	harness.Eventually(t, "all ignore TERM", func() bool { return strings.Count(c.Logs(t).Stdout, "deaf") == 100 })
	if code := c.Stop(t); code != 0 {
		t.Errorf("the exit code is %d", code)
	}
	logs := c.Logs(t).Stderr
	if killed := strings.Count(logs, "was killed by signal KILL"); killed != 100 || strings.LastIndex(logs, "stopping:") > strings.Index(logs, "killed:") {
		t.Errorf("%d were killed, or one was asked to stop only after another's timeout:\n%s", killed, logs)
	}
}

func TestTermDuringAOneshotStartsNothingMore(t *testing.T) {
	t.Parallel()
	services := `
  migrate: {type: oneshot, command: "trap 'exit 0' TERM; echo migrating; while :; do sleep 0.1; done"}
  web: {command: echo web ran, needs: migrate}
`
	withCommand := plain(services)
	withCommand.Command = []string{"echo", "the command ran"}
	for want, options := range map[int]harness.Options{0: plain(services), 143: withCommand} {
		c := harness.Start(t, options)
		c.WaitLog(t, "migrating")
		if code, out := c.Stop(t), c.Logs(t).Stdout; code != want || strings.Contains(out, "ran") {
			t.Errorf("exit code %d, want %d; output:\n%s", code, want, out)
		}
	}
}

func TestASignalBeforeTheCommandStartsIsReportedAndDoesNotEndIt(t *testing.T) {
	t.Parallel()
	options := plain(`  migrate: {type: oneshot, command: "echo migrating; until [ -e /tmp/go ]; do sleep 0.1; done"}`)
	options.Command = []string{"sh", "-c", "echo the command runs; exec sleep 1000"}
	c := harness.Start(t, options)
	c.WaitLog(t, "the command waits for migrate")
	c.Sh(t, "kill -USR1 1").OK()
	c.WaitLog(t, "signal USR1 is dropped")
	c.Sh(t, "touch /tmp/go").OK()
	c.WaitLog(t, "the command runs")
	if code := c.Stop(t); code != 143 {
		t.Errorf("exit code %d, want that of TERM", code)
	}
}

func TestThousandsOfOrphansLeaveNoZombieAndHideNoExit(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	options := plain(`
  storm: {type: oneshot, command: storm}
  witness: {command: "read line < /tmp/fifo; exit 5", needs: fifo, restart: never}
  fifo: {type: oneshot, command: mkfifo /tmp/fifo}
`)
	// Each orphan leaves the group and waits for the end of a pipe, so that they all exit at once,
	// and the witness with them.
	options.Files["/usr/local/bin/storm"] = `#!/usr/bin/perl
use POSIX;
select(undef, undef, undef, 0.02) until -p "/tmp/fifo";
pipe(my $r, my $w); pipe(my $madeR, my $madeW);
unless (fork) {
  close $w; setsid;
  for (1..5000) { my $pid = fork // die "fork: $!"; unless ($pid) { close $madeW; sysread $r, my $b, 1; _exit 0 } }
  _exit 0;
}
close $madeW; sysread $madeR, my $b, 1; wait;
exit 1 if $?;
open my $fifo, ">", "/tmp/fifo"; close $w; close $fifo;
`
	c := harness.Start(t, options)
	c.WaitState(t, "storm", "done")
	if witness := c.WaitState(t, "witness", "failed"); witness.LastExit.Code != 5 {
		t.Errorf("the witness ended as %+v", witness.LastExit)
	}
	harness.Eventually(t, "PID 1 has no child, dead or alive", func() bool {
		return c.Sh(t, `cat /proc/[0-9]*/status 2>/dev/null | grep -c '^PPid:.1$'`).Stdout == "0\n"
	})
}

func TestSupervisorOutlivesTheProcessLimit(t *testing.T) {
	t.Parallel()
	options := plain(`
  hog: {command: hog, restart: never}
  tick: {command: [sleep, "0.2"]}
  chatter: {command: [perl, -e, '$|=1; while (1) { print "x" x 99, "\n" for 1..200; select undef, undef, undef, 0.02 }'], logs: {console: false}}
`, "--pids-limit", "100")
	options.Files["/usr/local/bin/hog"] = `#!/usr/bin/perl
use POSIX;
select(undef, undef, undef, 0.02) until -e "/opt/data/go";
until (-e "/opt/data/enough") { my $pid = fork; if (!defined $pid) { select undef, undef, undef, 0.001 } elsif (!$pid) { sleep } }
`
	s := startWithSocket(t, options)
	s.Data.Write(t, "go", "")
	harness.Eventually(t, "a start fails at the limit", func() bool {
		_, err := s.client.Do(t.Context(), "tick", control.Restart, true)
		return err != nil && strings.Contains(err.Error(), "the process limit is reached")
	})
	s.WaitLog(t, "the process limit is reached")
	for range 50 {
		_, err := s.client.Reload(t.Context())
		harness.Must(t, err)
	}
	s.Data.Write(t, "enough", "")
	harness.Eventually(t, "tick runs again", func() bool {
		tick, err := s.client.Service(t.Context(), "tick")
		return err == nil && tick.LastExit.Code == 0
	})
}

func TestSupervisorOutlivesALackOfDescriptors(t *testing.T) {
	t.Parallel()
	s := startWithSocket(t, plain(`  tick: {command: "echo tick; sleep 0.2; exit 75"}`, "--ulimit", "nofile=64:64"))
	pid, err := strconv.Atoi(s.Inspect(t, "{{.State.Pid}}"))
	harness.Must(t, err)
	var hangUp []func()
	harness.Eventually(t, "a start fails for want of descriptors", func() bool {
		for range min(70, 700-len(hangUp)) {
			conn := s.dial(t)
			hangUp = append(hangUp, func() { _ = conn.Close() })
		}
		return strings.Contains(s.Logs(t).Stderr, "raise the descriptor limit")
	})
	for _, one := range hangUp {
		one()
	}
	ticks := strings.Count(s.Logs(t).Stdout, "tick")
	harness.Eventually(t, "tick runs again", func() bool { return strings.Count(s.Logs(t).Stdout, "tick") > ticks })
	s.Hermes(t, "status").Exits(0)
	harness.Must(t, syscall.Kill(pid, 0))
}
