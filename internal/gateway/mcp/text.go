package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"hermes-supervisor/internal/text/truncate"
)

// report is a tool's result: the sandbox's text, and our own remarks on lines in brackets.
type report struct{ strings.Builder }

func (r *report) block(text string) {
	r.WriteString(text)
	if text != "" && !strings.HasSuffix(text, "\n") {
		r.WriteByte('\n')
	}
}

func (r *report) note(remark string) { r.block("[" + remark + "]") }

func (r *report) notices(lines []string) {
	for _, line := range lines {
		r.note("notice: " + strings.TrimSpace(line))
	}
}

func (r *report) numbered(n int, line string) { r.block(fmt.Sprintf("%d\t%s\n", n, line)) }

func (r *report) String() string { return strings.TrimSuffix(r.Builder.String(), "\n") }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// asRendered returns a command's output as a terminal would show it: without colour and cursor codes, and
// with only the last state of a progress line.
func asRendered(output string) string {
	var seen strings.Builder
	for line := range strings.Lines(output) {
		line = line[strings.LastIndexByte(strings.TrimRight(line, "\r\n"), '\r')+1:]
		for {
			before, code, found := strings.Cut(line, "\x1b[")
			end := strings.IndexFunc(code, func(r rune) bool { return r < ' ' || r > '?' })
			if !found || end < 0 || code[end] < '@' || code[end] > '~' {
				break
			}
			seen.WriteString(before)
			line = code[end+1:]
		}
		seen.WriteString(line)
	}
	return seen.String()
}

// errEnough stops a stream once the result is full.
var errEnough = errors.New("read enough")

// lineWriter calls each for every line written to it, without the line ending and truncated to width.
type lineWriter struct {
	width int
	// each returns false when it wants no more.
	each func(line string) bool

	line   []byte
	cut    int
	enough bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && !w.enough; {
		part, after, ended := bytes.Cut(rest, []byte("\n"))
		keep := min(len(part), w.width-len(w.line))
		w.line, w.cut, rest = append(w.line, part[:keep]...), w.cut+len(part)-keep, after
		if ended {
			w.emit()
		}
	}
	if w.enough {
		return 0, errEnough
	}
	return len(p), nil
}

// flush passes on a last line that has no newline.
func (w *lineWriter) flush() {
	if len(w.line) > 0 && !w.enough {
		w.emit()
	}
}

func (w *lineWriter) emit() {
	line := strings.TrimSuffix(string(w.line), "\r")
	if w.cut > 0 {
		whole := truncate.Whole(w.line)
		line = fmt.Sprintf("%s[... line cut, %d more bytes]", whole, w.cut+len(w.line)-len(whole))
	}
	w.enough = !w.each(line)
	w.line, w.cut = w.line[:0], 0
}
