// Package bom handles the byte order mark that Windows tools put at the start of a text file.
// Code that reads a whole file calls safefile.Text, which also normalises line endings.
package bom

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Mark is the byte order mark in UTF-8.
const Mark = "\uFEFF"

// Decode removes a leading byte order mark, and converts the text to UTF-8 if the mark says that
// it is UTF-16. Other text keeps every byte, even invalid UTF-8, so an editor can write it back.
func Decode(data []byte) []byte {
	// The decoder replaces invalid UTF-16 with U+FFFD, so it never fails.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// A UTF-8 file that had a mark has two after it is converted to UTF-16.
	return Trim(text)
}

// Trim removes a leading UTF-8 byte order mark, and copies nothing. It is for input that cannot
// be UTF-16: a JSON message, or one line of a stream.
func Trim[T ~string | ~[]byte](text T) T {
	if len(text) >= len(Mark) && string(text[:len(Mark)]) == Mark {
		return text[len(Mark):]
	}
	return text
}
