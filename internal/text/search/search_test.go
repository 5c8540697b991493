package search

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/testutil/check"
)

// oneFile is a tree of one file, which arrives in writes of a chosen size.
type oneFile struct {
	content string
	chunk   int
}

func (oneFile) Type(string) (fs.FileMode, error)       { return 0, nil }
func (oneFile) List(string, func([]Entry) error) error { return fs.ErrInvalid }

func (f oneFile) Read(_ string, w io.Writer) error {
	for part := range slices.Chunk([]byte(f.content), f.chunk) {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

func find(t *testing.T, file oneFile, query Query) Result {
	t.Helper()
	s, err := Compile(query)
	check.Must(t, err)
	result, err := s.Run(t.Context(), file, "/f", "f")
	check.Must(t, err)
	if held := cap(s.scanner.partial); held > 2*maxLine {
		t.Errorf("it held %d bytes of one line", held)
	}
	return result
}

func TestPatterns(t *testing.T) {
	for _, tc := range []struct{ pattern, matches, misses string }{
		{`(?i)привет`, "Привет", "привт"},
		{`(?i)kiss`, "\u212ai\u017fS", "kis"},
		{`^import os$`, "\uFEFFimport os\r\n", "import os2\r\n"},
		{`^я$`, "\xfe\xff\x04\x4f\x00\r\x00\n", "\xfe\xff\x04\x4e"},
		{`^caf.$`, "café", "caf"},
		{"caf\uFFFD x", "caf\xe9 x", "café x"},
		{`^\w+$`, "naïve", "a-b"},
		{`^[[:alpha:]]+$`, "мир", "мир1"},
		{`\bмир\b`, "о, мир!", "мирный"},
		{`\r$`, "a\r\n", "a\n"},
		{`\s$`, "a \r\n", "a\r\n"},
		{`a\hb\Z`, "a\tb", "a\tbc"},
		{`id=\K\d{2}`, "id=12", "id=1"},
		{`^a{,2}$`, "aa", "aaa"},
		{`[\w-.]+@`, "a-b@", "@"},
		{`\Qa.b`, "a.b", "axb"},
		{`i++`, "i++", "ii"},
		{`C:\Users`, `C:\Users`, "C:"},
		{"f(x)\r\nother\n", "f(x)", "g"},
		{`late`, strings.Repeat("x\n", 5000) + "\x00late", "\x00late"},
	} {
		for text, want := range map[string]int{tc.matches: 1, tc.misses: 0} {
			if got := find(t, oneFile{text, 3}, Query{Pattern: tc.pattern}).Lines; len(got) != want {
				t.Errorf("%q in %.40q: got %v, want %d lines", tc.pattern, text, got, want)
			}
		}
	}
}

func TestPerlOnlyPatternsAreRefused(t *testing.T) {
	for _, pattern := range []string{`a(?=b)`, `a(?!b)`, `(?<=a)b`, `(?<!a)b`, `(a)\1`, `(?>a)`, `\d++`, `.{2000}`, `a\R`, `(?x) a`} {
		_, err := Compile(Query{Pattern: pattern})
		check.Contains(t, fmt.Sprint(pattern, err), "not supported", "literal=true")
	}
}

func TestGlobs(t *testing.T) {
	for _, tc := range []struct{ glob, matches, misses string }{
		{"*.py", "a/.b.py", "a.py/b"},
		{"src/*.go", "x/src/deep/a.go", "mysrc/a.go"},
		{"./src/**/a", "src/a", "src/ba"},
		{"/w/*.go", "a.go", "a.py"},
		{"*.{c,{h,hpp}}", "a.hpp", "a.cc"},
		{"?.txt", "я.txt", "ab.txt"},
		{"[!a]", "b", "a"},
		{"[id].tsx", "[id].tsx", "x.tsx"},
		{"[z-a]*", "[z-a].x", "z"},
		{`a{b\*`, "a{b*", "a{bc"},
	} {
		g, err := compileGlob(tc.glob, false)
		check.Must(t, err)
		if !g.matches("/w/"+tc.matches, tc.matches) || g.matches("/w/"+tc.misses, tc.misses) {
			t.Errorf("%q must match %q and not %q", tc.glob, tc.matches, tc.misses)
		}
	}
}

func TestAMatchInALongLineIsShown(t *testing.T) {
	for _, size := range []int{5000, maxLine + 128<<10 - 3, 5 * maxLine} {
		file := oneFile{"a\n" + strings.Repeat("x", size) + "needle" + strings.Repeat("x", size) + "\nneedle", 128 << 10}
		lines := find(t, file, Query{Pattern: "needle"}).Lines
		check.Equal(t, len(lines), 2)
		check.Contains(t, lines[0].Text, "xneedlex")
		check.Equal(t, lines[1].Number, 3)
		check.Equal(t, len(find(t, file, Query{Pattern: "^x+$"}).Lines), 0)
	}
}

// The filter and the scanner must give what a regular expression gives on each line.
func TestItAgreesWithAPlainScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(n int, parts ...string) (text string) {
		for range 1 + random.IntN(n) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 1500 {
		query := Query{
			Pattern:    some(4, "a", "B", "k", "ab", "я", "Яб", "\uFFFD", ".", "a*", "(ab|1)", "(Я|k)+", "[0-9]{2}", "[^a]", "[aя]{2,}", "^", "$", "b?", "|", "(?i:s)"),
			IgnoreCase: random.IntN(2) == 0, Context: random.IntN(3), Limit: 10_000,
		}
		// The first line is longer than what the decoder holds back, so that the small writes reach the scanner.
		content := strings.Repeat("=", 8<<10) + "\n" + some(60, "a", "A", "b", "B", "K", "\u212a", "\u017f", "я", "Я", "б", "1", "2", "\xff", "\n", "\n", "\r\n")
		re := regexp.MustCompile(map[bool]string{true: "(?i)"}[query.IgnoreCase] + query.Pattern)
		lines := slices.Collect(bytes.Lines([]byte(content)))
		var matches []bool
		for _, line := range lines {
			matches = append(matches, re.Match(bytes.TrimRight(line, "\r\n")))
		}
		var want, got []string
		for i := range lines {
			if slices.Contains(matches[max(0, i-query.Context):min(len(lines), i+query.Context+1)], true) {
				want = append(want, fmt.Sprint(i+1, matches[i]))
			}
		}
		for _, line := range find(t, oneFile{content, 1 + random.IntN(40)}, query).Lines {
			got = append(got, fmt.Sprint(line.Number, !line.Context))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("%+v in %q:\n%s", query, content[8<<10:], diff)
		}
	}
}

func TestANeedleAdaptsToItsTextAndMissesNothing(t *testing.T) {
	// The 7 is rare in code, and is on every line here.
	const lines, every = 20_000, 997
	var text strings.Builder
	for i := range lines {
		if text.WriteString("7777 77"); i%every == 0 {
			text.WriteString("id_77")
		}
		text.WriteByte('\n')
	}
	s, err := Compile(Query{Pattern: "id_77"})
	check.Must(t, err)
	result, err := s.Run(t.Context(), oneFile{text.String(), 10_000}, "/f", "f")
	check.Must(t, err)
	check.Equal(t, len(result.Lines), lines/every+1)
	for i, line := range result.Lines {
		check.Equal(t, line.Number, i*every+1)
	}
	if misses := s.scanner.pattern.filter.needles[0].misses; misses > 2*sampleSize {
		t.Errorf("it stopped %d times in vain", misses)
	}
}
