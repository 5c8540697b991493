//go:build e2e

package logs_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// startOnPipe runs the echo service with the container's stdout and stderr on a pipe, and returns the read
// end.
func startOnPipe(t *testing.T) (*harness.Container, *os.File) {
	t.Helper()
	path := t.TempDir() + "/stdout"
	harness.Must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	harness.Must(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	return harness.Start(t, harness.Options{
		Config:  echoService,
		Flags:   []string{"--entrypoint", "/bin/sh", "-v", path + ":/stdout"},
		Command: []string{"-c", "exec /init gateway run >/stdout 2>&1"},
	}), reader
}

func TestFiftyServicesAndAMillionLinesArriveOnceWholeAndInOrder(t *testing.T) {
	t.Parallel()
	const services, lines = 50, 20_000
	config := "services:\n"
	for i := range services {
		name := fmt.Sprint("s", i)
		config += fmt.Sprintf("  %s: {command: \"seq -f '%s %%07.0f %s' %d; exec sleep infinity\"}\n", name, name, padding(name), lines)
	}
	c := harness.Create(t, harness.Options{Config: config, Flags: []string{"--log-driver", "none"}})
	attached := harness.Spawn(t, "docker", "start", "--attach", c.Name)
	for i := range services {
		name := fmt.Sprint("s", i)
		waitForEnding(t, c, "logs/services/"+name+"/current", fmt.Sprintf("%s %07d %s\n", name, lines, padding(name)))
	}
	c.Stop(t)
	stdout := map[string][]string{}
	for line := range strings.Lines(attached.Wait().Stdout) {
		name, _, _ := strings.Cut(line, " ")
		stdout[name] = append(stdout[name], line)
	}
	for i := range services {
		name := fmt.Sprint("s", i)
		want := numbered(name, lines)
		same(t, name+" on the volume", stored(t, c, name), want)
		same(t, name+" on stdout", strings.Join(stdout[name], ""), want)
	}
}

func TestWhenNobodyReadsStdoutServicesRunAndFilesAreWritten(t *testing.T) {
	t.Parallel()
	for _, reader := range []string{"stuck", "closed"} {
		t.Run(reader, func(t *testing.T) {
			t.Parallel()
			c, stdout := startOnPipe(t)
			if reader == "closed" {
				harness.Must(t, stdout.Close())
			}
			const lines = 50_000
			text := numbered("p", lines)
			say(t, c, text)
			waitForEnding(t, c, echoLog, text)
			c.Hermes(t, "service", "stop", "parrot").OK()
			if code := c.Stop(t); code != 0 {
				t.Errorf("exit code %d", code)
			}
			same(t, "the file", stored(t, c, "parrot"), text)

			printed, _ := io.ReadAll(stdout)
			missing := lines - strings.Count(only("p ", string(printed)), "\n")
			// The default gateway's few lines may be among the lost.
			told := sum(`lost (\d+) log lines? for the container's stdout`, c.Data.Read(t, "logs/supervisor/current"))
			if extra := strings.Count(c.Data.Read(t, "logs/gateways/default/current"), "\n"); told < missing || told > missing+extra {
				t.Errorf("%d lines are missing, but the notices count %d", missing, told)
			}
		})
	}
}

func TestAFullLogDiskIsSurvivedWithFlatMemoryAndCounted(t *testing.T) {
	t.Parallel()
	const quiet = "    logs: {console: false}\n"
	c := harness.Start(t, harness.Options{Config: echoService + quiet, Flags: []string{"--tmpfs", "/opt/data/logs:size=1m,uid=10000,gid=10000"}})
	log := func() string { return c.Hermes(t, "logs", "--service", "parrot", "-n", "all").OK() + "\n" }
	memoryKiB := func() int { return sum(`RssAnon:\s+(\d+)`, c.Exec(t, "cat", "/proc/1/status").OK()) }
	say(t, c, "before\n")
	harness.Eventually(t, "the first line", func() bool { return strings.HasSuffix(log(), "before\n") })
	pid, memory := c.Service(t, "parrot").PID, memoryKiB()
	c.Sh(t, "cat /dev/zero > /opt/data/logs/ballast").Says("No space left")

	const rounds, lines = 20, 50_000
	text := numbered("p", lines)
	for range rounds {
		say(t, c, text)
	}
	if grown := memoryKiB() - memory; grown > 16<<10 {
		t.Errorf("PID 1 grew by %d KiB while 100 MB could not be written", grown)
	}
	// The end of the file's last page still had room, and the line that crosses it is finished later.
	const fitted = (4096-len("2026-12-25T07:38:57.123456Z before\n"))/128 + 1
	const lost = rounds*lines - fitted
	var told int
	harness.Eventually(t, "notices that count the loss", func() bool {
		told = sum(`lost (\d+) log lines? for /opt/data/`+echoLog+`: no space left`, c.Logs(t).Stderr)
		return told >= lost
	})
	if told != lost {
		t.Errorf("the notices count %d lost lines, not %d", told, lost)
	}
	c.Sh(t, "rm /opt/data/logs/ballast").OK()
	say(t, c, "after\n")
	harness.Eventually(t, "writing to resume", func() bool { return strings.HasSuffix(log(), "after\n") })
	same(t, "the file", unstamp(t, log()), fmt.Sprintf("before\n%ssupervisor: WARNING lost %d log lines here\nafter\n", text[:fitted*100], lost))
	if now := c.Service(t, "parrot").PID; now != pid {
		t.Errorf("the service's pid went from %d to %d", pid, now)
	}
}

func TestOutputByNameAndFinalOutputAtShutdown(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: `
services:
  talker:
    command: |
      trap 'printf "talker: last words"; exit' TERM
      echo "talker: $(id -u) on stdout" > /dev/stdout
      printf 'talker: \377 on stderr\n' > /dev/stderr
      sleep infinity & wait
`})
	const file, want = "logs/services/talker/current", "talker: 10000 on stdout\ntalker: \xff on stderr\ntalker: last words\n"
	waitForEnding(t, c, file, "on stderr\n")
	c.Stop(t)
	same(t, "the file", stored(t, c, "talker"), want)
	// Docker's own log replaces bytes that are not UTF-8.
	same(t, "stdout", only("talker: ", c.Logs(t).Stdout), strings.ToValidUTF8(want, "\ufffd"))

	for _, name := range []string{file, "logs/supervisor/current"} {
		info, err := os.Stat(c.Data.Path(name))
		harness.Must(t, err)
		if uid, gid := c.Data.Owner(t, name); uid != 10000 || gid != 10000 || info.Mode() != 0o644 {
			t.Errorf("%s belongs to %d:%d with mode %v", name, uid, gid, info.Mode())
		}
	}
	same(t, "the supervisor's file", unstamp(t, c.Data.Read(t, "logs/supervisor/current")), c.Logs(t).Stderr)
}

func TestTheLogComesBackWhateverHappensToItsFile(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: echoService})
	c.Sh(t, "echo precious > /etc/victim").OK()
	for i, script := range []string{
		"true",
		"rm current",
		"rm -r /opt/data/logs",
		"rm current; mkfifo current",
		"ln -sf /etc/victim current",
		"rm current; echo \"2020-01-01T00:00:00.000000Z root's\" > current",
	} {
		c.Sh(t, "cd /opt/data/logs/services/parrot 2>/dev/null; "+script).OK()
		line := fmt.Sprintln("line", i)
		say(t, c, line)
		harness.Eventually(t, "a new file after: "+script, func() bool {
			info, err := os.Lstat(c.Data.Path(echoLog))
			return err == nil && info.Mode().IsRegular() && strings.HasSuffix(c.Data.Read(t, echoLog), line)
		})
		if uid, _ := c.Data.Owner(t, echoLog); uid != 10000 {
			t.Errorf("after %q the file belongs to %d", script, uid)
		}
	}
	c.Sh(t, "cat /etc/victim; stat -c %u /etc/victim").Prints("precious\n0")
	same(t, "the log", stored(t, c, "parrot"), "root's\nline 5\n")
}
