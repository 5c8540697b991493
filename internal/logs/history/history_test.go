package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/testutil/check"
)

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func add(t *testing.T, path, text string) {
	t.Helper()
	check.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	check.Must(t, err)
	_, err = f.WriteString(text)
	check.Must(t, errors.Join(err, f.Close()))
}

func stamped(second int, texts ...string) (lines string) {
	for _, text := range texts {
		lines += noon.Add(time.Duration(second)*time.Second).Format(logs.TimeLayout) + " " + text + "\n"
	}
	return lines
}

func archive(dir string, n int) string {
	return fmt.Sprintf("%s/current-2026-12-25T12-00-00.%03d", dir, n)
}

func read(t *testing.T, q Query) (texts []string) {
	t.Helper()
	check.Must(t, Read(t.Context(), q, func(lines []Line) error {
		for _, line := range lines {
			texts = append(texts, line.Text)
		}
		return nil
	}))
	return texts
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d lines, want %d (-want +got):\n%.2000s", len(got), len(want), cmp.Diff(want[:min(len(want), 500)], got[:min(len(got), 500)]))
	}
}

func sequence(from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, fmt.Sprintf("line %07d %s", i, strings.Repeat("x", 80)))
	}
	return texts
}

// follower runs a following Read until the test ends.
type follower struct {
	t *testing.T
	// hold, while locked, keeps the reader inside emit.
	hold     sync.Mutex
	mu       sync.Mutex
	texts    []string
	warnings []error
}

func follow(t *testing.T, q Query) *follower {
	f := &follower{t: t}
	q.Follow, q.Warn = true, func(err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.warnings = append(f.warnings, err)
	}
	done := make(chan error)
	go func() { done <- Read(t.Context(), q, f.emit) }()
	t.Cleanup(func() {
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("following ended with %v", err)
		}
	})
	return f
}

func (f *follower) emit(lines []Line) error {
	f.mu.Lock()
	for _, line := range lines {
		f.texts = append(f.texts, line.Text)
	}
	f.mu.Unlock()
	f.hold.Lock()
	defer f.hold.Unlock()
	return nil
}

// expect takes the next lines.
func (f *follower) expect(want ...string) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		f.mu.Lock()
		got := f.texts
		done := len(got) >= len(want) || time.Now().After(deadline)
		if done {
			f.texts = nil
		}
		f.mu.Unlock()
		if done {
			expect(f.t, got, want...)
			return
		}
	}
}

func (f *follower) warned() []error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.warnings
}

func one(dir string) []Source { return []Source{Folder("a", dir)} }

func TestReadsAcrossArchives(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for n := range 5 {
		path := archive(dir, n)
		if n == 4 {
			path = dir + "/current"
		}
		add(t, path, stamped(n, sequence(n*200, n*200+200)...))
	}
	for _, last := range []int{0, 1, 199, 200, 201, 269, 270, 271, 999, 1000, 5000} {
		expect(t, read(t, Query{Sources: one(dir), Last: last}), sequence(max(0, 1000-last), 1000)...)
	}
	expect(t, read(t, Query{Sources: one(dir), Last: All}), sequence(0, 1000)...)
	for n := range 6 {
		since := Filter{Since: noon.Add(time.Duration(n) * time.Second)}
		expect(t, read(t, Query{Sources: one(dir), Last: All, Filter: since}), sequence(n*200, 1000)...)
		expect(t, read(t, Query{Sources: one(dir), Last: 500, Filter: since}), sequence(max(n*200, 500), 1000)...)
	}
	grep := Filter{Grep: regexp.MustCompile(`^line 000000[0-5]`)}
	expect(t, read(t, Query{Sources: one(dir), Last: 3, Filter: grep}), sequence(3, 6)...)
}

func TestTheLastLinesDoNotCostTheArchives(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	add(t, archive(dir, 0), "")
	check.Must(t, os.Truncate(archive(dir, 0), 1<<40)) // Reading this hole would take hours.
	add(t, dir+"/current", stamped(0, sequence(0, 1000)...)+stamped(5, "new"))
	expect(t, read(t, Query{Sources: one(dir), Last: 1}), "new")
	expect(t, read(t, Query{Sources: one(dir), Last: All, Filter: Filter{Since: noon.Add(time.Second)}}), "new")
}

