package dotenv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hermes-supervisor/internal/sys/safefile"
)

// CheckName checks that a shell could use name as a variable. The error does not quote the name, because the
// user may have typed the secret in its place.
func CheckName(name string) error {
	if !validName(name) || strings.ContainsAny(name, ".-") {
		return errors.New("that is not a variable's name: " + nameRule)
	}
	return nil
}

// Set returns the file with name set to value, in place if it was there. Other lines are kept.
func Set(data []byte, name, value string) ([]byte, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	if strings.ContainsRune(value, 0) {
		return nil, errors.New("a variable cannot hold a NUL byte; encode the value, for example with base64")
	}
	text, found, err := rewrite(data, name, func(text string, e entry) string {
		return text[e.start:e.valueStart] + quote(value) + spaceBeforeComment(text[e.valueEnd:e.end])
	})
	if err != nil {
		return nil, err
	}
	if !found {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += name + "=" + quote(value) + "\n"
	}
	edited := withLineEndsOf(data, text)
	if len(edited) > safefile.Limit {
		return nil, fmt.Errorf("the file would be %w", safefile.ErrTooLarge)
	}
	return edited, nil
}

// Unset returns the file without the lines that set name, and whether there were any.
func Unset(data []byte, name string) (edited []byte, found bool, err error) {
	text, found, err := rewrite(data, name, func(string, entry) string { return "" })
	return withLineEndsOf(data, text), found, err
}

// rewrite replaces the lines of every assignment to name, so that no old value stays behind.
func rewrite(data []byte, name string, lines func(text string, e entry) string) (edited string, found bool, err error) {
	text := string(safefile.Text(data))
	entries, err := scan(text)
	if err != nil {
		return "", false, err
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.name != name })
	var out strings.Builder
	at := 0
	for _, e := range entries {
		out.WriteString(text[at:e.start] + lines(text, e))
		at = e.end
	}
	return out.String() + text[at:], len(entries) > 0, nil
}

// spaceBeforeComment puts a space before a comment that directly followed a closing quote. Otherwise the
// comment would become part of an unquoted value.
func spaceBeforeComment(rest string) string {
	if comment := strings.TrimLeft(rest, blanks); strings.HasPrefix(comment, "#") && !strings.HasSuffix(rest[:len(rest)-len(comment)], " ") {
		return " " + comment
	}
	return rest
}

// quote writes a value in the plainest form that reads back the same.
func quote(value string) string {
	switch {
	case !strings.ContainsFunc(value, func(r rune) bool { return !alphanumeric(r) && !strings.ContainsRune("_-.,:/@%+=", r) }):
		return value
	case !strings.ContainsAny(value, "'\\\n\r"):
		return "'" + value + "'"
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(value) + `"`
}

func withLineEndsOf(original []byte, text string) []byte {
	if bytes.Contains(original, []byte("\r\n")) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return []byte(text)
}
