package landlock

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestRulesGiveAllButTheirExceptions(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"image/f", "image/keys/f", "data/own/f", "data/other/f"} {
		check.Must(t, errors.Join(os.MkdirAll(filepath.Dir(at(name)), 0o755), os.WriteFile(at(name), nil, 0o644)))
	}
	check.Must(t, errors.Join(os.Symlink("keys", at("image/link")), os.Symlink("other", at("data/swapped"))))
	read := func(name string) error { _, err := os.ReadFile(at(name)); return err }
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // The confined thread ends with this goroutine.
		if err := Restrict([]Rule{
			{Path: dir, Access: Read, Except: []string{at("image/keys"), at("data")}},
			{Path: at("data/own"), Access: All},
			{Path: at("data/swapped"), Access: All},
		}); err != nil {
			t.Error(err)
		}
		if err := errors.Join(read("image/f"), os.Rename(at("data/own/f"), at("data/own/g"))); err != nil {
			t.Error(err)
		}
		for i, err := range []error{read("image/keys/f"), read("image/link/f"), read("data/other/f"), os.Truncate(at("image/f"), 0), os.Remove(at("data/other/f"))} {
			if !errors.Is(err, fs.ErrPermission) {
				t.Errorf("attempt %d gave %v", i, err)
			}
		}
	}()
	<-done
}

func TestAnExceptionWithAStarHidesWhatItMatches(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"coder.env", "other.env", "notes"} {
		check.Must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	granted := Rule{Except: []string{dir + "/*.env"}}.expand(dir)
	check.Equal(t, strings.Join(granted, " "), dir+"/notes")
}
