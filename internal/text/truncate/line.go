package truncate

import (
	"strings"
	"unicode"
)

// OneLine replaces control characters with spaces, so that untrusted text cannot break a line or move a
// terminal's cursor.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
