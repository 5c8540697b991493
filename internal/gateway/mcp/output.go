package mcp

import (
	"regexp"
	"strings"
	"unicode/utf16"

	"hermes-supervisor/internal/text/truncate"
)

const (
	// maxResult bounds a whole result, in UTF-16 units as JavaScript counts: Claude Code hides one of over 50,000.
	maxResult = 49_900
	// maxBody bounds the sandbox's text in a result, in bytes, of which a character has no fewer than it has units.
	maxBody = 49_500
	// minShare is what fit keeps of a stream, however long the text around it is.
	minShare = 1000
)

func units(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

// fit returns compose's text for a number of characters that makes it no longer than maxResult.
func fit(compose func(chars int) string) string {
	text := compose(maxResult)
	if units(text) <= maxResult {
		return text
	}
	low, high := minShare, maxResult
	for high-low > 100 {
		if middle := (low + high) / 2; units(compose(middle)) <= maxResult {
			low = middle
		} else {
			high = middle
		}
	}
	return compose(low)
}

// bounded cuts the middle out of a result that is too long.
func bounded(text string) string {
	if len(text) <= maxResult {
		return text
	}
	kept := truncate.New(maxResult)
	_, _ = kept.Write([]byte(text))
	return fit(func(chars int) string {
		text, _ := kept.Within(chars)
		return text
	})
}

// escapes matches what a terminal acts on and does not show. A sequence may be incomplete, where output was cut.
var escapes = regexp.MustCompile(strings.Join([]string{
	`\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?`, // A string: a title, a link, an image.
	`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]?`,        // A control sequence: colour, cursor.
	`\x1b[ -/]*[0-~]?`,                           // Any other escape: character set, keypad.
	`[\x07\x0e\x0f]`,                             // Bell, shift out, shift in.
}, "|"))

func withoutEscapes(text string) string {
	if !strings.ContainsAny(text, "\x1b\u009b\x07\x0e\x0f") {
		return text
	}
	return escapes.ReplaceAllString(text, "")
}

// asRendered returns a command's output as a terminal would show it: without escape sequences, and with only the
// last state of a progress line or an overstruck character.
func asRendered(output string) string {
	var seen strings.Builder
	for line := range strings.Lines(output) {
		line = withoutEscapes(line)
		seen.WriteString(withoutBackspaces(line[strings.LastIndexByte(strings.TrimRight(line, "\r\n"), '\r')+1:]))
	}
	return seen.String()
}

func withoutBackspaces(line string) string {
	if !strings.Contains(line, "\b") {
		return line
	}
	text := strings.TrimRight(line, "\r\n")
	var cells []rune
	cursor := 0
	for _, r := range text {
		switch {
		case r == '\b':
			cursor = max(0, cursor-1)
		case cursor < len(cells):
			cells[cursor], cursor = r, cursor+1
		default:
			cells, cursor = append(cells, r), cursor+1
		}
	}
	return string(cells) + line[len(text):]
}
