// Package shellquote makes text one word of a POSIX shell's command.
package shellquote

import "strings"

// Word always quotes, so that the word is never a keyword or an assignment either.
func Word(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// IfNeeded leaves a plain name or path as it is. It is for an argument in a command that people read.
func IfNeeded(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return Word(text)
}
