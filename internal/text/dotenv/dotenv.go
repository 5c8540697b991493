// Package dotenv reads and edits .env files. Values are secrets: nothing in them is expanded,
// and no error quotes the file.
package dotenv

import (
	"errors"
	"fmt"
	"strings"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/bom"
)

// Error is a mistake in a .env file.
type Error struct {
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

// Load reads a file. When it is missing, the error matches fs.ErrNotExist.
func Load(path string) (map[string]string, error) {
	data, err := safefile.Read(path)
	if err != nil {
		return nil, err
	}
	values, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	return values, nil
}

// Parse returns the variables in a file's bytes. When a name is set twice, the last one counts.
func Parse(data []byte) (map[string]string, error) {
	entries, err := scan(string(safefile.Text(data)))
	if err != nil {
		return nil, err
	}
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		values[e.name] = e.value
	}
	return values, nil
}

// blanks includes the no-break space, which often comes with a line copied from a web page.
const blanks = " \t\v\f\u00a0"

// entry is one assignment. Its offsets are into the scanned text: start and end enclose its whole lines, and
// valueStart and valueEnd the value as written, with any quotes.
type entry struct {
	name, value                      string
	start, valueStart, valueEnd, end int
}

func scan(text string) ([]entry, error) {
	var entries []entry
	for at := 0; at < len(text); {
		e, err := scanEntry(text, at)
		if err != nil {
			return nil, &Error{Line: 1 + strings.Count(text[:at], "\n"), Problem: err.Error()}
		}
		if e.name != "" {
			entries = append(entries, e)
		}
		at = e.end
	}
	return entries, nil
}

// scanEntry reads what starts on the line at start. A line that sets nothing has no name.
func scanEntry(text string, start int) (entry, error) {
	line, end := restOfLine(text, start)
	e := entry{start: start, end: end}
	// Concatenated files have a byte order mark in the middle.
	content := strings.TrimLeft(line, blanks+bom.Mark)
	if content == "" || content[0] == '#' {
		return e, nil
	}
	left, right, assigns := strings.Cut(content, "=")
	name, exported := cutExport(strings.TrimRight(left, blanks))
	switch {
	case !assigns && exported && validName(name):
		return e, nil
	case !assigns:
		return e, errors.New("expected NAME=value; put a value of several lines in quotes, and start a comment with #")
	case !validName(name):
		return e, errors.New("what stands before = is not a name: " + nameRule)
	}
	e.name = name
	e.valueStart = start + len(line) - len(right)
	var err error
	if trimmed := strings.TrimLeft(right, blanks); strings.HasPrefix(trimmed, `"`) || strings.HasPrefix(trimmed, "'") {
		e.valueStart += len(right) - len(trimmed)
		err = e.scanQuoted(text)
	} else {
		e.scanBare(right)
	}
	if err == nil && strings.ContainsRune(e.value, 0) {
		err = errors.New("the value holds a NUL byte; save the file as UTF-8")
	}
	return e, err
}

func restOfLine(text string, from int) (line string, end int) {
	line, _, _ = strings.Cut(text[from:], "\n")
	return line, min(from+len(line)+1, len(text))
}

func cutExport(words string) (name string, exported bool) {
	if i := strings.IndexAny(words, blanks); i > 0 && strings.EqualFold(words[:i], "export") {
		return strings.TrimLeft(words[i:], blanks), true
	}
	return words, false
}

// scanBare takes a value without quotes. A # starts a comment only after a blank.
func (e *entry) scanBare(written string) {
	for i := 1; i < len(written); i++ {
		if written[i] == '#' && (written[i-1] == ' ' || written[i-1] == '\t') {
			written = written[:i]
			break
		}
	}
	written = strings.TrimRight(written, blanks)
	e.valueEnd = e.valueStart + len(written)
	e.value = strings.TrimLeft(written, blanks)
}

// scanQuoted reads a value in quotes, which may span lines. Escapes work only in double quotes.
func (e *entry) scanQuoted(text string) error {
	quote := text[e.valueStart]
	var value strings.Builder
	at := e.valueStart + 1
	for ; at < len(text) && text[at] != quote; at++ {
		c := text[at]
		if quote == '"' && c == '\\' && at+1 < len(text) {
			if i := strings.IndexByte(`nrt"\$`, text[at+1]); i >= 0 {
				c = "\n\r\t\"\\$"[i]
				at++
			}
		}
		value.WriteByte(c)
	}
	if at == len(text) {
		return fmt.Errorf("the quote %c that opens the value is never closed", quote)
	}
	e.value, e.valueEnd = value.String(), at+1
	var rest string
	rest, e.end = restOfLine(text, e.valueEnd)
	if rest = strings.TrimLeft(rest, blanks); rest != "" && rest[0] != '#' {
		return errors.New(`text follows the closing quote; put the whole value in double quotes, and write \" for one inside it`)
	}
	return nil
}

const nameRule = "use letters, digits and '_', starting with a letter or '_'"

// validName also accepts '.' and '-', as other readers of the same file do.
func validName(name string) bool {
	if name == "" || strings.ContainsAny(name[:1], "0123456789.-") {
		return false
	}
	return !strings.ContainsFunc(name, func(r rune) bool { return !alphanumeric(r) && !strings.ContainsRune("_.-", r) })
}

func alphanumeric(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}
