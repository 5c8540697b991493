package boundaries

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

const (
	module = "hermes-supervisor/"
	root   = "../../.."
)

// pkg is the part of `go list -json` that the rules need.
type pkg struct {
	ImportPath, Dir string
	Imports, Deps   []string
	Standard        bool
	Module          struct {
		Path string
		Main bool
	}
}

func goCommand(t *testing.T, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // The programs are shipped without cgo.
	out, err := cmd.Output()
	check.Must(t, err)
	return out
}

// listPackages returns our packages and all that they link, with our module's name removed from every path.
func listPackages(t *testing.T) map[string]pkg {
	t.Helper()
	// Reading a folder makes `go test` drop its cached result when anything in the folder changes.
	watch := func(dir string) {
		_, err := os.ReadDir(dir)
		check.Must(t, err)
	}
	watch(root)
	watch(root + "/cmd")
	watch(root + "/internal")

	out := goCommand(t, "list", "-deps", "-json=ImportPath,Dir,Imports,Deps,Standard,Module", "./...")
	packages := map[string]pkg{}
	for decoder := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(out, []byte(`"`+module), []byte(`"`)))); decoder.More(); {
		var p pkg
		check.Must(t, decoder.Decode(&p))
		if packages[p.ImportPath] = p; p.Module.Main {
			watch(p.Dir)
		}
	}
	return packages
}

// patterns is a list of entries from the rules, which remembers the entries that have matched.
type patterns struct {
	entries []string
	matched map[string]bool
}

func newPatterns(list string) patterns {
	return patterns{entries: strings.Fields(list), matched: map[string]bool{}}
}

// match returns the most specific entry that matches path, or "".
func (p patterns) match(path string) (longest string) {
	for _, entry := range p.entries {
		top, below := strings.CutSuffix(entry, "/...")
		if (path == top || below && strings.HasPrefix(path, top+"/")) && len(top) > len(strings.TrimSuffix(longest, "/...")) {
			longest = entry
		}
	}
	p.matched[longest] = true
	return longest
}

func (p patterns) unmatched() []string {
	return slices.DeleteFunc(slices.Clone(p.entries), func(entry string) bool { return p.matched[entry] })
}

func (p patterns) requireAllMatched(t *testing.T) {
	t.Helper()
	for _, entry := range p.unmatched() {
		t.Errorf("the entry %s matches nothing; remove it from rules_test.go", entry)
	}
}

func TestPatterns(t *testing.T) {
	p := newPatterns("a/... a/b/c d unused")
	for path, want := range map[string]string{"a": "a/...", "a/b": "a/...", "a/b/c": "a/b/c", "ab": "", "d": "d", "d/e": ""} {
		check.Equal(t, p.match(path), want)
	}
	check.Equal(t, strings.Join(p.unmatched(), " "), "unused")
}
