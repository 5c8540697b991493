package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"hermes-supervisor/internal/testutil/check"
)

func TestLinesGoRawToTheConsoleAndStampedToTheFile(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	s, w := g.service("a")
	before := time.Now().Truncate(time.Microsecond)
	const text = "hello\n\n\xff\xfe\x00 not UTF-8\r\n\x1b[31mred\n"
	say(t, w, text)
	g.expectBoth("a", text)

	path := filepath.Join(g.dir, "a", "current")
	at := value(time.Parse("2006-01-02T15:04:05.000000Z hello", strings.Split(string(value(os.ReadFile(path))), "\n")[0]))
	if at.Before(before) || at.After(time.Now()) {
		t.Errorf("the line is stamped %v, but was written after %v", at, before)
	}
	if mode := value(os.Stat(path)).Mode(); mode != 0o644 {
		t.Errorf("mode %v", mode)
	}
	if got, want := s.Stats(), (Stats{Bytes: uint64(len(text))}); got != want {
		t.Errorf("stats %+v, want %+v", got, want)
	}
}

func TestManyServicesFlatOutLoseAndMixNothing(t *testing.T) {
	t.Parallel()
	const services, lines = 12, 15_000
	g := newUnreadFixture(t)
	g.printed.Grow(services * lines * 100)
	ended := g.listen()
	var writers sync.WaitGroup
	for i := range services {
		name := fmt.Sprint("s", i)
		_, w := g.service(name)
		writers.Go(func() { say(t, w, numbered(name, lines)) })
	}
	writers.Wait()
	eventually(t, "the console", func() bool { return g.consoleSize() >= services*lines*100 })
	g.Close()
	<-ended
	console := map[string][]string{}
	for line := range strings.Lines(g.console()) {
		name, _, _ := strings.Cut(line, " ")
		console[name] = append(console[name], line)
	}
	for i := range services {
		name := fmt.Sprint("s", i)
		same(t, "file", g.file(name), numbered(name, lines))
		same(t, "console", strings.Join(console[name], ""), numbered(name, lines))
	}
	same(t, "notices", g.noticed(), "")
}

func TestALinePast64KiBIsEnded(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	_, w := g.service("a")
	full := strings.Repeat("x", MaxLine)
	say(t, w, "a\n"+full+"\n"+full+full+"y\nz\n")
	g.expectBoth("a", "a\n"+full+"\n"+full+"\n"+full+"\ny\nz\n")
}

func TestCuttingDoesNotDependOnHowBytesArrive(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var input, want, got, partial []byte
		lengths := rapid.SampledFrom([]int{0, 1, 100, MaxLine - 1, MaxLine, MaxLine + 1, 2 * MaxLine, 2*MaxLine + 5})
		for _, length := range rapid.SliceOfN(lengths, 0, 4).Draw(t, "lines") {
			input = append(input, strings.Repeat("x", length)+"\n"...)
			for ; length > MaxLine; length -= MaxLine {
				want = append(want, strings.Repeat("x", MaxLine)+"\n"...)
			}
			want = append(want, strings.Repeat("x", length)+"\n"...)
		}
		for piece := range slices.Chunk(input, rapid.IntRange(MaxLine/4, MaxLine).Draw(t, "read size")) {
			partial = cutLines(append(partial, piece...), func(lines []byte) { got = append(got, lines...) })
		}
		if string(got) != string(want) || len(partial) > 0 {
			t.Fatalf("got %d bytes and %d left over, want %d", len(got), len(partial), len(want))
		}
	})
}

func TestAnUnfinishedLineIsEndedAfterASecond(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	_, w := g.service("a")
	start := time.Now()
	say(t, w, "password: ")
	g.expectBoth("a", "password: \n")
	if waited := time.Since(start); waited < time.Second {
		t.Errorf("ended after %v", waited)
	}
}

func TestAPauseOfTheSupervisorEndsNoLine(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	s, w := g.service("a")
	say(t, w, "one ")
	s.Tail(1) // Now it has been read.
	g.pump.call(func() { time.Sleep(unfinishedAfter + 2*tick) })
	for range 3 { // The pump sweeps between calls.
		s.Tail(1)
		time.Sleep(time.Millisecond)
	}
	say(t, w, "line\n")
	g.expectBoth("a", "one line\n")
}

func TestALineThatKeepsGrowingIsEndedToo(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	_, w := g.service("a")
	eventually(t, "the dots", func() bool {
		say(t, w, ".")
		return strings.HasSuffix(g.console(), ".\n")
	})
}

