package tarstream

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func tarOf(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, header := range headers {
		check.Must(t, w.WriteHeader(&header))
		_, err := w.Write(make([]byte, header.Size))
		check.Must(t, err)
	}
	check.Must(t, w.Close())
	return &data
}

func folder(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}
}
func file(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o4755, Size: 9}
}

func link(kind byte, name, target string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: target}
}

func TestAnArchiveWritesNothingBesideItsDestination(t *testing.T) {
	for name, headers := range map[string]func(dir string) []tar.Header{
		"dots":         func(string) []tar.Header { return []tar.Header{folder("top"), file("top/../victim")} },
		"more dots":    func(string) []tar.Header { return []tar.Header{folder(".."), file("../../victim")} },
		"second top":   func(string) []tar.Header { return []tar.Header{folder("top"), file("victim")} },
		"after a file": func(string) []tar.Header { return []tar.Header{file("top"), file("victim")} },
		"absolute":     func(dir string) []tar.Header { return []tar.Header{folder("."), file(dir + "/victim")} },
		"top is a link": func(string) []tar.Header {
			return []tar.Header{link(tar.TypeSymlink, "top", "."), file("top/victim")}
		},
		"through a link": func(string) []tar.Header {
			return []tar.Header{folder("top"), link(tar.TypeSymlink, "top/up", ".."), file("top/up/victim")}
		},
		"onto a link": func(dir string) []tar.Header {
			return []tar.Header{folder("top"), link(tar.TypeSymlink, "top/l", dir+"/victim"), file("top/l")}
		},
		"folder swapped for a link": func(dir string) []tar.Header {
			return []tar.Header{folder("top"), folder("top/d"), link(tar.TypeSymlink, "top/d", dir+"/victim")}
		},
		"hard link": func(string) []tar.Header {
			return []tar.Header{folder("top"), link(tar.TypeLink, "top/l", "top/../victim"), file("top/l")}
		},
		"device": func(string) []tar.Header {
			return []tar.Header{folder("top"), {Typeflag: tar.TypeChar, Name: "top/null", Devmajor: 1, Devminor: 3}, file("top/setuid")}
		},
	} {
		for _, unpack := range []func(*bytes.Buffer, string) error{
			func(r *bytes.Buffer, to string) error { return UnpackAs(r, to) },
			func(r *bytes.Buffer, to string) error { return Unpack(r, to) },
		} {
			dir := t.TempDir()
			check.Must(t, os.WriteFile(dir+"/victim", []byte("mine"), 0o600))
			_ = unpack(tarOf(t, headers(dir)...), dir+"/copy") // Refusing it is as good as containing it.
			text, _ := os.ReadFile(dir + "/victim")
			entries, _ := os.ReadDir(dir)
			entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "copy" })
			if info, err := os.Stat(dir + "/victim"); err != nil || info.Mode() != 0o600 || string(text) != "mine" || len(entries) != 1 {
				t.Errorf("%s: the victim holds %q, among %v", name, text, entries)
			}
			check.Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
				if err == nil && info.Mode()&(fs.ModeSetuid|fs.ModeDevice) != 0 {
					t.Errorf("%s: made %s with mode %v", name, path, info.Mode())
				}
				return err
			}))
		}
	}
}

func TestALinkLeftByAnEarlierCopyIsNotFollowed(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	check.Must(t, os.Symlink(elsewhere, dir+"/folder"))
	check.Must(t, os.Symlink(elsewhere+"/new", dir+"/file"))
	if UnpackAs(tarOf(t, folder("top"), file("top/new")), dir+"/folder") == nil {
		t.Error("a folder was unpacked through a link")
	}
	check.Must(t, UnpackAs(tarOf(t, file("top")), dir+"/file"))
	if entries, _ := os.ReadDir(elsewhere); len(entries) > 0 {
		t.Errorf("wrote %v", entries)
	}
}

func TestAnArchiveCutShortLeavesTheOldFileWhole(t *testing.T) {
	dir := t.TempDir()
	check.Must(t, os.WriteFile(dir+"/file", []byte("old"), 0o600))
	cut := tarOf(t, file("file"))
	cut.Truncate(515)
	err := Unpack(cut, dir)
	text, _ := os.ReadFile(dir + "/file")
	if entries, _ := os.ReadDir(dir); err == nil || string(text) != "old" || len(entries) != 1 {
		t.Fatalf("error %v, content %q, entries %v", err, text, entries)
	}
}
