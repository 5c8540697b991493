//go:build e2e

// Package logs_test follows lines from a service in the built image to the container's stdout,
// the volume and `hermes logs`.
package logs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
)

// echoService is a service that prints whatever the test sends it with say.
const echoService = `
logs: {keep: 100}
services:
  parrot:
    command: rm -f /opt/data/in; mkfifo /opt/data/in; exec cat 0<>/opt/data/in
`

const echoLog = "logs/services/parrot/current"

// say sends text to the echo service, and returns once at most one pipe buffer of it is unread.
func say(t *testing.T, c *harness.Container, text string) {
	t.Helper()
	harness.Eventually(t, "the parrot's pipe", func() bool { return c.Data.Exists("in") })
	in, err := os.OpenFile(c.Data.Path("in"), os.O_WRONLY, 0)
	harness.Must(t, err)
	defer in.Close()
	harness.Must(t, in.SetWriteDeadline(time.Now().Add(harness.Timeout)))
	// Each write is atomic and ends with a newline. If this test stalled in the middle of a line, the
	// supervisor would correctly end that line.
	for text != "" {
		piece := text[:min(len(text), 4096)]
		if end := strings.LastIndexByte(piece, '\n'); end >= 0 {
			piece = piece[:end+1]
		}
		_, err = in.WriteString(piece)
		harness.Must(t, err)
		text = text[len(piece):]
	}
}

// numbered returns count lines of 100 bytes.
func numbered(name string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "%s %07d %s\n", name, i+1, padding(name))
	}
	return text.String()
}

func padding(name string) string { return strings.Repeat("x", 90-len(name)) }

// unstamp checks that each line has a timestamp, and takes it off.
func unstamp(t *testing.T, log string) string {
	t.Helper()
	var text strings.Builder
	for line := range strings.Lines(log) {
		stamp, rest, _ := strings.Cut(line, " ")
		if _, err := time.Parse(time.RFC3339, stamp); err != nil || len(stamp) != len("2026-12-25T07:38:57.123456Z") {
			t.Fatalf("no timestamp in %.120q", line)
		}
		text.WriteString(rest)
	}
	return text.String()
}

// stored returns a service's lines from its archives and its current file, as the host sees them.
func stored(t *testing.T, c *harness.Container, service string) string {
	t.Helper()
	dir := c.Data.Path("logs/services/" + service)
	archives, err := filepath.Glob(dir + "/current-*[0-9]")
	harness.Must(t, err)
	var log strings.Builder
	for _, path := range append(archives, dir+"/current") {
		data, err := os.ReadFile(path)
		harness.Must(t, err)
		if len(data) > 1<<20 {
			t.Errorf("%s has %d bytes", path, len(data))
		}
		log.Write(data)
	}
	return unstamp(t, log.String())
}

func waitForEnding(t *testing.T, c *harness.Container, file, text string) {
	t.Helper()
	end := text[max(0, len(text)-100):]
	harness.Eventually(t, fmt.Sprintf("%.20q at the end of %s", end, file), func() bool { return strings.HasSuffix(c.Data.Read(t, file), end) })
}

func same(t *testing.T, what, got, want string) {
	t.Helper()
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	if got != want {
		at = max(at-100, 0)
		t.Fatalf("%s has %d bytes, want %d; from byte %d:\n got %.250q\nwant %.250q", what, len(got), len(want), at, got[at:], want[at:])
	}
}

// only returns the lines that start with prefix.
func only(prefix, text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, prefix) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// sum adds up the numbers that the pattern's group matches.
func sum(pattern, text string) (total int) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		n, _ := strconv.Atoi(match[1])
		total += n
	}
	return total
}
