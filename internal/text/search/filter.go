package search

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// filter skips the lines that cannot match, because Go's regexp is many times slower than a scan for bytes.
// Every match contains one of the needles, or else a run of the class. With neither, no line is skipped.
type filter struct {
	needles []needle
	// lower is set if the needles are in lower case, and are looked for in a copy of the text that is too.
	lower bool
	class *class

	text, lowered []byte
}

type needle struct {
	text []byte
	// rare is the index of the byte that is scanned for, and misses counts how often that was found in vain.
	rare, misses int
	// next is its next place in the filter's text: -1 if not yet known, the text's length if there is none.
	next int
}

// class is a set of bytes, of which a match has at least length in a row.
type class struct {
	has    [256]bool
	length int
}

const (
	maxNeedles = 32
	// sampleSize is how many bytes a needle adapts to, and after how many misses, so that adapting costs less than those did.
	sampleSize = 4096
)

func newFilter(re *syntax.Regexp) (f filter) {
	texts := required(re, &f.lower)
	if c := requiredClass(re); c != nil && c.length > shortest(texts) && shortest(texts) < 3 {
		return filter{class: c}
	}
	for _, text := range texts {
		n := needle{text: []byte(text)}
		if f.lower {
			n.text = lowerASCII(nil, n.text)
		}
		for i, b := range n.text {
			if frequency(b) <= frequency(n.text[n.rare]) {
				n.rare = i
			}
		}
		f.needles = append(f.needles, n)
	}
	return f
}

// frequency ranks a byte by how common it is in code and prose.
func frequency(b byte) int {
	if b >= 0xc0 {
		return 1 // Most letters of a script share their first byte.
	}
	return 1 + strings.IndexByte(`zqjkwTESA:{}1yvbg"/_0x=h.,()mpfu`+"\t"+`dlcsoianrte `, b)
}

func shortest(texts []string) int {
	if len(texts) == 0 {
		return 0
	}
	return len(slices.MinFunc(texts, func(a, b string) int { return len(a) - len(b) }))
}

// required returns texts of which every match of re contains one, or nil. It sets lower if they ignore ASCII case.
func required(re *syntax.Regexp, lower *bool) (texts []string) {
	switch re.Op {
	case syntax.OpLiteral:
		return literalTexts(re, lower)
	case syntax.OpCapture, syntax.OpPlus:
		return required(re.Sub[0], lower)
	case syntax.OpRepeat:
		if re.Min > 0 {
			return required(re.Sub[0], lower)
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if other := required(sub, lower); shortest(other) > shortest(texts) {
				texts = other
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			other := required(sub, lower)
			if texts = append(texts, other...); other == nil || len(texts) > maxNeedles {
				return nil
			}
		}
	default:
	}
	return texts
}

// literalTexts leaves out U+FFFD, which also matches an invalid byte.
func literalTexts(re *syntax.Regexp, lower *bool) []string {
	fold := re.Flags&syntax.FoldCase != 0
	*lower = *lower || fold
	pieces := strings.FieldsFunc(string(re.Rune), func(r rune) bool {
		return r == utf8.RuneError || fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r
	})
	var longest string
	for _, piece := range pieces {
		if len(piece) > len(longest) {
			longest = piece
		}
	}
	if first := re.Rune[:min(2, len(re.Rune))]; fold && len(longest) < 3 && len(longest) < len(string(re.Rune)) && !slices.Contains(first, utf8.RuneError) {
		return spellings(first)
	}
	if longest == "" {
		return nil
	}
	return []string{longest}
}

// spellings returns a text in every mix of cases.
func spellings(text []rune) (all []string) {
	if len(text) == 0 {
		return []string{""}
	}
	for _, rest := range spellings(text[1:]) {
		for r := unicode.SimpleFold(text[0]); ; r = unicode.SimpleFold(r) {
			if all = append(all, string(r)+rest); r == text[0] {
				break
			}
		}
	}
	return all
}

// requiredClass returns the longest run of one character class that every match of re contains, or nil.
func requiredClass(re *syntax.Regexp) (c *class) {
	switch re.Op {
	case syntax.OpCharClass:
		c = &class{length: 1}
		for bounds := range slices.Chunk(re.Rune, 2) {
			for b := range rune(len(c.has)) {
				c.has[b] = c.has[b] || b < utf8.RuneSelf && bounds[0] <= b && b <= bounds[1] || b >= utf8.RuneSelf && bounds[1] >= utf8.RuneSelf
			}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return requiredClass(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			if c = requiredClass(re.Sub[0]); re.Sub[0].Op == syntax.OpCharClass {
				c.length = re.Min
			}
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if other := requiredClass(sub); other != nil && (c == nil || other.length > c.length) {
				c = other
			}
		}
	default:
	}
	return c
}

// load gives the filter a text to look through.
func (f *filter) load(text []byte) {
	f.text = text
	if f.lower && len(f.needles) > 0 {
		f.lowered = lowerASCII(f.lowered, text)
		f.text = f.lowered
		// The long s and the Kelvin sign are the only other characters that equal an ASCII letter.
		if bytes.Contains(text, []byte("\u017f")) || bytes.Contains(text, []byte("\u212a")) {
			f.text = nil
		}
	}
	for i := range f.needles {
		f.needles[i].next = -1
	}
}

// candidate returns an offset, at or after from, in the first line that may match; or the text's length.
func (f *filter) candidate(from int) int {
	if f.class != nil {
		return from + f.class.index(f.text[from:])
	}
	if len(f.needles) == 0 || f.text == nil {
		return from
	}
	first := len(f.text)
	for i := range f.needles {
		n := &f.needles[i]
		if n.next < from {
			n.next = from + n.index(f.text[from:])
		}
		first = min(first, n.next)
	}
	return first
}

func (n *needle) index(text []byte) int {
	for at := 0; at+len(n.text) <= len(text); at++ {
		skip := bytes.IndexByte(text[at+n.rare:], n.text[n.rare])
		if skip < 0 {
			break
		}
		if at += skip; text[at] == n.text[0] && bytes.HasPrefix(text[at:], n.text) {
			return at
		}
		if n.misses++; n.misses%sampleSize == 0 {
			n.adapt(text[at:min(len(text), at+sampleSize)])
		}
	}
	return len(text)
}

// adapt picks the byte that is rarest in a sample of the text, since what is rare in code is common in hashes or tables.
func (n *needle) adapt(sample []byte) {
	var counts [256]int
	for _, b := range sample {
		counts[b]++
	}
	for i, b := range n.text[:min(len(n.text), sampleSize)] {
		if counts[b] < counts[n.text[n.rare]] {
			n.rare = i
		}
	}
}

// index tests each window from its end, so that one byte outside the class skips the whole window.
func (c *class) index(text []byte) int {
	for start := 0; start+c.length <= len(text); {
		i := start + c.length - 1
		for i >= start && c.has[text[i]] {
			i--
		}
		if i < start {
			return start
		}
		start = i + 1
	}
	return len(text)
}

// lowerASCII copies text into buffer with A to Z in lower case, eight bytes at a time.
func lowerASCII(buffer, text []byte) []byte {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	buffer = append(append(buffer[:0], text...), make([]byte, 7)...)
	for rest := buffer; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		low := word &^ tops
		upper := (low + ones*(0x80-'A')) &^ (low + ones*(0x7f-'Z')) &^ word & tops
		binary.LittleEndian.PutUint64(rest, word|upper>>2)
	}
	return buffer[:len(text)]
}
