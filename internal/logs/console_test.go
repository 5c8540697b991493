package logs

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/testutil/check"
)

// expectWholeAndInOrder checks that got is want with whole lines left out, and returns how many.
func expectWholeAndInOrder(t *testing.T, got, want string) (missing int) {
	t.Helper()
	rest := want
	for line := range strings.Lines(got) {
		at := strings.Index(rest, line)
		if at < 0 || at > 0 && rest[at-1] != '\n' || !strings.HasSuffix(line, "\n") {
			t.Fatalf("%.120q is torn, repeated or out of order", line)
		}
		rest = rest[at+len(line):]
	}
	return strings.Count(want, "\n") - strings.Count(got, "\n")
}

func TestAStuckReaderLosesOnlyItsCopyAndIsToldHowMuch(t *testing.T) {
	t.Parallel()
	g := newUnreadFixture(t)
	s, w := g.service("a")
	text := numbered("a", 30_000)
	say(t, w, text)
	g.expectFile("a", text)
	eventually(t, "a notice", func() bool { return strings.Contains(g.noticed(), "stdout: its reader is stuck") })

	ended := g.listen()
	eventually(t, "the queue to empty", func() bool { return g.Hub.console.flush(time.Now()) })
	say(t, w, "resumed\n")
	g.Close()
	<-ended
	missing := expectWholeAndInOrder(t, g.console(), text+"resumed\n")
	if held := len(g.console()); held > 1<<20 || !strings.HasSuffix(g.console(), "resumed\n") {
		t.Errorf("the console got %d bytes, ending in %q", held, g.console()[held-20:])
	}
	if told, counted := g.lost("the container's stdout"), s.Stats().DroppedLines; told != missing || int(counted) != missing {
		t.Errorf("%d lines are missing; the notices say %d and the stats %d", missing, told, counted)
	}
}

func TestASlowReaderSlowsTheServiceAndLosesNothing(t *testing.T) {
	t.Parallel()
	g := newUnreadFixture(t)
	_, w := g.service("a")
	quiet := g.Stream("quiet", Options{Dir: filepath.Join(g.dir, "quiet")})
	text, written := numbered("a", 20_000), make(chan struct{})
	go func() {
		defer close(written)
		say(t, w, text)
	}()
	// 500 bytes a second frees no page of the pipe, so no write of ours ends for longer than stuckAfter.
	for range 150 {
		value(io.CopyN(g, g.stdout, 10))
		time.Sleep(20 * time.Millisecond)
	}
	other := value(quiet.Pipe())
	defer other.Close()
	say(t, other, "not held back\n")
	quiet.Close()
	select {
	case <-written:
		t.Error("the service was not slowed")
	default:
	}
	g.listen()
	<-written
	g.expectBoth("a", text)
	same(t, "file", g.file("quiet"), "not held back\n")
}

func TestAClosedReaderLosesOnlyItsCopy(t *testing.T) {
	t.Parallel()
	g := newUnreadFixture(t)
	check.Must(t, g.stdout.Close())
	_, w := g.service("a")
	text := numbered("a", 10_000)
	say(t, w, text)
	g.Close()
	same(t, "file", g.file("a"), text)
	if g.lost("the container's stdout") != 10_000 || !strings.Contains(g.noticed(), "broken pipe") {
		t.Errorf("notices: %s", g.noticed())
	}
}

func TestShutdownWithAStuckReaderEndsAndCountsWhatItLeaves(t *testing.T) {
	t.Parallel()
	g := newUnreadFixture(t)
	_, w := g.service("a")
	text := numbered("a", 2000)
	say(t, w, text)
	g.Close()
	same(t, "file", g.file("a"), text)
	inPipe := 0
	check.Must(t, value(g.stdout.SyscallConn()).Control(func(fd uintptr) { inPipe = pipeLevel(int(fd)) }))
	if told := g.lost("the container's stdout"); told == 0 || told != 2000-inPipe/100 {
		t.Errorf("%d bytes are in the pipe, and the notices say: %s", inPipe, g.noticed())
	}
}

func TestAConsoleSharedWithAMainCommand(t *testing.T) {
	t.Parallel()
	for _, nonBlocking := range []bool{false, true} {
		r, console, err := os.Pipe()
		check.Must(t, err)
		fd := int(console.Fd())
		check.Must(t, unix.SetNonblock(fd, nonBlocking))
		g := newFixtureOn(t, console)
		g.stdout = r
		ended := g.listen()
		_, w := g.service("a")
		text := numbered("a", 20_000)
		say(t, w, text)
		g.expectBoth("a", text)
		if flags := value(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)); flags&unix.O_NONBLOCK != 0 != nonBlocking {
			t.Errorf("O_NONBLOCK was %v and has changed", nonBlocking)
		}
		g.Close()
		check.Must(t, console.Close())
		<-ended
		check.Must(t, r.Close())
	}
}

func TestAConsoleThatIsAFile(t *testing.T) {
	t.Parallel()
	console := value(os.Create(filepath.Join(t.TempDir(), "out")))
	defer console.Close()
	g := newFixtureOn(t, console)
	_, w := g.service("a")
	say(t, w, numbered("a", 5000))
	g.Close()
	same(t, "console", string(value(os.ReadFile(console.Name()))), numbered("a", 5000))
}

func TestOwnMessagesReachStderrAndTheFileEvenFromBeforeItIsKnown(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	stderr := value(os.Create(filepath.Join(g.dir, "stderr")))
	defer stderr.Close()
	own := g.Own(stderr)
	fmt.Fprintln(own, "early")
	own.Configure(Options{})
	fmt.Fprint(own, "no newline")
	own.Configure(g.options("own"))
	fmt.Fprintln(own, "late")
	g.Close()
	same(t, "file", g.file("own"), "early\nno newline\nlate\n")
	same(t, "stderr", string(value(os.ReadFile(stderr.Name()))), "early\nno newline\nlate\n")
}

func TestOwnMessagesNeverWaitAndTheirLossIsCounted(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	r, stderr, err := os.Pipe()
	check.Must(t, err)
	defer r.Close()
	defer stderr.Close()
	own := g.Own(stderr)
	const count = 30_000
	for line := range strings.Lines(numbered("own", count)) {
		fmt.Fprint(own, line)
	}
	own.Configure(g.options("own"))
	g.Close()
	kept := strings.Count(g.file("own"), "own ")
	if noted := sum(`lost (\d+) log lines here`, g.file("own")); kept == 0 || kept > count/10 || kept+noted != count {
		t.Errorf("the file has %d lines and says that it lost %d", kept, noted)
	}
	if told := g.lost("the container's stderr"); told < count-1000 || told > count {
		t.Errorf("notices: %s", g.noticed())
	}
}
