package secrets

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func TestAFileOfRootsIsReadAsPeopleSaveIt(t *testing.T) {
	home := t.TempDir()
	authority, err := OpenAuthority(home)
	check.Must(t, err)
	withKey, err := os.ReadFile(paths.EgressAuthority(home))
	check.Must(t, err)
	clean := string(authority.Certificate())
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	check.Must(t, err)
	s, err := settings.Parse(home, []byte("terminal: {egress_ca_files: [ca.crt]}"), nil, func(string) (string, bool) { return "", false })
	check.Must(t, err)
	read := func(text string) (string, error) {
		check.Must(t, os.WriteFile(filepath.Join(home, "ca.crt"), []byte(text), 0o600))
		roots, err := egress.FileRoots(s)
		return string(roots), err
	}
	for _, text := range []string{
		clean, string(withKey), string(authority.pair.Leaf.Raw), wide, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"subject=CN = Corp\n  " + strings.ReplaceAll(clean, "\n", " \n  "), strings.ReplaceAll(clean, "\n", " "),
	} {
		roots, err := read(text)
		check.Must(t, err)
		check.Equal(t, roots, clean)
	}
	roots, err := read(strings.TrimSpace(clean) + clean)
	check.Must(t, err)
	check.Equal(t, roots, clean+clean)
	for text, reason := range map[string]string{
		"": "no certificate", "<html>": "no certificate", clean + clean[:200]: "certificate 2 is cut short", strings.Replace(clean, "MII", "AAA", 1): "certificate 1 cannot be used",
	} {
		_, err := read(text)
		check.Contains(t, fmt.Sprint(err), "terminal.egress_ca_files", "ca.crt", reason)
	}
}
