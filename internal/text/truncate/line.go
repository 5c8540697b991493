package truncate

import (
	"strings"
	"unicode"
)

// OneLine keeps other people's text from breaking a line or moving a terminal's cursor.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
