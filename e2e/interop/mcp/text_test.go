package mcp_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"hermes-supervisor/internal/testutil/check"
)

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// piece is some bytes of a file, and what a model sees of them.
type piece struct{ raw, seen string }

type encoding struct {
	mark    string
	encode  func(string) string
	invalid []string
}

func inUTF16(order binary.AppendByteOrder) encoding {
	encode := func(text string) string {
		var raw []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			raw = order.AppendUint16(raw, unit)
		}
		return string(raw)
	}
	return encoding{encode("\uFEFF"), encode, []string{string(order.AppendUint16(nil, 0xdc00))}}
}

func (e encoding) randomPieces(random *rand.Rand) []piece {
	all := []piece{{e.encode("\r\n"), "\n"}, {e.encode("\r\n"), "\n"}}
	for _, text := range []string{"\n", "\n", "a", "B", " ", "\t", "я", "é", "e\u0301", "😀", "中", "\u00a0", "\u2028", "\f", "\x1b", "\r.", "\uFFFD", "(", "*", `\`, "$", "[", "'", "-"} {
		all = append(all, piece{e.encode(text), text})
	}
	for _, raw := range e.invalid {
		all = append(all, piece{raw, "\uFFFD"})
	}
	pieces := make([]piece, 1+random.IntN(60))
	for i := range pieces {
		pieces[i] = all[random.IntN(len(all))]
	}
	return pieces
}

func join(pieces []piece) (whole piece) {
	for _, p := range pieces {
		whole = piece{whole.raw + p.raw, whole.seen + p.seen}
	}
	return whole
}

func TestWhateverIsReadCanBeFoundAndPatchedAndTheRestStays(t *testing.T) {
	f, c := connect(t)
	c.OK(t, "terminal", `{"command": "touch plain linked; ln linked twin; chown 1234:5678 plain linked; chmod 751 plain linked"}`)
	same := func(text string) string { return text }
	latin1 := []string{"\xe9", "\xfc"}
	encodings := []encoding{{"", same, latin1}, {"\uFEFF", same, latin1}, inUTF16(binary.LittleEndian), inUTF16(binary.BigEndian)}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		e := encodings[random.IntN(len(encodings))]
		pieces, name := e.randomPieces(random), []string{"plain", "linked"}[seed%2]
		path, whole := f.Workspace()+"/"+name, join(pieces)
		check.Must(t, os.WriteFile(path, []byte(e.mark+whole.raw), 0))

		lines := strings.Split(strings.TrimSuffix(whole.seen, "\n"), "\n")
		var numbered []string
		for i, line := range lines {
			numbered = append(numbered, fmt.Sprintf("%d\t%s", i+1, line))
		}
		check.Equal(t, c.OK(t, "read_file", fmt.Sprintf(`{"path": %q}`, name)), strings.Join(numbered, "\n"))

		n := random.IntN(len(lines))
		match := fmt.Sprintf("%s:%d:%s", name, n+1, lines[n])
		c.OK(t, "search_files", fmt.Sprintf(`{"path": %q, "pattern": %s}`, name, quote("^"+regexp.QuoteMeta(lines[n])+"$")), match)
		if lines[n] != "" {
			c.OK(t, "search_files", fmt.Sprintf(`{"pattern": %s, "literal": true, "ignore_case": true, "limit": 999}`, quote(strings.ToUpper(lines[n]))), match)
		}

		// The old text grows until it is there only once. The edit marks both of its ends, or replaces one piece.
		from := random.IntN(len(pieces))
		to := from + 1 + random.IntN(len(pieces)-from)
		for old := join(pieces[from:to]).seen; strings.Index(whole.seen, old) != strings.LastIndex(whole.seen, old); old = join(pieces[from:to]).seen {
			from, to = max(0, from-1), min(len(pieces), to+1)
		}
		old, mark := join(pieces[from:to]), piece{e.encode("§"), "§"}
		edited := join([]piece{mark, old, mark})
		if at := from + random.IntN(to-from); random.IntN(2) == 0 {
			edited = join([]piece{join(pieces[from:at]), mark, join(pieces[at+1 : to])})
		}
		c.OK(t, "patch", fmt.Sprintf(`{"path": %q, "old_string": %s, "new_string": %s}`, name, quote(old.seen), quote(edited.seen)))
		got, err := os.ReadFile(path)
		check.Must(t, err)
		if want := e.mark + join(pieces[:from]).raw + edited.raw + join(pieces[to:]).raw; string(got) != want {
			t.Fatalf("seed %d: %q for %q\n got %q\nwant %q", seed, edited.seen, old.seen, got, want)
		}
		var stat syscall.Stat_t
		check.Must(t, syscall.Stat(path, &stat))
		check.Equal(t, fmt.Sprintf("%o %d:%d %d", stat.Mode&0o7777, stat.Uid, stat.Gid, stat.Nlink), fmt.Sprint("751 1234:5678 ", 1+seed%2))
	}
}

func TestSearchReadsOrdinaryTextAndNames(t *testing.T) {
	_, c := connect(t)
	c.OK(t, "terminal", `{"command": `+quote(`mkdir docs; printf '\357\273\277import os\r\nf(x)\r\n' > config.py; echo Привет > AGENTS.md; ln -s AGENTS.md CLAUDE.md
		ln -s docs manual; ln -s gone broken; mkfifo pipe; printf 'a\nb\nc\nd\na\n' > docs/Ü.txt; export PATH=/nowhere LC_ALL=C`)+`}`)
	for args, want := range map[string]string{
		`"pattern": "привет", "ignore_case": true`:                 "AGENTS.md:1:Привет\nCLAUDE.md:1:Привет",
		`"pattern": "^import os$"`:                                 "config.py:1:import os",
		`"pattern": "f(x)", "literal": true`:                       "config.py:2:f(x)",
		`"pattern": "^a", "context": 1, "path": "manual"`:          "manual/Ü.txt:1:a\nmanual/Ü.txt-2-b\n--\nmanual/Ü.txt-4-d\nmanual/Ü.txt:5:a",
		`"pattern": "CLAUDE.md", "target": "files"`:                "CLAUDE.md",
		`"pattern": "{broken,manual}", "target": "files"`:          "broken\nmanual",
		`"pattern": "ü.*", "target": "files", "ignore_case": true`: "docs/Ü.txt",
		`"pattern": "*", "target": "files", "file_glob": "*.py"`:   "config.py",
		`"pattern": "config", "target": "files"`:                   "config.py\n[no file has exactly that name; these names contain it]",
		`"pattern": "docs", "target": "files"`:                     "docs/\n[no file has exactly that name; these names contain it]",
		`"pattern": "\\<os\\>"`:                                    "config.py:1:import os\n[\\< and \\> were taken as the edges of a word]",
	} {
		check.Equal(t, c.OK(t, "search_files", "{"+args+"}"), want)
	}
	c.OK(t, "search_files", `{"pattern": "f(x)"}`, "no matches", "literal=true", "links to folders", "manual")
	c.OK(t, "search_files", `{"pattern": "os", "file_glob": "py"}`, "no file matches file_glob")
	c.OK(t, "search_files", `{"pattern": ".*\\.py$", "target": "files"}`, "is a glob")
	c.Fails(t, "search_files", `{"pattern": "import(?= os)"}`, "lookahead")
}
