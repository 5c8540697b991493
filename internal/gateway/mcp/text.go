package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"hermes-supervisor/internal/text/plaintext"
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

// hasRoom reports whether another line fits, with room left for the closing remarks.
func (r *report) hasRoom(line string) bool { return r.Len()+len(line) <= maxBody }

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

// errEnough stops a stream once the result is full.
var errEnough = errors.New("read enough")

// lineWriter calls each for every line written to it, without the line ending and truncated to width.
type lineWriter struct {
	width int
	// each returns false when it wants no more.
	each func(line string) bool

	line []byte
	cut  int
	// last is the last byte of the line so far, even if it was cut.
	last   byte
	enough bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && !w.enough; {
		part, after, ended := bytes.Cut(rest, []byte("\n"))
		if len(part) > 0 {
			w.last = part[len(part)-1]
		}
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
	line := plaintext.Valid(bytes.TrimSuffix(w.line, []byte("\r")))
	if w.cut > 1 || w.cut == 1 && w.last != '\r' {
		whole := truncate.Whole(w.line)
		line = plaintext.Valid(whole) + plaintext.CutNote(w.cut+len(w.line)-len(whole))
	}
	w.enough = !w.each(line)
	w.line, w.cut = w.line[:0], 0
}