func TestReadsWhatS6LogLeft(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s6 := func(second int) string {
		return noon.Add(time.Duration(second)*time.Second).Local().Format("2006-01-02 15:04:05.000000000") + "  "
	}
	add(t, dir+"/@400000006b2e5bc500000000.s", s6(0)+"archived\n")
	add(t, dir+"/lock", "")
	add(t, dir+"/state", "not a log\n")
	add(t, dir+"/current", s6(1)+" indented\n"+fmt.Sprintf("@%016x%08x tai\n", 1<<62+37+noon.Unix()+2, 0)+stamped(3, "ours"))
	all := []string{"archived", " indented", "tai", "ours"}
	for second := range all {
		since := Filter{Since: noon.Add(time.Duration(second) * time.Second)}
		expect(t, read(t, Query{Sources: one(dir), Last: All, Filter: since}), all[second:]...)
	}
}

func TestMergesByTime(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	add(t, data+"/logs/gateways/a/current", stamped(1, "a1")+stamped(4, "a4", "a4 more"))
	add(t, data+"/logs/services/b/current", stamped(2, "b2")+stamped(4, "b4", "b4 more")+stamped(5, "b5"))
	add(t, data+"/logs/supervisor/current", stamped(3, "s3"))
	add(t, data+"/logs/services/stray file", "")
	expect(t, read(t, Query{Sources: Everything(data), Last: All}), "a1", "b2", "s3", "b4", "b4 more", "a4", "a4 more", "b5")
	if got := read(t, Query{Sources: Everything(data), Last: 6}); len(got) != 6 || got[0] != "s3" || got[5] != "b5" {
		t.Errorf("the last six: %q", got)
	}
}

func TestSessionKeepsItsLinesAndTheirTracebacks(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/agent.log"
	lines := []string{
		"2026-12-25 12:00:00,000 ERROR [s_12] tools: failed",
		"Traceback (most recent call last):",
		`  File "a.py", line 1`,
		"KeyError: 1",
		"2026-12-25 12:00:01,000 INFO [s_123] tools: another session",
		"2026-12-25 12:00:02,000 INFO done session=s_12",
	}
	add(t, path, strings.Join(lines, "\n"))
	got := read(t, Query{Sources: []Source{File("a", path)}, Last: All, Filter: Filter{Session: "s_12"}})
	expect(t, got, slices.Delete(lines, 4, 5)...)
}

func TestFollowsTheRealWriterThroughRotationWithNoGapOrRepeat(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/not/there/yet"
	f := follow(t, Query{Sources: one(dir), Last: All})
	hub, err := logs.NewHub(os.Stdout, func(message string) { t.Error(message) })
	check.Must(t, err)
	defer hub.Close()
	w, err := hub.Stream("a", logs.Options{Dir: dir, Keep: 100}).Pipe()
	check.Must(t, err)
	defer w.Close()
	want := sequence(0, 60_000)
	for lines := range slices.Chunk(want, 100) {
		_, err = w.WriteString(strings.Join(lines, "\n") + "\n")
		check.Must(t, err)
	}
	f.expect(want...)
	if warnings := f.warned(); len(warnings) > 0 {
		t.Error(warnings)
	}
}

func TestFollowing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/a"
	current := dir + "/current"
	add(t, current, stamped(0, "old", "last"))
	f := follow(t, Query{Sources: one(dir), Last: 1})
	f.expect("last")

	half := stamped(1, "whole", "in two halves")
	add(t, current, half[:len(half)-7])
	f.expect("whole")
	add(t, current, half[len(half)-7:])
	f.expect("in two halves")

	check.Must(t, os.Truncate(current, 0))
	add(t, current, stamped(2, "emptied"))
	f.expect("emptied")

	check.Must(t, os.Rename(dir, dir+".away"))
	check.Must(t, os.Rename(dir+".away", dir))
	add(t, current, stamped(3, "moved back"))
	f.expect("moved back")

	check.Must(t, os.RemoveAll(dir))
	add(t, current, stamped(4, "made again"))
	f.expect("made again")
	if warnings := f.warned(); len(warnings) > 0 {
		t.Error(warnings)
	}
}

