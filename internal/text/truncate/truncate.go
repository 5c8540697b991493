// Package truncate keeps a part of a stream of any length, in bounded memory.
package truncate

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Buffer is a writer that keeps a number of characters: the first 40% and the last 60%.
// A byte that is not part of valid UTF-8 counts as one character.
type Buffer struct {
	headChars, tailChars int
	// head and tail have room for headChars and tailChars characters of the longest encoding.
	head []byte
	// tail is a ring once it is full, with its oldest byte at next.
	tail  []byte
	next  int
	total int64
}

// New returns a Buffer that keeps this many characters.
func New(chars int) *Buffer {
	head := chars * 2 / 5
	return &Buffer{headChars: head, tailChars: chars - head}
}

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	written := len(p)
	b.total += int64(written)
	b.head, p = fill(b.head, p, b.headChars*utf8.UTFMax)
	b.tail, p = fill(b.tail, p, b.tailChars*utf8.UTFMax)
	for p = p[max(0, len(p)-len(b.tail)):]; len(p) > 0; {
		n := copy(b.tail[b.next:], p)
		b.next, p = (b.next+n)%len(b.tail), p[n:]
	}
	return written, nil
}

// fill appends what fits of p to buf, and returns the rest.
func fill(buf, p []byte, limit int) (filled, rest []byte) {
	n := min(len(p), limit-len(buf))
	return append(buf, p[:n]...), p[n:]
}

// Text returns what was kept, with a marker line where the middle was cut, and the number of bytes cut.
func (b *Buffer) Text() (text string, cut int64) { return b.Within(b.headChars + b.tailChars) }

// Within is Text for a Buffer of fewer characters.
func (b *Buffer) Within(chars int) (text string, cut int64) {
	headChars := min(chars*2/5, b.headChars)
	tailChars := min(chars-headChars, b.tailChars)
	kept := slices.Concat(b.head, b.tail[b.next:], b.tail[:b.next])
	start, end := 0, len(kept)
	for n := 0; n < headChars && start < end; n++ {
		_, size := utf8.DecodeRune(kept[start:])
		start += size
	}
	for n := 0; n < tailChars && start < end; n++ {
		_, size := utf8.DecodeLastRune(kept[start:end])
		end -= size
	}
	cut = b.total - int64(start+len(kept)-end)
	if cut == 0 {
		return string(kept), 0
	}
	return fmt.Sprintf("%s\n[... %d bytes cut ...]\n%s", kept[:start], cut, kept[end:]), cut
}

// ErrFull is what a Limited returns for a write that does not fit.
var ErrFull = errors.New("more data than was expected")

// Limited is a writer that keeps everything, up to a number of bytes.
type Limited struct {
	Limit int
	Data  []byte
}

func (l *Limited) Write(p []byte) (int, error) {
	if len(l.Data)+len(p) > l.Limit {
		return 0, ErrFull
	}
	l.Data = append(l.Data, p...)
	return len(p), nil
}

// First returns the first n characters of text.
func First(text string, n int) string {
	for i := range text {
		if n--; n < 0 {
			return text[:i]
		}
	}
	return text
}

// Whole returns p without an incomplete UTF-8 character at its end.
func Whole(p []byte) []byte {
	for i := len(p) - 1; i >= max(0, len(p)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) {
				return p[:i]
			}
			break
		}
	}
	return p
}
