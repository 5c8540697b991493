package patch

import (
	"strings"
	"unicode/utf8"

	"hermes-supervisor/internal/text/plaintext"
)

// view is a file's bytes, and the text that they stand for from start on.
type view struct {
	raw      []byte
	start    int
	text     string
	encoding plaintext.Encoding
	// exact keeps the byte order mark and the CR of each CRLF in the text.
	exact bool
}

func newView(raw []byte, exact bool) view {
	v := view{raw: raw, exact: exact}
	if v.encoding, v.start = plaintext.Detect(raw); exact {
		v.start = 0
	}
	var text strings.Builder
	text.Grow(len(raw))
	for rest := raw[v.start:]; len(rest) > 0; {
		r, size := v.next(rest)
		text.WriteRune(r)
		rest = rest[size:]
	}
	v.text = text.String()
	return v
}

// next returns the first character of raw, and how many bytes stand for it.
func (v view) next(raw []byte) (rune, int) {
	r, size := v.encoding.Decode(raw)
	if r == '\r' && !v.exact {
		if second, more := v.encoding.Decode(raw[size:]); second == '\n' {
			return '\n', size + more
		}
	}
	return r, size
}

// cut splits raw after the bytes that stand for text.
func (v view) cut(raw []byte, text string) (head, rest []byte) {
	at := 0
	for range utf8.RuneCountInString(text) {
		_, size := v.next(raw[at:])
		at += size
	}
	return raw[:at], raw[at:]
}

// lineEnds tells how lines end, for places that are asked about in order.
type lineEnds struct {
	view
	// at is the offset up to which the file has been read, and crlf describes the last line end before it.
	at   int
	crlf bool
}

// isCRLF describes the line on which rest, the end of the file's bytes, starts. A last line that has no end is
// like the line before it.
func (e *lineEnds) isCRLF(rest []byte) bool {
	for asked, ended := len(e.raw)-len(rest), true; e.at < len(e.raw) && (e.at <= asked || !ended); {
		first, _ := e.encoding.Decode(e.raw[e.at:])
		r, size := e.next(e.raw[e.at:])
		if ended = r == '\n'; ended {
			e.crlf = first == '\r'
		}
		e.at += size
	}
	return e.crlf
}
