package history

import (
	"strings"
)

// ColourLength returns the length of the colour sequence that text starts with, or 0.
func ColourLength(text string) int {
	if !strings.HasPrefix(text, "\x1b[") {
		return 0
	}
	rest := strings.TrimLeft(text[2:], "0123456789;:")
	if !strings.HasPrefix(rest, "m") {
		return 0
	}
	return len(text) - len(rest) + 1
}

func withoutColour(text string) string {
	var plain strings.Builder
	for {
		at := strings.IndexByte(text, '\x1b')
		if at < 0 && plain.Len() == 0 {
			return text
		}
		if at < 0 {
			return plain.String() + text
		}
		plain.WriteString(text[:at])
		text = text[at+max(1, ColourLength(text[at:])):]
	}
}
