package patch

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// rewrite returns the bytes for edit.New, given those of edit.Old. The text does not tell LF from CRLF, nor one
// invalid byte from another, so whatever the edit keeps is copied from raw. It fails if that would be a guess.
func (v view) rewrite(raw []byte, edit Edit, crlf bool) (out []byte, ok bool) {
	prefix, from, to := difference(edit.Old, edit.New)
	head, raw := v.cut(raw, prefix)
	raw, tail := v.cut(raw, from)
	middle, ok := v.rewriteLines(raw, from, to, crlf)
	return slices.Concat(head, middle, tail), ok
}

// difference removes what two texts have in common at their starts and their ends.
func difference(from, to string) (prefix, fromRest, toRest string) {
	whole := from
	for from != "" && to != "" {
		_, size := utf8.DecodeRuneInString(from)
		if !strings.HasPrefix(to, from[:size]) {
			break
		}
		from, to = from[size:], to[size:]
	}
	prefix = whole[:len(whole)-len(from)]
	for from != "" && to != "" {
		_, size := utf8.DecodeLastRuneInString(from)
		// A CRLF that only the new text spells out stays in one piece.
		if !strings.HasSuffix(to, from[len(from)-size:]) || strings.HasSuffix(to, "\r\n") && !strings.HasSuffix(from, "\r\n") {
			break
		}
		from, to = from[:len(from)-size], to[:len(to)-size]
	}
	return prefix, from, to
}

// rewriteLines copies each line that is in both texts. The other lines of to take over, in order, the line ends
// and invalid bytes of the other lines of from.
func (v view) rewriteLines(raw []byte, from, to string, crlf bool) (out []byte, ok bool) {
	fromLines, toLines := slices.Collect(strings.Lines(from)), slices.Collect(strings.Lines(to))
	moved := pairLines(fromLines, toLines)
	kept, spare := make([][]byte, len(toLines)), map[rune][][]byte{}
	unknown := strings.Count(to, "\uFFFD")
	for i, line := range fromLines {
		var bytes []byte
		if bytes, raw = v.cut(raw, line); moved[i] >= 0 {
			kept[moved[i]] = bytes
			unknown -= strings.Count(line, "\uFFFD")
			continue
		}
		for len(bytes) > 0 {
			r, size := v.next(bytes)
			if r == '\n' || r == utf8.RuneError {
				spare[r] = append(spare[r], bytes[:size])
			}
			bytes = bytes[size:]
		}
	}
	if invalid := spare[utf8.RuneError]; unknown > 0 && unknown != len(invalid) && slices.ContainsFunc(invalid, v.isInvalid) {
		return nil, false
	}
	for i, line := range toLines {
		if kept[i] != nil {
			out = append(out, kept[i]...)
			continue
		}
		for _, r := range line {
			switch {
			case r == '\n' && strings.HasSuffix(line, "\r\n"):
			case len(spare[r]) > 0:
				out, spare[r] = append(out, spare[r][0]...), spare[r][1:]
				continue
			case r == '\n' && crlf:
				out = v.encoding.Append(out, '\r')
			}
			out = v.encoding.Append(out, r)
		}
	}
	return out, true
}

// pairLines returns, for each line of from, the index of an equal line in to, or -1. A line that has kept its
// place, counted from either end, comes first.
func pairLines(from, to []string) []int {
	moved, taken := slices.Repeat([]int{-1}, len(from)), make([]bool, len(to))
	for _, shift := range []int{0, len(to) - len(from)} {
		for i, line := range from {
			if j := i + shift; moved[i] < 0 && j >= 0 && j < len(to) && !taken[j] && to[j] == line {
				moved[i], taken[j] = j, true
			}
		}
	}
	free := map[string][]int{}
	for j, line := range to {
		if !taken[j] {
			free[line] = append(free[line], j)
		}
	}
	for i, line := range from {
		if places := free[line]; moved[i] < 0 && len(places) > 0 {
			moved[i], free[line] = places[0], places[1:]
		}
	}
	return moved
}

// isInvalid tells the bytes that are shown as U+FFFD from that character itself.
func (v view) isInvalid(raw []byte) bool {
	return !slices.Equal(raw, v.encoding.Append(nil, utf8.RuneError))
}
