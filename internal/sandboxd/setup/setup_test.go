package setup

import (
	"os"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestAnEntryIsAddedOnceUnderAFreeName(t *testing.T) {
	for before, want := range map[string]string{
		"":                  "hermes:x:7:\n",
		"root:x:0:":         "root:x:0:\nhermes:x:7:\n",
		"hermes:x:1:\n":     "hermes:x:1:\nhermes7:x:7:\n",
		"# note\nlp:x:7:\n": "# note\nlp:x:7:\n",
	} {
		file := t.TempDir() + "/group"
		check.Must(t, os.WriteFile(file, []byte(before), 0o600))
		check.Must(t, addEntry(file, 7, ""))
		check.Must(t, addEntry(file, 7, ""))
		got, err := os.ReadFile(file)
		check.Must(t, err)
		check.Equal(t, string(got), want)
	}
}

func TestGitsOwnSettingsStay(t *testing.T) {
	file := t.TempDir() + "/gitconfig"
	check.Must(t, os.WriteFile(file, []byte("[user]\nname = a"), 0o600))
	check.Must(t, trustGit(file))
	check.Must(t, trustGit(file))
	got, err := os.ReadFile(file)
	check.Must(t, err)
	check.Equal(t, string(got), "[user]\nname = a\n[safe]\n\tdirectory = *\n")
}
