// Package execline reads the command lines of the execline language. It runs nothing: a line of
// plain words is an argv, and any other needs execline's own programs.
package execline

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	spaces = " \t\n\r\v\f"
	// maxDepth bounds the memory that a script can ask for: each word grows by its depth.
	maxDepth = 100
)

// Line is a parsed script.
type Line struct {
	// Words is the argv. A word inside braces starts with a space for each open one, and an empty
	// word closes a block.
	Words []string
	// Blocks is set when the script has braces.
	Blocks bool
}

// Parse splits a script into words as execlineb does.
func Parse(script string) (Line, error) {
	if strings.ContainsRune(script, 0) {
		return Line{}, errors.New("it holds a NUL character; save it as plain text")
	}
	var line Line
	in, depth := &input{rest: script}, 0
	for in.skipToWord() {
		start := in.rest
		word, exists, err := in.word()
		if err != nil {
			return Line{}, fmt.Errorf("line %d: %w", 1+strings.Count(script[:len(script)-len(start)], "\n"), err)
		}
		switch written := start[:len(start)-len(in.rest)]; {
		case written == "{":
			depth, line.Blocks = depth+1, true
		case written == "}":
			depth--
			line.Words = append(line.Words, strings.Repeat(" ", max(depth, 0)))
		case exists:
			line.Words = append(line.Words, strings.Repeat(" ", depth)+word)
		}
		if depth < 0 {
			return Line{}, errors.New("a } has no { before it; remove it, or put it in quotes")
		} else if depth > maxDepth {
			return Line{}, fmt.Errorf("its blocks are more than %d deep", maxDepth)
		}
	}
	if depth > 0 {
		return Line{}, errors.New("a { has no closing }; add it, with a space before it")
	}
	return line, nil
}

// input is what is left of a script.
type input struct{ rest string }

// skipToWord passes spaces and comments, and reports whether anything follows.
func (in *input) skipToWord() bool {
	for {
		if in.rest = strings.TrimLeft(in.rest, spaces); !strings.HasPrefix(in.rest, "#") {
			return in.rest != ""
		}
		_, in.rest, _ = strings.Cut(in.rest, "\n")
	}
}

// word reads up to a space that is not quoted. A backslash alone at a line's end makes no word.
func (in *input) word() (word string, exists bool, err error) {
	var text strings.Builder
	for in.rest != "" && strings.IndexByte(spaces, in.rest[0]) < 0 {
		switch c := in.next(); {
		case c == '"':
			if err := in.quoted(&text); err != nil {
				return "", false, err
			}
		case c != '\\':
			text.WriteByte(c)
		case in.rest == "" || in.rest[0] == '\n':
			continue
		default:
			text.WriteByte(in.next())
		}
		exists = true
	}
	return text.String(), exists, nil
}

func (in *input) quoted(text *strings.Builder) error {
	for in.rest != "" {
		switch c := in.next(); {
		case c == '"':
			return nil
		case c != '\\' || in.rest == "":
			text.WriteByte(c)
		case in.rest[0] == '\n':
			in.next()
		default:
			c, err := in.escape()
			if err != nil {
				return err
			}
			text.WriteByte(c)
		}
	}
	return errors.New(`a " is never closed; close it, or write \" for the character`)
}

// escape reads what follows a backslash between quotes.
func (in *input) escape() (byte, error) {
	base, digits, most := 10, "0123456789", 3
	switch first := in.rest[0]; {
	case strings.HasPrefix(in.rest, "0x"):
		in.rest, base, digits, most = in.rest[2:], 16, "0123456789abcdefABCDEF", 2
	case first == '0':
		in.rest, base, digits = in.rest[1:], 8, "01234567"
	case first < '1' || first > '9':
		if i := strings.IndexByte("abtnvfr", in.next()); i >= 0 {
			return "\a\b\t\n\v\f\r"[i], nil
		}
		return first, nil
	}
	head := in.rest[:min(most, len(in.rest))]
	number := head[:len(head)-len(strings.TrimLeft(head, digits))]
	in.rest = in.rest[len(number):]
	code, err := strconv.ParseUint(number, base, 8)
	if err != nil || code == 0 {
		return 0, errors.New(`the number after a \ must be from 1 to 255; write \\ for a backslash`)
	}
	return byte(code), nil
}

func (in *input) next() byte {
	c := in.rest[0]
	in.rest = in.rest[1:]
	return c
}
