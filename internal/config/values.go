package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/text/parse"
	"hermes-supervisor/internal/text/suggest"
)

// decoder reads typed values from a tree. After a mistake it returns a zero value and goes on.
type decoder struct {
	problems
	getenv func(string) string
}

// field is a key and what to do with its value.
type field struct {
	key string
	set func(*node)
}

// fields passes each value of a map to its field. where names the map in messages.
func (d *decoder) fields(n *node, where string, fields []field) {
	if !d.is(n, mapNode) {
		return
	}
	for _, e := range n.entries {
		if i := slices.IndexFunc(fields, func(f field) bool { return f.key == e.key }); i >= 0 {
			fields[i].set(e.value)
			continue
		}
		var keys []string
		for _, f := range fields {
			keys = append(keys, f.key)
		}
		in := ""
		if where != "" {
			in = " in " + where
		}
		d.fail(e.at, "unknown key %q%s%s", e.key, in, oneOf(e.key, keys))
	}
}

// oneOf names the valid word nearest to a wrong one, or else all of them.
func oneOf(wrong string, valid []string) string {
	if hint := suggest.Hint(wrong, valid); hint != "" {
		return hint
	}
	return "; use one of " + strings.Join(valid, ", ")
}

func (d *decoder) is(n *node, kind nodeKind) bool {
	if n.kind != kind {
		hint := ""
		if kind == textNode {
			hint = "; put it in quotes if it is meant as text"
		}
		d.fail(n.at, "%s: expected %s, found %s%s", n.key, kind, n.kind, hint)
	}
	return n.kind == kind
}

// listOf returns a list's items, or a lone value as the only one.
func listOf(n *node) []*node {
	if n.kind == listNode {
		return n.items
	}
	return []*node{n}
}

// text returns a value with its variables expanded.
func (d *decoder) text(n *node) string {
	if !d.is(n, textNode) {
		return ""
	}
	text, err := expand(n.text, d.getenv)
	if strings.ContainsRune(text, 0) {
		err = errors.New("it holds a NUL character")
	}
	if err != nil {
		d.fail(n.at, "%s: %v", n.key, err)
	}
	return text
}

func (d *decoder) word(n *node) string { return strings.TrimSpace(d.text(n)) }

// path returns an absolute path. A relative one starts at the folder of the file that has it.
func (d *decoder) path(n *node) string {
	switch path := d.word(n); {
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	default:
		return filepath.Join(filepath.Dir(n.at.file), path)
	}
}

// parsed reads a value with parse.
func parsed[T any](d *decoder, n *node, parse func(string) (T, error)) T {
	before := len(d.list)
	value, err := parse(d.word(n))
	if err != nil && len(d.list) == before {
		d.fail(n.at, "%s: %v", n.key, err)
	}
	return value
}

func (d *decoder) flag(n *node) bool { return parsed(d, n, parse.Switch) }

func (d *decoder) duration(n *node) time.Duration { return parsed(d, n, parse.Duration) }

// period is a duration that cannot be zero.
func (d *decoder) period(n *node) time.Duration {
	return parsed(d, n, func(text string) (time.Duration, error) {
		period, err := parse.Duration(text)
		if err == nil && period < 10*time.Millisecond {
			err = fmt.Errorf("%q is too short; use 10ms or more", text)
		}
		return period, err
	})
}

func (d *decoder) number(n *node, least, most int) int {
	return parsed(d, n, func(text string) (int, error) {
		number, err := strconv.Atoi(text)
		if err != nil || number < least || number > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return number, nil
	})
}

func (d *decoder) choice(n *node, valid ...string) string {
	return parsed(d, n, func(text string) (string, error) {
		word := strings.ReplaceAll(strings.ToLower(text), "_", "-")
		i := slices.IndexFunc(valid, func(choice string) bool { return strings.ReplaceAll(choice, "_", "-") == word })
		if i < 0 {
			return "", fmt.Errorf("%q is not valid%s", text, oneOf(word, valid))
		}
		return valid[i], nil
	})
}

// megabytes reads "10MB", "1 GiB" or "10".
func megabytes(text string) (int, error) {
	const most = 100 << 10
	lower := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	digits := strings.TrimRight(lower, "kmgib")
	scale := map[string]float64{"": 1, "k": 1.0 / 1024, "m": 1, "g": 1024}[strings.TrimRight(lower[len(digits):], "ib")]
	number, err := strconv.ParseFloat(digits, 64)
	size := number * scale
	if err != nil || lower[len(digits):] == "b" || !(size >= 1 && size <= most) || size != float64(int(size)) {
		return 0, fmt.Errorf("%q is not a whole number of megabytes from 1MB to 100GB", text)
	}
	return int(size), nil
}

// expand replaces ${VAR}, ${VAR:-default} and $$. Any other dollar stands for itself.
func expand(text string, getenv func(string) string) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	var out strings.Builder
	// skipped counts the open braces of defaults that are not used; used, of those that are.
	var used, skipped int
	for i := 0; i < len(text); i++ {
		piece := text[i : i+1]
		switch rest := text[i:]; {
		case strings.HasPrefix(rest, "$$"):
			i++
		case rest[0] == '}' && skipped > 0:
			piece, skipped = "", skipped-1
		case rest[0] == '}' && used > 0:
			piece, used = "", used-1
		case strings.HasPrefix(rest, "${"):
			name := rest[2 : len(rest)-len(strings.TrimLeftFunc(rest[2:], inVariableName))]
			after := rest[2+len(name):]
			hasDefault := strings.HasPrefix(after, ":-")
			if name == "" || (!hasDefault && !strings.HasPrefix(after, "}")) {
				return "", errors.New("a variable is written ${NAME} or ${NAME:-default}; write $$ for a dollar")
			}
			if skipped == 0 {
				out.WriteString(getenv(name))
			}
			piece, i = "", i+2+len(name)
			if hasDefault {
				if i++; skipped > 0 || getenv(name) != "" {
					skipped++
				} else {
					used++
				}
			}
		}
		if skipped == 0 {
			out.WriteString(piece)
		}
	}
	if used+skipped > 0 {
		return "", errors.New("a ${ has no closing }; write $$ for a dollar")
	}
	return out.String(), nil
}

func inVariableName(r rune) bool {
	return r == '_' || (r >= '0' && r <= '9') || (r >= 'a' && r <= 'z') || (r >= 'A' && r <= 'Z')
}
