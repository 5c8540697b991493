package screen

import (
	"bytes"
	"io"
	"regexp"
	"sync"

	"github.com/charmbracelet/x/ansi"
)

// query matches what asks a terminal for a reply: its status, cursor, kind, version, modes, size or colours.
const query = `\x1b\[(?:\??[56]n|[>=]?0?c|>0?q|\?u|\?[0-9]+m|\??[0-9]+\$p|1[4689]t)|\x1b\][0-9;]+\?(?:\x07|\x1b\\)|\x1bP[+$]q[^\x1b]*\x1b\\`

var (
	queries = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(query) })
	// Programs wait only for the cursor's position and the terminal's kind, which every terminal reports.
	// So they ask for one of those last.
	awaitedQueries = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:` + query + `)*\x1b\[(?:6n|0?c)$`) })
	movements      = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*[@A-HJLMPSTXdf]|\x1b[78Mc]|\x08`) })
)

// finalQuery returns the end of output, if that is a query for whose reply a program would wait.
func finalQuery(output []byte) []byte {
	return awaitedQueries().Find(output[max(0, len(output)-256):])
}

// MovesCursor reports whether output makes sense only on a screen, and not as lines of text.
func MovesCursor(output string) bool { return movements().MatchString(output) }

// WithoutQueries returns a writer that leaves the queries out of the first replayed bytes. A terminal
// would reply to them again, and the program would take that for typing.
func WithoutQueries(w io.Writer, replayed int64) io.Writer {
	return &queryFilter{sink: w, left: replayed}
}

type queryFilter struct {
	sink io.Writer
	left int64
	// held may be the start of a query.
	held []byte
}

func (f *queryFilter) Write(p []byte) (int, error) {
	if f.left <= 0 {
		return f.sink.Write(p)
	}
	const longestQuery = 64
	old := min(f.left, int64(len(p)))
	f.left -= old
	shown := queries().ReplaceAll(append(f.held, p[:old]...), nil)
	f.held = nil
	last := max(0, len(shown)-longestQuery)
	if start := bytes.IndexByte(shown[last:], ansi.ESC); start >= 0 && f.left > 0 {
		shown, f.held = shown[:last+start], bytes.Clone(shown[last+start:])
	}
	_, err := f.sink.Write(append(shown, p[old:]...))
	return len(p), err
}
