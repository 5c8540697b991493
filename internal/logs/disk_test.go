package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/testutil/check"
)

func (g *fixture) archives(name string) []string {
	return value(filepath.Glob(filepath.Join(g.dir, name, "current-*[0-9]")))
}

func (g *fixture) plant(name, text string) string {
	path := filepath.Join(g.dir, name)
	check.Must(g.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check.Must(g.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestRotationKeepsSizeCountAndMode(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	foreign := []string{g.plant("a/@400000006b2e5bc500000000.s", "s6\n"), g.plant("a/lock", ""), g.plant("a/state", ""), g.plant("a/current-notes", "")}
	o := Options{Dir: filepath.Join(g.dir, "a"), MaxSizeMB: 1, Keep: 3}
	s := g.Stream("a", o)
	w := value(s.Pipe())
	defer w.Close()
	text := numbered("a", 50_000)
	say(t, w, text)
	eventually(t, "the last line", func() bool { return strings.HasSuffix(g.file("a"), text[len(text)-100:]) })
	if got := g.file("a"); len(g.archives("a")) != 3 || !strings.HasSuffix(text, got) {
		t.Fatalf("%d bytes in %q are not the end of the text", len(got), g.archives("a"))
	}
	for _, path := range g.archives("a") {
		if info := value(os.Stat(path)); info.Size() != 1<<20 || info.Mode() != 0o644 {
			t.Errorf("%s has %d bytes and mode %v", path, info.Size(), info.Mode())
		}
	}

	o.Keep = 1
	s.Configure(o)
	say(t, w, "fewer now\n")
	s.Close()
	if len(g.archives("a")) != 1 {
		t.Errorf("archives: %q", g.archives("a"))
	}
	for _, path := range foreign {
		value(os.Stat(path))
	}
}

func TestArchivesStayInOrderAfterTheClockIsSetBack(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	g.plant("a/current-2999-01-01T00-00-00.999", "2999-01-01T00:00:00.000000Z from the future\n")
	s, w := g.service("a")
	text := numbered("a", 30_000)
	say(t, w, text)
	s.Close()
	same(t, "file", g.file("a"), "from the future\n"+text)
}

func TestAnEarlierBootsFileIsContinuedOnANewLine(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	g.plant("a/current", "2026-12-25T07:38:57.123456Z cut sho")
	_, w := g.service("a")
	say(t, w, "next\n")
	g.expectFile("a", "cut sho\nnext\n")
}

func TestADeletedOrEmptiedFileIsMadeAgain(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	_, w := g.service("a")
	current := filepath.Join(g.dir, "a", "current")
	for i, spoil := range []func() error{
		func() error { return nil },
		func() error { return os.Remove(current) },
		func() error { return os.RemoveAll(g.dir) },
		func() error { return os.Truncate(current, 0) },
		func() error { return os.Rename(current, current+".saved") },
	} {
		check.Must(t, spoil())
		say(t, w, fmt.Sprintln(i))
		g.expectFile("a", fmt.Sprintln(i))
	}
}

func TestWhatIsPlantedAtCurrentIsSetAside(t *testing.T) {
	t.Parallel()
	for kind, plant := range map[string]func(path, victim string) error{
		"pipe":          func(path, _ string) error { return unix.Mkfifo(path, 0o644) },
		"folder":        func(path, _ string) error { return os.MkdirAll(path+"/inside", 0o755) },
		"link":          func(path, victim string) error { return os.Symlink(victim, path) },
		"dangling link": func(path, victim string) error { return os.Symlink(victim+".new", path) },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			g := newFixture(t)
			victim := g.plant("a/victim", "precious")
			check.Must(t, plant(filepath.Join(g.dir, "a", "current"), victim))
			s, w := g.service("a")
			say(t, w, "hello\n")
			s.Close()
			g.expectBoth("a", "hello\n")
			same(t, "the link's target", string(value(os.ReadFile(victim))), "precious")
			if entries := value(os.ReadDir(filepath.Dir(victim))); len(entries) != 3 || !strings.Contains(g.noticed(), entries[1].Name()) {
				t.Errorf("the folder holds %v, and the notices are %q", entries, g.noticed())
			}
		})
	}
}

func TestAFolderThatCannotBeMadeIsReportedAndTriedAgain(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	inTheWay := g.plant("a", "")
	_, w := g.service("a")
	say(t, w, "one\ntwo\n")
	eventually(t, "a notice", func() bool { return g.lost("/a/current") == 2 })
	check.Must(t, os.Remove(inTheWay))
	g.expectFile("a", "supervisor: WARNING lost 2 log lines here\n")
}

// fillDiskAt makes every write past size fail, as on a full disk. It affects the whole process.
func fillDiskAt(t *testing.T, size uint64) (makeRoom func()) {
	var old unix.Rlimit
	check.Must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &old))
	check.Must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: old.Max}))
	makeRoom = func() { check.Must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &old)) }
	t.Cleanup(makeRoom)
	return makeRoom
}

