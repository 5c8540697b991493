package logs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

// fixture is a hub whose console is a real pipe.
type fixture struct {
	*Hub
	t      *testing.T
	dir    string
	stdout *os.File // The console's read end.

	mu      sync.Mutex
	notices []string
	printed bytes.Buffer
}

func value[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newUnreadFixture returns a fixture whose console nobody reads yet.
func newUnreadFixture(t *testing.T) *fixture {
	t.Helper()
	r, w, err := os.Pipe()
	check.Must(t, err)
	defer w.Close()
	w.Fd() // Makes it blocking, as a container's stdout is.
	g := newFixtureOn(t, w)
	g.stdout = r
	t.Cleanup(func() { _ = r.Close() })
	return g
}

func newFixtureOn(t *testing.T, console *os.File) *fixture {
	t.Helper()
	g := &fixture{t: t, dir: t.TempDir()}
	g.Hub = value(NewHub(console, func(message string) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.notices = append(g.notices, message)
	}))
	t.Cleanup(g.Close)
	return g
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	g := newUnreadFixture(t)
	g.listen()
	return g
}

// listen starts reading the console. The channel is closed at its end of file.
func (g *fixture) listen() <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(g, g.stdout)
	}()
	return done
}

func (g *fixture) Write(data []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.printed.Write(data)
}

func (g *fixture) console() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.printed.String()
}

func (g *fixture) consoleSize() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.printed.Len()
}

func (g *fixture) noticed() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return strings.Join(g.notices, "\n")
}

// lost adds up the counts in the notices about one destination.
func (g *fixture) lost(where string) int {
	return sum(`lost (\d+) log lines? for \S*`+regexp.QuoteMeta(where), g.noticed())
}

func sum(pattern, text string) (total int) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		total += value(strconv.Atoi(match[1]))
	}
	return total
}

func (g *fixture) options(name string) Options {
	return Options{Dir: filepath.Join(g.dir, name), Keep: 1000, Console: true}
}

// service returns a stream that writes to a file and the console, and a pipe to it.
func (g *fixture) service(name string) (*Stream, *os.File) {
	s := g.Stream(name, g.options(name))
	w := value(s.Pipe())
	g.t.Cleanup(func() { _ = w.Close() })
	return s, w
}

// file returns the text of a service's archives and current file, without the timestamps.
func (g *fixture) file(name string) string { return unstamped(g.t, filepath.Join(g.dir, name)) }

func unstamped(t *testing.T, dir string) string {
	t.Helper()
	var text strings.Builder
	for _, path := range append(value(filepath.Glob(dir+"/current-*[0-9]")), dir+"/current") {
		data, _ := os.ReadFile(path)
		for line := range bytes.Lines(data) {
			if line[len(line)-1] != '\n' {
				break // It is being written.
			}
			stamp, rest, _ := bytes.Cut(line, []byte(" "))
			if len(stamp) != len(TimeLayout) || stamp[len(stamp)-1] != 'Z' {
				t.Fatalf("%s: no timestamp in %.80q", path, line)
			}
			text.Write(rest)
		}
	}
	return text.String()
}

func (g *fixture) expectBoth(name, want string) {
	g.t.Helper()
	eventually(g.t, "the console copy", func() bool { return g.consoleSize() >= len(want) })
	same(g.t, "console", g.console(), want)
	g.expectFile(name, want)
}

func (g *fixture) expectFile(name, want string) {
	g.t.Helper()
	eventually(g.t, "the file copy", func() bool { return len(g.file(name)) >= len(want) })
	same(g.t, "file", g.file(name), want)
}

func same(t *testing.T, what, got, want string) {
	t.Helper()
	if got == want {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	at = max(at-20, 0)
	t.Fatalf("%s has %d bytes, want %d; from byte %d:\n got %.120q\nwant %.120q", what, len(got), len(want), at, got[at:], want[at:])
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// numbered returns count lines of 100 bytes.
func numbered(name string, count int) string {
	var text strings.Builder
	padding := strings.Repeat("x", 90-len(name))
	for i := range count {
		fmt.Fprintf(&text, "%s %07d %s\n", name, i, padding)
	}
	return text.String()
}

func say(t *testing.T, w *os.File, text string) {
	t.Helper()
	if _, err := w.WriteString(text); err != nil {
		t.Error(err)
	}
}
