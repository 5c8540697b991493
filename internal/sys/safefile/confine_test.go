package safefile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/testutil/check"
)

// confinedVolume has the profiles a and b, each with the file dir/file, which holds the profile's name.
func confinedVolume(t *testing.T) (volume, a, b string) {
	t.Helper()
	volume = t.TempDir()
	for _, name := range []string{"a", "b"} {
		check.Must(t, os.MkdirAll(filepath.Join(volume, "profiles", name, "dir"), 0o755))
		check.Must(t, os.WriteFile(filepath.Join(volume, "profiles", name, "dir/file"), []byte(name), 0o600))
	}
	t.Cleanup(safefile.Confine(volume))
	return volume, volume + "/profiles/a", volume + "/profiles/b"
}

// uses calls each function on something in a folder that holds "file".
func uses() map[string]func(dir string) error {
	return map[string]func(string) error{
		"Read":         func(dir string) error { _, err := safefile.Read(dir + "/file"); return err },
		"EvalSymlinks": func(dir string) error { _, err := safefile.EvalSymlinks(dir); return err },
		"Stat":         func(dir string) error { _, err := safefile.Stat(dir + "/file"); return err },
		"ReadDir":      func(dir string) error { _, err := safefile.ReadDir(dir); return err },
		"Write":        func(dir string) error { return safefile.Write(dir+"/file", []byte("new"), 0o600) },
		"WriteFile":    func(dir string) error { return safefile.WriteFile(dir+"/file", []byte("new"), 0o600) },
		"Chmod":        func(dir string) error { return safefile.Chmod(dir+"/file", 0o644) },
		"MakeDirs":     func(dir string) error { return safefile.MakeDirs(dir + "/new") },
		"MkdirAll":     func(dir string) error { return safefile.MkdirAll(dir+"/new/deep", 0o700) },
		"Remove":       func(dir string) error { return safefile.Remove(dir + "/file") },
		"RemoveAll":    func(dir string) error { return safefile.RemoveAll(dir + "/file") },
		"Rename":       func(dir string) error { return safefile.Rename(dir+"/file", dir+"/moved") },
		"OpenRoot": func(dir string) error {
			root, err := safefile.OpenRoot(dir)
			if err == nil {
				err = errors.Join(root.Remove("file"), root.Close())
			}
			return err
		},
	}
}

func checkUntouched(t *testing.T, dir, text string) {
	t.Helper()
	entries, _ := os.ReadDir(dir)
	data, _ := os.ReadFile(dir + "/file")
	if info, err := os.Stat(dir + "/file"); err != nil || len(entries) != 1 || string(data) != text || info.Mode() != 0o600 {
		t.Errorf("%s was changed: %v, %q, %v", dir, entries, data, err)
	}
}

func TestConfineFollowsLinksOnlyWithinAProfile(t *testing.T) {
	for name, use := range uses() {
		t.Run(name, func(t *testing.T) {
			volume, a, b := confinedVolume(t)
			outside := t.TempDir()
			check.Must(t, os.WriteFile(outside+"/file", []byte("outside"), 0o600))
			for link, target := range map[string]string{
				a + "/relative": "../b/dir", a + "/absolute": b + "/dir", a + "/round": "dir/../../b/dir",
				volume + "/default": outside, volume + "/profiles/c": outside,
			} {
				check.Must(t, os.Symlink(target, link))
				if err := use(link); !errors.Is(err, safefile.ErrLeavesProfile) || !strings.Contains(err.Error(), link) {
					t.Errorf("through %s: %v", link, err)
				}
			}
			checkUntouched(t, b+"/dir", "b")
			checkUntouched(t, outside, "outside")

			check.Must(t, os.Symlink("dir", a+"/inside"))
			check.Must(t, use(a+"/inside"))
			check.Must(t, os.Symlink(outside, outside+"/self"))
			check.Must(t, use(outside+"/self"))
		})
	}
}

func TestConfineRefusesALinkInPlaceOfTheFile(t *testing.T) {
	_, a, b := confinedVolume(t)
	check.Must(t, os.Symlink("../b/dir/file", a+"/file"))
	for _, name := range []string{"Read", "Stat", "WriteFile", "Chmod"} {
		if err := uses()[name](a); !errors.Is(err, safefile.ErrLeavesProfile) {
			t.Errorf("%s: %v", name, err)
		}
	}
	check.Must(t, uses()["Write"](a)) // It replaces the link.
	checkUntouched(t, b+"/dir", "b")
}

func TestConfineKeepsErrorsAsTheyWere(t *testing.T) {
	_, a, _ := confinedVolume(t)
	if err := safefile.Remove(a + "/dir/missing"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), a+"/dir/missing") {
		t.Errorf("Remove: %v", err)
	}
	check.Must(t, safefile.RemoveAll(a+"/missing/too"))
	if err := safefile.MkdirAll(a+"/dir/file", 0o700); !errors.Is(err, unix.ENOTDIR) {
		t.Errorf("MkdirAll: %v", err)
	}
}

func TestConfineHoldsWhileAFolderIsSwapped(t *testing.T) {
	_, a, b := confinedVolume(t)
	check.Must(t, os.Symlink("../b/dir", a+"/link"))
	var stop atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for !stop.Load() {
			_ = unix.Renameat2(unix.AT_FDCWD, a+"/dir", unix.AT_FDCWD, a+"/link", unix.RENAME_EXCHANGE)
		}
	})
	for passed, refused := 0, 0; passed < 200 || refused < 200; {
		if data, _ := safefile.Read(a + "/dir/file"); string(data) == "b" {
			t.Error("read the other profile's file")
			break
		}
		if errors.Is(errors.Join(safefile.Chmod(a+"/dir/file", 0o644), safefile.MkdirAll(a+"/dir/new", 0o700)), safefile.ErrLeavesProfile) {
			refused++
		} else {
			passed++
		}
	}
	stop.Store(true)
	swapper.Wait()
	checkUntouched(t, b+"/dir", "b")
}
