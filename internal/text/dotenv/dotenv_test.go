package dotenv

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/internal/sys/safefile"
)

func TestFilesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"A=b":                          "b",
		"\uFEFFA=b\r\n":                "b",
		"\xff\xfeA\x00=\x00b\x00":      "b",
		"# note\n\n  export\tA = b  ":  "b",
		"export A\nA=b":                "b",
		"A=first\nA=last":              "last",
		"A=":                           "",
		"A= # none yet":                "",
		"A=b # note":                   "b",
		"A=#b#c":                       "#b#c",
		"A=$2y$10$x${HOME}$(id)":       "$2y$10$x${HOME}$(id)",
		"A=b==":                        "b==",
		"A=it's two words":             "it's two words",
		`A=C:\new`:                     `C:\new`,
		`A='$b \n # "c"' # note`:       `$b \n # "c"`,
		`A="$b # \"c\"\n\\ \$ \d"#x`:   "$b # \"c\"\n\\ $ \\d",
		"A=\"one\r\nB=two\"\r\n# note": "one\nB=two",
	} {
		if got, err := Parse([]byte(text)); err != nil || !maps.Equal(got, map[string]string{"A": want}) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestAnErrorGivesTheLineAndNeverTheValue(t *testing.T) {
	for _, line := range []string{"hunter2", "A: hunter2", "A='hunter2", `A="hunter"2`, "hunter 2=x", "=hunter2", "A=hunter\x002"} {
		_, err := Parse([]byte("B=\"two\nlines\"\n" + line + "\n"))
		if e, ok := errors.AsType[*Error](err); !ok || e.Line != 3 || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestLoadRefusesWhatIsNotASmallFile(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600), os.WriteFile(filepath.Join(dir, "big"), make([]byte, 2<<20), 0o600)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{"missing": fs.ErrNotExist, "pipe": safefile.ErrNotRegular, "big": safefile.ErrTooLarge} {
		if _, err := Load(filepath.Join(dir, name)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestEditsKeepEverythingElse(t *testing.T) {
	for _, c := range []struct{ before, set, unset string }{
		{"", "A='x y'\n", ""},
		{"# c\nB = 1", "# c\nB = 1\nA='x y'\n", "# c\nB = 1"},
		{"export A=old # why\r\nB=1\r\n", "export A='x y' # why\r\nB=1\r\n", "B=1\r\n"},
		{"A=\"one\ntwo\"\nB=1\nA=again\n", "A='x y'\nB=1\nA='x y'\n", "B=1\n"},
	} {
		if got, err := Set([]byte(c.before), "A", "x y"); err != nil || string(got) != c.set {
			t.Errorf("set in %q: got %q, %v", c.before, got, err)
		}
		if got, found, err := Unset([]byte(c.before), "A"); err != nil || string(got) != c.unset || found != (c.unset != c.before) {
			t.Errorf("unset in %q: got %q, %t, %v", c.before, got, found, err)
		}
	}
}

func TestSetRefusesWhatCouldNotBeReadBack(t *testing.T) {
	for name, value := range map[string]string{"1A": "x", "A B": "x", "A\nB": "x", "": "x", "NUL": "a\x00", "BIG": strings.Repeat("x", safefile.Limit)} {
		if _, err := Set(nil, name, value); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

// FuzzParse checks that any readable file takes any value, and keeps its others.
func FuzzParse(f *testing.F) {
	f.Add("export A='b'#c\r\nB=\"d\\n\"\n", "it's $x # \\ \"y\"\r\n")
	f.Add("A= # c\nB=1", "plain")
	f.Add("A=\"x\"#c", "")
	f.Fuzz(func(t *testing.T, text, value string) {
		want, err := Parse([]byte(text))
		if err != nil || strings.ContainsRune(value, 0) {
			return
		}
		want["A"] = value
		edited, err := Set([]byte(text), "A", value)
		if got, parseErr := Parse(edited); err != nil || parseErr != nil || !maps.Equal(got, want) {
			t.Fatalf("%q became %q (%v), read as %q (%v)", text, edited, err, got, parseErr)
		}
	})
}
