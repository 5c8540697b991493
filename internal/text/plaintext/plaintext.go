// Package plaintext says what text a file's bytes stand for. Reading, searching and patching all use it,
// so that they agree:
//
//   - A file is UTF-8, unless a byte order mark says UTF-16. The mark is not part of the text.
//   - A byte that does not decode stands for U+FFFD.
//   - A line ends with LF or CRLF.
//   - A file with a NUL near its start is binary.
package plaintext

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// Encoding is how a file stores characters. It works one character at a time, because an edit must know
// which bytes each came from.
type Encoding struct {
	// order is nil for UTF-8.
	order interface {
		binary.ByteOrder
		binary.AppendByteOrder
	}
}

// Detect returns the encoding of a file that starts with head, and the length of its byte order mark.
func Detect(head []byte) (e Encoding, mark int) {
	switch {
	case bytes.HasPrefix(head, []byte("\uFEFF")):
		return Encoding{}, 3
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		return Encoding{binary.LittleEndian}, 2
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		return Encoding{binary.BigEndian}, 2
	}
	return Encoding{}, 0
}

// Decode returns the first character of raw, and how many bytes it takes.
func (e Encoding) Decode(raw []byte) (r rune, size int) {
	if e.order == nil {
		return utf8.DecodeRune(raw)
	}
	if len(raw) < 2 {
		return utf8.RuneError, len(raw)
	}
	if r = rune(e.order.Uint16(raw)); !utf16.IsSurrogate(r) {
		return r, 2
	}
	if len(raw) >= 4 {
		if r = utf16.DecodeRune(r, rune(e.order.Uint16(raw[2:]))); r != utf8.RuneError {
			return r, 4
		}
	}
	return utf8.RuneError, 2
}

// Append adds the bytes of a character to raw.
func (e Encoding) Append(raw []byte, r rune) []byte {
	if e.order == nil {
		return utf8.AppendRune(raw, r)
	}
	for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
		raw = e.order.AppendUint16(raw, unit)
	}
	return raw
}

// Valid returns the text of UTF-8 bytes, with U+FFFD for each byte that does not decode.
func Valid(text []byte) string {
	if utf8.Valid(text) {
		return string(text)
	}
	return string(bytes.Runes(text))
}

// Clip returns about width bytes of a line, and says how much it left out. The part includes the offset focus.
func Clip(line []byte, focus, width int) string {
	start := 0
	if len(line) > width && focus > width*3/4 {
		start = runeStart(line, focus-width/4)
	}
	end := runeStart(line, min(len(line), start+width))
	text := Valid(line[start:end])
	if start > 0 {
		text = fmt.Sprintf("[%d bytes cut ...]%s", start, text)
	}
	if end < len(line) {
		text += CutNote(len(line) - end)
	}
	return text
}

// CutNote stands for the end of a line that was left out.
func CutNote(size int) string { return fmt.Sprintf("[... line cut, %d more bytes]", size) }

// runeStart moves an offset back to the start of its character.
func runeStart(text []byte, at int) int {
	for i := at; i < len(text) && i >= max(0, at-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(text[i]) {
			return i
		}
	}
	return at
}
