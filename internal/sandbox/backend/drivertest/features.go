package drivertest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func filesGoInAndOut(p *profile) {
	t, ctx := p.t, p.t.Context()
	at, text := sandbox.Path{Path: "new folder/it's"}, strings.Repeat("\x00\xff\r\n.", 600_000)
	_, err := p.WriteFile(ctx, at, strings.NewReader(text))
	check.Must(t, err)
	check.Equal(t, p.sh("", `wc -c <"new folder/it's"`), strconv.Itoa(len(text)))
	var back strings.Builder
	check.Must(t, p.ReadFile(ctx, at, &back))
	check.Equal(t, back.String(), text)
}

func aTerminalOutlivesItsProcess(p *profile) {
	t, ctx := p.t, p.t.Context()
	started, err := p.Exec(ctx, sandbox.Command{
		Line: `read -r name; echo "hello $name, at $(stty size)"`, Background: true, Terminal: &sandbox.Terminal{Size: sandbox.Size{Rows: 11, Cols: 77}},
	}, sandbox.Streams{})
	check.Must(t, err)
	p.restart()
	_, err = p.WriteJob(ctx, started.Job.ID, sandbox.Input{Text: "Kim", Keys: []string{"Enter"}})
	check.Must(t, err)
	_, err = p.WaitJob(ctx, started.Job.ID)
	check.Must(t, err)
	screen, err := p.JobScreen(ctx, started.Job.ID)
	check.Must(t, err)
	check.Contains(t, screen.Text, "hello Kim, at 11 77")
}

// listener prints its port, and answers one line. It is in busybox's nc or, failing that, in Perl.
const listener = `if command -v perl >/dev/null; then
	perl -MIO::Socket::INET -e '$| = 1; $l = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1); print $l->sockport, "\n";
		$c = $l->accept; print $c "got ", scalar <$c>'
else echo 7007; nc -l -p 7007 -e sed 's/^/got /; q'; fi`

func aPortIsListedAndReached(p *profile) {
	t, ctx := p.t, p.t.Context()
	started, err := p.Exec(ctx, sandbox.Command{Line: listener, Background: true}, sandbox.Streams{})
	check.Must(t, err)
	var port int
	check.Eventually(t, "the port in the list", func() bool {
		var printed strings.Builder
		_, err := p.JobOutput(ctx, started.Job.ID, sandbox.OutputOptions{}, &printed)
		check.Must(t, err)
		port, _ = strconv.Atoi(strings.TrimSpace(printed.String())) // It is 0 until it has been printed.
		ports, err := p.Ports(ctx, "")
		check.Must(t, err)
		return slices.ContainsFunc(ports, func(listed sandbox.Port) bool { return listed.Port == port })
	})
	var answer strings.Builder
	check.Must(t, p.ConnectPort(ctx, sandbox.Endpoint{Port: port}, strings.NewReader("this\n"), &answer))
	check.Equal(t, answer.String(), "got this\n")
}

func aCheckpointBringsFilesBack(p *profile) {
	t, ctx := p.t, p.t.Context()
	const read = "cat file ~/file later ~/later 2>/dev/null | xargs"
	p.sh("other", "echo theirs >~/later")
	p.sh("", "echo work >file; echo home >~/file")
	saved, err := p.CreateCheckpoint(ctx, sandbox.CheckpointRequest{FilesOnly: true})
	check.Must(t, err)
	p.sh("", "rm file; echo changed >~/file; echo new >later; echo new >~/later")
	_, err = p.RestoreCheckpoint(ctx, sandbox.CheckpointRequest{ID: saved.ID, FilesOnly: true})
	check.Must(t, err)
	check.Equal(t, p.sh("", read), "work home")
	check.Equal(t, p.sh("other", read), "theirs")
	_, err = p.Fork(ctx, sandbox.CheckpointRequest{NewTask: "fork", FilesOnly: true})
	check.Must(t, err)
	check.Equal(t, p.sh("fork", read), "work home")
}

func usageIsMeasured(p *profile) {
	const written, held = 3 << 20, 30 << 20
	t, ctx := p.t, p.t.Context()
	p.sh("", "head -c "+strconv.Itoa(written)+" /dev/urandom >file")
	_, err := p.Exec(ctx, sandbox.Command{Line: "held=$(head -c " + strconv.Itoa(held) + " /dev/zero | tr '\\0' x); while :; do :; done", Background: true}, sandbox.Streams{})
	check.Must(t, err)
	check.Eventually(t, "a busy process, its memory and the file in the usage", func() bool {
		list, err := p.Usage(ctx, false)
		check.Must(t, err)
		check.Equal(t, len(list), 1)
		u := list[0].Usage
		return u != nil && u.CPU > 0 && u.CPUSeconds > 0 && u.Memory >= held && u.Processes > 1 && u.Disk >= written
	})
}

// warmCommandsShareOneSandboxd also logs their time, for docs/backends.md. It judges no time.
func warmCommandsShareOneSandboxd(p *profile) {
	const commands = 51
	// Without a job, a sandboxd of another version than this test's would be upgraded meanwhile.
	_, err := p.Exec(p.t.Context(), sandbox.Command{Line: "sleep 1000", Background: true}, sandbox.Streams{})
	check.Must(p.t, err)
	first := p.sh("", "echo $PPID")
	var times []time.Duration
	for range commands {
		started := time.Now()
		check.Equal(p.t, p.sh("", "echo $PPID"), first)
		times = append(times, time.Since(started))
	}
	slices.Sort(times)
	p.t.Logf("a warm command on %s takes %v (the median of %d)", p.subject.Kind.Name, times[commands/2].Round(10*time.Microsecond), commands)
}
