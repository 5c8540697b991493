package patch

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"hermes-supervisor/internal/text/plaintext"
)

const (
	// An excerpt has contextLines on each side of the edit. It ends after shownLines, or once it has shownBytes.
	contextLines = 2
	shownLines   = 30
	shownBytes   = 16_000
	lineWidth    = 2000
	shownPlaces  = 10
)

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// places lists the numbers of the first few lines on which part starts.
func places(text, part string) string {
	var lines []string
	for at := 0; ; at++ {
		next := strings.Index(text[at:], part)
		if next < 0 {
			return strings.Join(lines, ", ")
		}
		if len(lines) == shownPlaces {
			return strings.Join(lines, ", ") + " and more"
		}
		at += next
		lines = append(lines, strconv.Itoa(lineAt(text, at)))
	}
}

// notFound shows the text which was probably meant: around the line that is most like
// the longest line of old.
func notFound(text, old string) Outcome {
	wanted := strings.Split(strings.TrimSuffix(old, "\n"), "\n")
	longest := slices.MaxFunc(wanted, func(a, b string) int { return len(strings.TrimSpace(a)) - len(strings.TrimSpace(b)) })
	pieces := map[string]bool{}
	for piece := range trigrams(longest) {
		pieces[piece] = true
	}
	n, closest, best := 0, 0, len(pieces)/2
	shared := map[string]bool{}
	for line := range strings.Lines(text) {
		n++
		clear(shared)
		for piece := range trigrams(line) {
			if pieces[piece] {
				shared[piece] = true
			}
		}
		if len(shared) > best {
			closest, best = n, len(shared)
		}
	}
	if closest == 0 {
		return refuse(NoMatch, "old_string is not in it; use read_file or search_files, and copy the text exactly")
	}
	first := closest - slices.Index(wanted, longest)
	outcome := refuse(NoMatch, "old_string is not in it. The closest text is below; copy it exactly, with its indentation and without the line numbers")
	outcome.Excerpt = excerpt(text, first, first+len(wanted)-1)
	return outcome
}

// trigrams yields each run of three bytes in a line, ignoring indentation.
func trigrams(line string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := strings.TrimSpace(line); len(rest) >= 3 && yield(rest[:3]); {
			rest = rest[1:]
		}
	}
}

// excerpt numbers the lines from first to last, as far as the text has them.
func excerpt(text string, first, last int) string {
	var out strings.Builder
	first = max(first, 1)
	n := 0
	for line := range strings.Lines(text) {
		switch n++; {
		case n > last:
			return out.String()
		case n == first+shownLines || out.Len() > shownBytes:
			return out.String() + "[...]\n"
		case n >= first:
			fmt.Fprintf(&out, "%d\t%s\n", n, plaintext.Clip([]byte(strings.TrimSuffix(line, "\n")), 0, lineWidth))
		}
	}
	return out.String()
}