func TestAFollowerThatFallsBehindThePruningIsTold(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	current := dir + "/current"
	f := follow(t, Query{Sources: one(dir), Last: All})
	f.hold.Lock()
	add(t, current, stamped(0, "first"))
	f.expect("first")
	for n, text := range []string{"open, so still read", "pruned", "kept"} {
		add(t, current, stamped(1, text))
		check.Must(t, os.Rename(current, archive(dir, n)))
	}
	add(t, current, stamped(2, "live"))
	check.Must(t, errors.Join(os.Remove(archive(dir, 0)), os.Remove(archive(dir, 1))))
	f.hold.Unlock()
	f.expect("open, so still read", "kept", "live")
	if gap := (*GapError)(nil); len(f.warned()) != 1 || !errors.As(f.warned()[0], &gap) {
		t.Errorf("warnings: %v", f.warned())
	}
}

func TestFollowsAnAgentsNumberedArchives(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/agent.log"
	rotate := func() {
		for n := 11; n > 0; n-- {
			_ = os.Rename(fmt.Sprint(path, ".", n), fmt.Sprint(path, ".", n+1))
		}
		check.Must(t, os.Rename(path, path+".1"))
	}
	for _, text := range sequence(0, 10) {
		add(t, path, text+"\n")
		rotate()
	}
	add(t, path+".2.gz", "packed")
	add(t, path, "live\n")
	f := follow(t, Query{Sources: []Source{File("a", path)}, Last: All})
	f.expect(append(sequence(0, 10), "live")...)
	f.hold.Lock()
	add(t, path, "held\n")
	f.expect("held")
	for _, text := range []string{"no newline", "one\n"} {
		add(t, path, text)
		rotate()
	}
	add(t, path, "two\n")
	f.hold.Unlock()
	f.expect("no newline", "one", "two")
	check.Must(t, os.Remove(path))
	add(t, path, "made again\n")
	f.expect("made again")
}

func TestFollowingAllFindsNewLogs(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	add(t, data+"/logs/supervisor/current", stamped(0, "boot"))
	f := follow(t, Query{Sources: Everything(data), Last: 10, Discover: func() []Source { return Everything(data) }})
	f.expect("boot")
	line := func(at time.Time, text string) string { return at.UTC().Format(logs.TimeLayout) + " " + text + "\n" }
	add(t, data+"/logs/gateways/renamed/current", line(time.Now().Add(-time.Hour), "under its old name")+line(time.Now(), "new"))
	f.expect("new")
}

func TestReadingEndsThoughTheLogKeepsGrowing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	add(t, dir+"/current", stamped(0, sequence(0, 3000)...))
	batches := 0
	check.Must(t, Read(t.Context(), Query{Sources: one(dir), Last: All}, func([]Line) error {
		if batches++; batches > 10 {
			return errors.New("it does not end")
		}
		add(t, dir+"/current", stamped(1, sequence(0, 3000)...))
		return nil
	}))
}

func TestAPipeInPlaceOfALogIsAnErrorAndHidesNoOther(t *testing.T) {
	t.Parallel()
	bad, good := t.TempDir(), t.TempDir()
	check.Must(t, syscall.Mkfifo(bad+"/current", 0o644))
	add(t, good+"/current", stamped(0, "fine"))
	if err := Read(t.Context(), Query{Sources: one(bad), Last: 1}, nil); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
	var warnings []error
	expect(t, read(t, Query{Sources: append(one(bad), one(good)...), Last: 1, Warn: func(err error) { warnings = append(warnings, err) }}), "fine")
	if len(warnings) != 1 {
		t.Errorf("warnings: %v", warnings)
	}
}

func TestAnEndlessLineIsCut(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/agent.log"
	long := strings.Repeat("x", longestLine)
	add(t, path, long+long+"y\nnext\n")
	expect(t, read(t, Query{Sources: []Source{File("a", path)}, Last: All}), long, long, "y", "next")
}
