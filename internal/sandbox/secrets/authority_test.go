package secrets

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func certificateOf(home string) string {
	authority, err := OpenAuthority(home)
	if err != nil {
		return err.Error()
	}
	return string(authority.Certificate())
}

func TestAProfileHasOneAuthorityOfItsOwn(t *testing.T) {
	home, got := t.TempDir(), make([]string, 8)
	var racing sync.WaitGroup
	for i := range got {
		racing.Go(func() { got[i] = certificateOf(home) })
	}
	racing.Wait()
	for _, certificate := range got {
		check.Equal(t, certificate, certificateOf(home))
	}
	check.Contains(t, got[0], "BEGIN CERTIFICATE")
	check.Equal(t, strings.Contains(got[0], "KEY-"), false)
	check.Equal(t, certificateOf(t.TempDir()) == got[0], false)
	files, err := os.ReadDir(filepath.Dir(paths.EgressAuthority(home)))
	check.Must(t, err)
	check.Equal(t, len(files), 1)
	info, err := files[0].Info()
	check.Must(t, err)
	check.Equal(t, fmt.Sprint(info.Mode()), "-rw-------")
}

func TestAnAuthorityThatIsDamagedOrLinkedIsNotUsed(t *testing.T) {
	other := t.TempDir()
	check.Contains(t, certificateOf(other), "BEGIN CERTIFICATE")
	for name, plant := range map[string]func(path string) error{
		"an empty file": func(path string) error { return os.WriteFile(path, nil, 0o600) },
		"a linked file": func(path string) error { return os.Symlink(paths.EgressAuthority(other), path) },
		"a linked folder": func(path string) error {
			check.Must(t, os.Remove(filepath.Dir(path)))
			return os.Symlink(filepath.Dir(paths.EgressAuthority(other)), filepath.Dir(path))
		},
	} {
		home := t.TempDir()
		path := paths.EgressAuthority(home)
		check.Must(t, os.Mkdir(filepath.Dir(path), 0o700))
		check.Must(t, plant(path))
		check.Contains(t, name+": "+certificateOf(home), "cannot use the certificate authority in "+path)
	}
}
