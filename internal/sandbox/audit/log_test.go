package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"hermes-supervisor/internal/testutil/check"
)

const secret = "s3cr3t-value"

func hideSecret([]string) func(string) string {
	return func(text string) string { return strings.ReplaceAll(text, secret, "***") }
}

func optionsFor(home string, policy Policy) Options {
	policy.Masker = hideSecret
	return Options{Dir: filepath.Join(home, "logs", "audit", "coder"), Home: home, Policy: func() Policy { return policy }}
}

func openLog(t testing.TB, opts Options) *Log {
	l := Open(opts)
	t.Cleanup(l.Close)
	return l
}

func read(t testing.TB, dir string, q Query) (records []Record, gaps Gaps) {
	t.Helper()
	q.CaughtUp = func(found Gaps) { gaps = found }
	check.Must(t, Read(t.Context(), dir, q, func(batch []Record) error {
		records = append(records, batch...)
		return nil
	}))
	return records, gaps
}

// commands returns the command of each record, with "?" after one that is pending.
func commands(records []Record) string {
	var words []string
	for _, r := range records {
		if r.Pending {
			r.Command += "?"
		}
		words = append(words, r.Command)
	}
	return strings.Join(words, " ")
}

func allCommands(t testing.TB, dir string) string {
	t.Helper()
	records, _ := read(t, dir, Query{Last: All, Kinds: []Kind{Command}})
	return commands(records)
}

func stored(t testing.TB, dir string) (data []byte) {
	t.Helper()
	files, err := listFiles(dir)
	check.Must(t, err)
	for _, file := range files {
		more, err := os.ReadFile(filepath.Join(dir, file.Name()))
		check.Must(t, err)
		data = append(data, more...)
	}
	return data
}

func TestWhatBeganIsInThePrivateFileAtOnce(t *testing.T) {
	opts := optionsFor(t.TempDir(), Policy{})
	l := openLog(t, opts)
	r := l.Begin(Record{Kind: Command, Task: "t", Via: ViaMCP, Command: "a && b > c"})
	check.Eventually(t, "the line", func() bool { return len(stored(t, opts.Dir)) > 0 })
	check.Contains(t, string(stored(t, opts.Dir)), `"kind":"command","task":"t","via":"mcp"`, `"pending":true,"command":"a && b > c"}`)
	r.ExitCode = new(0)
	l.Write(r)
	l.Write(Record{Kind: Connect, Task: "t", Host: "example.com", Allowed: new(false)})
	l.Close()
	records, _ := read(t, opts.Dir, Query{Last: All})
	check.Equal(t, len(records), 2)
	check.Equal(t, *records[0].ExitCode, 0)
	check.Equal(t, records[1].Via, ViaMCP)
	info, err := os.Stat(opts.Dir)
	check.Must(t, err)
	check.Equal(t, info.Mode().Perm(), 0o700)
}

// writerVariable makes the test binary one of several writers.
const writerVariable = "AUDIT_TEST_WRITER"

