package history

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

var levelExamples = map[string]Level{
	`{"level":"warn","message":"x"}`:                        Warning,
	`{"msg":"level=error","a":{"level":1},"Level":"DEBUG"}`: Debug,
	`{"levelname": "CRITICAL", "message": "cut sho`:         Critical,
	`{"level":50,"time":1798200000000}`:                     Error,
	`{"message":"ERROR"}`:                                   NoLevel,
	`time=2026-12-25T12:00:00Z level=ERROR msg=x`:           Error,
	`msg="say \" level=error" level="info"`:                 Info,
	`loglevel=error`:                                        NoLevel,
	`WARNING:root:careful`:                                  Warning,
	`INFO:     Uvicorn running`:                             Info,
	`2026-12-25 12:00:00,123 WARNING gateway.run: x`:        Warning,
	`2026-12-25 12:00:00,123 - app.db - ERROR - x`:          Error,
	`2026-12-25 12:00:00.123 | DEBUG    | a:b:1 - x`:        Debug,
	`2026/12/25 12:00:00 [emerg] 1#1: bind() failed`:        Critical,
	`[2026-12-25 12:00:00 +0000] [7] [INFO] Booting`:        Info,
	"12:00PM \x1b[33mWRN\x1b[0m slow":                       Warning,
	"\ufeffERROR with a byte order mark\r":                  Error,
	`INFO changed to level=error`:                           Info,
	`INFO no ERROR here`:                                    Info,
	`error: no such file`:                                   Error,
	`supervisor: WARNING lost 3 log lines here`:             Warning,
	`panic: nil map`:                                        Critical,
	`found no ERROR in it`:                                  NoLevel,
	`error handling is on`:                                  NoLevel,
	`plain`:                                                 NoLevel,
}

func TestLevels(t *testing.T) {
	t.Parallel()
	for text, want := range levelExamples {
		p := parser{stamped: true}
		if line, _ := p.parse("2026-12-25T12:00:00.000000Z " + text); line.Level != want || line.Text != text {
			t.Errorf("%q is %q with the text %q, want %q", text, line.Level, line.Text, want)
		}
	}
}

func TestATracebackStaysWithItsLine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	python := []string{
		"Traceback (most recent call last):",
		`  File "a.py", line 1, in <module>`,
		`    log(level="debug")`,
		"KeyError: 'x'",
		"",
		"During handling of the above exception, another exception occurred:",
		"",
		"Traceback (most recent call last):",
		`  File "a.py", line 3, in <module>`,
		"app.Refused: no",
	}
	panicked := []string{"panic: boom", "", "goroutine 1 [running]:", "main.main()", "\t/src/main.go:4 +0x25"}
	add(t, archive(dir, 0), stamped(0, "DEBUG retrying")+stamped(0, python...)+stamped(1, "ERROR failed")+stamped(1, python[:2]...))
	add(t, dir+"/current", stamped(1, python[2:]...)+stamped(1, "a plain line", "INFO idle")+
		stamped(60, python...)+stamped(61, "INFO up")+stamped(61, panicked...)+stamped(62, "starting"))
	want := append(append(append([]string{"ERROR failed"}, python...), python...), panicked...)
	expect(t, read(t, Query{Sources: one(dir), Last: All, Filter: Filter{Level: Warning}}), want...)
}

func TestTimesInAnAgentsOwnLines(t *testing.T) {
	t.Parallel()
	want := noon.Add(123 * time.Millisecond)
	for _, text := range []string{
		want.Local().Format("2006-01-02 15:04:05,000") + " INFO x",
		"[2026-12-25T14:00:00.123+02:00] x",
		"2026-12-25T07:00:00.123-0500 x",
		`{"level":"info","time":"2026-12-25T12:00:00.123Z"}`,
		`{"ts":1798200000.123}`,
		`{"time":1798200000123}`,
		`level=info ts=2026-12-25T12:00:00.123Z`,
	} {
		var p parser
		line, _ := p.parse(text)
		next, _ := p.parse("a second line")
		if !line.Time.Equal(want) || !next.Time.Equal(want) {
			t.Errorf("%q is at %v and the next line at %v", text, line.Time, next.Time)
		}
	}
}

// FuzzLines checks that any bytes come back as they are, line by line, and can be shown as JSON.
func FuzzLines(f *testing.F) {
	for text := range levelExamples {
		f.Add(stamped(0, text)+text, true)
		f.Add(text+"\n\n", false)
	}
	f.Add("@400000006b2e5bc500000000 x\n2026-12-25 07:38:57.123456789  y\n", true)
	path := f.TempDir() + "/current"
	f.Fuzz(func(t *testing.T, content string, isStamped bool) {
		if content += "\n"; len(content) >= longestLine {
			t.Skip()
		}
		check.Must(t, os.WriteFile(path, []byte(content), 0o644))
		var got strings.Builder
		check.Must(t, Read(t.Context(), Query{Sources: []Source{{Path: path, stamped: isStamped}}, Last: All}, func(lines []Line) error {
			for _, line := range lines {
				got.WriteString(line.Raw + "\n")
				if _, err := json.Marshal(line); err != nil || !strings.HasSuffix(line.Raw, line.Text) {
					t.Errorf("%q became %q: %v", line.Raw, line.Text, err)
				}
			}
			return nil
		}))
		if got.String() != content {
			t.Errorf("got %q", got.String())
		}
	})
}