func TestAFullDiskLosesOnlyItsCopyAndWritingResumes(t *testing.T) {
	g := newFixture(t)
	makeRoom := fillDiskAt(t, 128*4000+50)
	s, w := g.service("a")
	text := numbered("a", 30_000)
	say(t, w, text)
	const kept = 4001 // The line that was cut short is finished later.
	eventually(t, "the notices", func() bool { return g.lost("/a/current") == 30_000-kept })
	makeRoom()
	want := text[:100*kept] + fmt.Sprintf("supervisor: WARNING lost %d log lines here\n", 30_000-kept)
	g.expectFile("a", want)
	say(t, w, "resumed\n")
	g.expectFile("a", want+"resumed\n")
	eventually(t, "the console", func() bool { return g.console() == text+"resumed\n" })
	if dropped := s.Stats().DroppedLines; dropped != 30_000-kept {
		t.Errorf("the stats say %d", dropped)
	}
}

func TestShutdownOnAFullDiskLeavesNoTornLine(t *testing.T) {
	g := newFixture(t)
	fillDiskAt(t, 128*4000+50)
	_, w := g.service("a")
	say(t, w, numbered("a", 5000))
	g.Close()
	if size := value(os.Stat(filepath.Join(g.dir, "a", "current"))).Size(); size != 128*4000 || g.lost("/a/current") != 1000 {
		t.Errorf("the file has %d bytes, and the notices are %q", size, g.noticed())
	}
}

// hang blocks the writer of each named service in its first job, as a hung disk would: the writer finds a
// folder at its path, and the notice about that never returns.
func (g *fixture) hang(names ...string) (release func()) {
	released, notice := make(chan struct{}), g.disk.notice
	g.disk.notice = func(message string) {
		if strings.HasPrefix(message, "cannot write") {
			<-released
		}
		notice(message)
	}
	for _, name := range names {
		check.Must(g.t, os.MkdirAll(filepath.Join(g.dir, name, "current"), 0o755))
	}
	release = sync.OnceFunc(func() { close(released) })
	g.t.Cleanup(release)
	return release
}

func TestAHungFileLosesOnlyItsCopy(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	release := g.hang("a")
	s, w := g.service("a")
	_, other := g.service("b")
	text := numbered("a", 30_000)
	say(t, w, text)
	eventually(t, "the console", func() bool { return g.consoleSize() == len(text) })
	say(t, other, numbered("b", 30_000))
	g.expectFile("b", numbered("b", 30_000))

	release()
	eventually(t, "the note", func() bool { return strings.HasSuffix(g.file("a"), " here\n") })
	s.Close()
	kept, note, _ := strings.Cut(g.file("a"), "supervisor: ")
	missing := expectWholeAndInOrder(t, kept, text)
	if sum(`lost (\d+)`, note) != missing || g.lost("/a/current") != missing || len(kept) > 2*fileLimit {
		t.Errorf("%d lines are missing; the file says %q and the notices %q", missing, note, g.noticed())
	}
}

func TestAHungDiskStopsNeitherTheConsoleNorShutdown(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	var names []string
	for i := range 4 * diskWriters {
		names = append(names, fmt.Sprint("s", i))
	}
	release := g.hang(names...)
	var writers sync.WaitGroup
	for _, name := range names {
		_, w := g.service(name)
		writers.Go(func() { say(t, w, numbered(name, 8000)) })
	}
	writers.Wait()
	eventually(t, "the console", func() bool { return g.consoleSize() == len(names)*8000*100 })
	g.disk.mu.Lock()
	if g.disk.queued > diskLimit+1<<20 {
		t.Errorf("%d bytes are queued", g.disk.queued)
	}
	g.disk.mu.Unlock()
	g.Close()
	if lost := g.lost("/current"); lost != len(names)*8000 {
		t.Errorf("the notices count %d lines: %s", lost, g.noticed())
	}

	check.Must(t, os.RemoveAll(g.dir))
	release()
	eventually(t, "the writers to end", func() bool {
		g.disk.mu.Lock()
		defer g.disk.mu.Unlock()
		return len(g.disk.spare) == diskWriters
	})
	if _, err := os.Stat(g.dir); err == nil {
		t.Error("a writer made its folder again after Close")
	}
}

func TestAPausedContainerIsNotAStuckWriter(t *testing.T) {
	t.Parallel()
	s := stall{lastProgress: time.Now().Add(-time.Hour)}
	if s.stuck() {
		t.Error("stuck at the first look")
	}
	eventually(t, "the second look", s.stuck)
}

func TestShutdownAnswersForAFileThatItsStreamHasLeft(t *testing.T) {
	t.Parallel()
	g := newFixture(t)
	g.hang("a")
	s, w := g.service("a")
	say(t, w, "queued\n")
	s.Tail(1)
	s.Configure(Options{})
	g.Close()
	if g.lost("/a/current") != 1 {
		t.Errorf("notices: %q", g.noticed())
	}
}