func TestFinalOutputComesBeforeTheNextProcessOutput(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	s := g.Stream("a", g.options("a"))
	var want string
	for i := range 200 {
		w := value(s.Pipe())
		words := fmt.Sprintf("start %d\ndying %d", i, i)
		say(t, w, words)
		check.Must(t, w.Close())
		want += words + "\n"
	}
	g.expectBoth("a", want)
}

func TestPipesOfOneStreamKeepTheirOwnLines(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	s, daemon := g.service("a")
	finish := value(s.Pipe())
	defer finish.Close()
	say(t, daemon, "half a line")
	s.Tail(1)
	say(t, finish, "finish\n")
	s.Close()
	if got := slices.Sorted(strings.Lines(g.file("a"))); !slices.Equal(got, []string{"finish\n", "half a line\n"}) {
		t.Errorf("got %q", got)
	}
}

func TestShutdownKeepsFinalOutputOfPipesThatAreStillOpen(t *testing.T) {
	t.Parallel()
	g := newUnreadFixture(t)
	ended := g.listen()
	s, w := g.service("a")
	say(t, w, "one\ntwo")
	g.Close()
	same(t, "file", g.file("a"), "one\ntwo\n")
	<-ended
	same(t, "console", g.console(), "one\ntwo\n")
	if got := s.Tail(1); !slices.Equal(got, []string{"two"}) {
		t.Errorf("tail %q", got)
	}
	if _, err := s.Pipe(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a pipe after closing: %v", err)
	}
}

func TestTail(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	s := g.Stream("a", Options{})
	if got := s.Tail(20); got != nil {
		t.Errorf("got %q before any line", got)
	}
	w := value(s.Pipe())
	defer w.Close()
	var want []string
	for i := range 30 {
		say(t, w, fmt.Sprintln("line", i))
		want = append(want, fmt.Sprint("line ", i))
		if got := s.Tail(100); !slices.Equal(got, want[max(0, len(want)-20):]) {
			t.Fatalf("after line %d: %q", i, got)
		}
	}
	say(t, w, strings.Repeat("x", 5000)+"\nno newline")
	if got := s.Tail(3); !slices.Equal(got, []string{"line 29", strings.Repeat("x", 1024), "no newline"}) {
		t.Errorf("got %.40q", got)
	}
}

func TestConfigureChangesBothCopiesLive(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	s := g.Stream("a", Options{Console: true})
	w := value(s.Pipe())
	defer w.Close()
	step := func(text string, next Options) {
		say(t, w, text)
		s.Tail(1)
		s.Configure(next)
	}
	step("console only\n", Options{Dir: filepath.Join(g.dir, "a")})
	step("file only\n", g.options("b"))
	step("both\n", Options{})
	g.expectFile("a", "file only\n")
	g.expectFile("b", "both\n")
	eventually(t, "the console", func() bool { return g.console() == "console only\nboth\n" })
}

func TestASilentServiceMakesNoFolder(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	g.service("a")
	g.Close()
	if entries := value(os.ReadDir(g.dir)); len(entries) > 0 {
		t.Errorf("made %v", entries)
	}
}

func TestAfterCloseTheFolderCanBeMovedForGood(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	s, w := g.service("a")
	say(t, w, "last words")
	s.Close()
	check.Must(t, os.Rename(filepath.Join(g.dir, "a"), filepath.Join(g.dir, "b")))
	same(t, "file", g.file("b"), "last words\n")
	_, _ = w.WriteString("from a left-over process\n")
	s.Configure(g.options("a"))
	g.Close()
	if _, err := os.Stat(filepath.Join(g.dir, "a")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is back: %v", err)
	}
}

func TestAStreamAndItsSuccessorShareOneFile(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	old, w1 := g.service("a")
	_, w2 := g.service("a")
	say(t, w1, "old\n")
	old.Close()
	say(t, w2, "new\n")
	g.expectBoth("a", "old\nnew\n")
}

func TestIdleServicesCostNoGoroutineAndLittleMemory(t *testing.T) {
	const services = 300
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	g := newFixture(t)
	others, before := goleak.IgnoreCurrent(), heap()
	for i := range services {
		_, w := g.service(fmt.Sprint(i))
		say(t, w, "started\n")
	}
	for i := range services {
		g.expectFile(fmt.Sprint(i), "started\n")
	}
	eventually(t, "the writers to end", func() bool { return goleak.Find(others) == nil })
	if each := (heap() - before) / services; each > 2048 {
		t.Errorf("each idle service holds %d bytes", each)
	}
}