func TestProcessesThatShareTheFolderLoseAndTearNothing(t *testing.T) {
	const processes, goroutines, each = 4, 4, 100
	policy := Policy{MaxBytes: 16 << 20} // The records fill several files.
	if home := os.Getenv(writerVariable); home != "" {
		l := openLog(t, optionsFor(home, policy))
		var all sync.WaitGroup
		for g := range goroutines {
			all.Go(func() {
				for i := range each {
					l.Write(l.Begin(Record{Kind: Command, Command: fmt.Sprint(os.Getpid(), g, i, " ", strings.Repeat("x", i*50))}))
				}
			})
		}
		all.Wait()
		return
	}
	opts := optionsFor(t.TempDir(), policy)
	var all sync.WaitGroup
	for range processes {
		all.Go(func() {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			cmd.Env = append(os.Environ(), writerVariable+"="+opts.Home)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	all.Wait()
	records, gaps := read(t, opts.Dir, Query{Last: All})
	finished := map[string]bool{}
	for _, r := range records {
		if !r.Pending {
			finished[r.Command] = true
		}
	}
	check.Equal(t, [2]int{len(records), len(finished)}, [2]int{processes * goroutines * each, processes * goroutines * each})
	check.Equal(t, gaps, Gaps{})
	files, _ := listFiles(opts.Dir)
	check.Equal(t, len(files) > 4, true)
}

func TestTheFolderStaysWithinItsSizeAndKeepsTheNewest(t *testing.T) {
	const limit, count = 64 << 10, 1000
	opts := optionsFor(t.TempDir(), Policy{MaxBytes: limit})
	l := openLog(t, opts)
	for i := range count {
		l.Write(Record{Kind: Command, Task: strconv.Itoa(i), Command: strings.Repeat("x", 200)})
	}
	l.Close()
	if size := len(stored(t, opts.Dir)); size > limit || size < limit*3/4 {
		t.Errorf("%d bytes are kept of %d allowed", size, limit)
	}
	records, _ := read(t, opts.Dir, Query{Last: All})
	for i, r := range records {
		check.Equal(t, r.Task, strconv.Itoa(count-len(records)+i))
	}
}

func TestOnlyOurFilesOfMoreThanTheDaysGo(t *testing.T) {
	opts := optionsFor(t.TempDir(), Policy{MaxAge: 48 * time.Hour})
	check.Must(t, os.MkdirAll(opts.Dir, 0o700))
	for name, hours := range map[string]int{"2020-01-01.000001.jsonl": 49, "2020-01-02.000001.jsonl": 47, "notes.txt": 99} {
		path := filepath.Join(opts.Dir, name)
		check.Must(t, os.WriteFile(path, fmt.Appendf(nil, `{"time":"2020-01-01T00:00:00Z","kind":"command","command":"%d"}`+"\n", hours), 0o600))
		check.Must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(hours)*time.Hour)))
	}
	l := openLog(t, opts)
	l.Write(Record{Kind: Command, Command: "new"})
	l.Close()
	check.Equal(t, allCommands(t, opts.Dir), "47 new")
	_, err := os.Stat(filepath.Join(opts.Dir, "notes.txt"))
	check.Must(t, err)
}

func TestSettingAFilesTimeBackNeitherErasesNorHidesItsRecords(t *testing.T) {
	opts := optionsFor(t.TempDir(), Policy{MaxAge: 48 * time.Hour, Isolated: true})
	for _, command := range []string{"first", "second"} {
		l := openLog(t, opts)
		l.Write(Record{Kind: Command, Command: command})
		l.Close()
		files, err := listFiles(opts.Dir)
		check.Must(t, err)
		for _, file := range files {
			check.Must(t, os.Chtimes(filepath.Join(opts.Dir, file.Name()), time.Time{}, time.Unix(1, 0)))
		}
	}
	records, _ := read(t, opts.Dir, Query{Last: All, Since: time.Now().Add(-time.Hour)})
	check.Equal(t, commands(records), "first second")
}

func TestNoFolderIsMadeWhenOffOrForAProfileThatIsGone(t *testing.T) {
	off, gone := optionsFor(t.TempDir(), Policy{Off: true}), optionsFor(t.TempDir(), Policy{})
	gone.Home = filepath.Join(gone.Home, "renamed")
	for _, opts := range []Options{off, gone} {
		l := openLog(t, opts)
		l.Write(Record{Kind: Command, Command: "x"})
		l.Close()
		_, err := os.Stat(opts.Dir)
		check.Equal(t, os.IsNotExist(err), true)
	}
}

func TestWhatCannotBeWrittenIsCountedAndWarnedOfOnce(t *testing.T) {
	opts := optionsFor(t.TempDir(), Policy{})
	var warnings atomic.Int32
	opts.Warn = func(error) { warnings.Add(1) }
	inTheWay := filepath.Join(opts.Home, "logs")
	check.Must(t, os.WriteFile(inTheWay, nil, 0o600))
	l := openLog(t, opts)
	for range 3 {
		l.Write(Record{Kind: Command, Command: "lost"})
	}
	check.Eventually(t, "the count", func() bool { all, unsaved := l.Lost(); return all == 3 && unsaved == 3 })
	check.Must(t, os.Remove(inTheWay))
	l.Write(Record{Kind: Command, Command: "kept"})
	l.Close()
	records, gaps := read(t, opts.Dir, Query{Last: All, Kinds: []Kind{Command}})
	check.Equal(t, commands(records), "kept")
	check.Equal(t, gaps, Gaps{Lost: 3})
	check.Equal(t, warnings.Load(), 1)
}

func TestAStuckDiskHoldsUpNoCallerAndTheQueueIsBounded(t *testing.T) {
	opts, unstuck := optionsFor(t.TempDir(), Policy{}), make(chan struct{})
	policy := opts.Policy
	opts.Policy = func() Policy { <-unstuck; return policy() }
	l := openLog(t, opts)
	const count = maxQueued + 100
	for range count {
		l.Write(Record{Kind: Command, Command: "x"})
	}
	close(unstuck)
	check.Eventually(t, "every record to be written or counted", func() bool {
		records, gaps := read(t, opts.Dir, Query{Last: All, Kinds: []Kind{Command}})
		return len(records)+int(gaps.Lost) == count && gaps.Lost >= 99
	})
}

func TestHalfALineAndADeletedFileCostNoLaterRecord(t *testing.T) {
	opts := optionsFor(t.TempDir(), Policy{})
	l := openLog(t, opts)
	write := func(command string) {
		l.Write(Record{Kind: Command, Command: command})
		check.Eventually(t, command, func() bool { return strings.HasSuffix(allCommands(t, opts.Dir), command) })
	}
	write("deleted")
	check.Must(t, os.RemoveAll(opts.Dir))
	write("one")
	files, _ := listFiles(opts.Dir)
	path := filepath.Join(opts.Dir, files[0].Name())
	check.Must(t, os.WriteFile(path, append(stored(t, opts.Dir), `{"time":"20`...), 0o600))
	write("two")
	records, gaps := read(t, opts.Dir, Query{Last: All})
	check.Equal(t, commands(records), "one two")
	check.Equal(t, gaps, Gaps{Damaged: 1})
}

func TestACommandIsMaskedBeforeItIsCut(t *testing.T) {
	pad := func(n int) string { return strings.Repeat("x", MaxCommand-n) }
	for _, c := range []struct {
		in   Record
		want string
		cut  bool
	}{
		{Record{Command: pad(0)}, pad(0), false},
		{Record{Command: pad(0) + "y"}, pad(0), true},
		{Record{Command: pad(1) + "é"}, pad(1), true},
		{Record{Command: pad(5) + secret + "tail"}, pad(5) + "***ta", true},
		{Record{Argv: []string{"echo", "a b", secret, "\xff"}}, `echo 'a b' '***' '\xff'`, false},
	} {
		got := c.in.clean(hideSecret(nil))
		check.Equal(t, got.Command, c.want)
		check.Equal(t, got.Truncated, c.cut)
	}
}

func TestAnyTextIsOneLineWithoutTheSecret(t *testing.T) {
	text := rapid.Map(rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{secret, "\n", "\xff", `,"id":"x"`}))),
		func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		r := Record{Kind: Command, Command: text.Draw(t, "command")}
		for _, field := range r.texts() {
			*field = text.Draw(t, "field")
		}
		line := encode(r.clean(hideSecret(nil)))
		if id, _ := idOf(line); id != "" || !json.Valid(line) || bytes.Count(line, []byte("\n")) != 1 || bytes.Contains(line, []byte(secret)) {
			t.Fatalf("got %s", line)
		}
	})
}

func TestAClientCanClaimOnlyAFrontThatItMayBe(t *testing.T) {
	for claimed, want := range map[Via][2]Via{
		ViaMCP: {ViaMCP, ViaMCP}, ViaDocker: {ViaDocker, ViaDocker}, ViaDashboard: {ViaDashboard, ViaCLI}, "": {ViaCLI, ViaCLI}, "other": {ViaCLI, ViaCLI},
	} {
		ctx := WithVia(t.Context(), ViaAPI)
		check.Equal(t, [2]Via{ViaOf(Claim(ctx, claimed)), ViaOf(Claim(AsAgent(ctx), claimed))}, want)
	}
}

func BenchmarkACommandsTwoLines(b *testing.B) {
	l := openLog(b, optionsFor(b.TempDir(), Policy{MaxBytes: 16 << 20}))
	for b.Loop() {
		l.Write(l.Begin(Record{Kind: Command, Task: "default", Via: ViaAPI, Command: "true"}))
	}
}
