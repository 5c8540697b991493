package export

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func file(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644} }

func link(name, target string) tar.Header {
	return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
}

func hardLink(name, target string) tar.Header {
	return tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: target}
}

func tarOf(t *testing.T, headers ...tar.Header) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, h := range headers {
		check.Must(t, w.WriteHeader(&h))
	}
	_ = w.Close() // An entry may claim more than it holds.
	return data.Bytes()
}

func unpack(t *testing.T, dir string, data []byte) (Report, error) {
	return Unpack(t.Context(), bytes.NewReader(data), Target{
		Dir: dir, Accept: func(string) error { return nil }, Exclude: func(string) string { return "" },
	})
}

func leftOut(r Report) (paths []string) {
	for _, o := range r.LeftOut {
		paths = append(paths, o.Path)
	}
	return paths
}

func TestAFolderComesBackAsItWas(t *testing.T) {
	home, outside, copied := t.TempDir(), t.TempDir(), t.TempDir()
	const workspace = "/sandboxes/docker/default/workspace/"
	script := workspace + "odd \n\xff" + strings.Repeat("n", 200)
	then := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	check.Must(t, errors.Join(
		os.MkdirAll(home+workspace+"empty", 0o755),
		os.WriteFile(home+script, []byte("work"), 0o750),
		os.Chtimes(home+script, then, then),
		os.WriteFile(outside+"/file", []byte("from outside"), 0o644),
		os.Symlink(outside, home+workspace+"out"),
		os.Symlink(outside+"/file", home+"/config.yaml"),
		syscall.Mkfifo(home+workspace+"pipe", 0o644),
	))
	var data bytes.Buffer
	report, err := Pack(t.Context(), &data, Source{
		Name: "coder", Home: home, Sandboxes: "sandboxes", Follow: []string{"config.yaml"},
		Exclude: func(string, fs.FileInfo) string { return "" },
	})
	check.Must(t, err)
	if report.Files != 2 || !slices.Equal(leftOut(report), []string{workspace[1:] + "pipe"}) {
		t.Errorf("got %+v", report)
	}
	_, err = unpack(t, copied, data.Bytes())
	check.Must(t, err)
	for name, want := range map[string]string{script: "work", "/config.yaml": "from outside"} {
		if got, err := os.ReadFile(copied + name); err != nil || string(got) != want {
			t.Errorf("%q holds %q: %v", name, got, err)
		}
	}
	if info, err := os.Lstat(copied + script); err != nil || info.Mode() != 0o750 || !info.ModTime().Equal(then) {
		t.Errorf("got %v, %v", info, err)
	}
	if target, _ := os.Readlink(copied + workspace + "out"); target != outside {
		t.Errorf("the link leads to %q", target)
	}
	_, err = os.Stat(copied + workspace + "empty")
	check.Must(t, err)
}

func TestAnEntrySwappedForALinkNeverLeadsToTheSecrets(t *testing.T) {
	home := t.TempDir()
	check.Must(t, errors.Join(os.Mkdir(home+"/work", 0o755), os.WriteFile(home+"/work/f", nil, 0o644), os.WriteFile(home+"/.env", []byte("hunter2"), 0o600)))
	var data bytes.Buffer
	_, err := Pack(t.Context(), &data, Source{Name: "coder", Home: home, Exclude: func(path string, _ fs.FileInfo) string {
		if path == "work/f" { // The entry has been checked, and is about to be opened.
			check.Must(t, errors.Join(os.Remove(home+"/work/f"), os.Symlink("../.env", home+"/work/f")))
		}
		return map[string]string{".env": "secrets"}[path]
	}})
	if err == nil || bytes.Contains(data.Bytes(), []byte("hunter2")) {
		t.Errorf("the link was followed: %v", err)
	}
}

func TestAnArchiveCannotWriteOutsideItsProfile(t *testing.T) {
	parent := t.TempDir()
	for name, headers := range map[string][]tar.Header{
		"up":                   {file("p/../../planted")},
		"sideways":             {file("p/a"), file("p/../other/planted")},
		"absolute":             {file(parent + "/planted")},
		"through a link":       {link("p/l", parent), file("p/l/planted")},
		"onto a link":          {link("p/l", parent+"/planted"), file("p/l")},
		"a link through one":   {link("p/l", parent), link("p/l/planted", "x")},
		"a hard link":          {hardLink("p/h", "../planted")},
		"two top folders":      {file("p/a"), file("q/a")},
		"no top folder":        {file("config.yaml")},
		"larger than the disk": {{Name: "p/huge", Typeflag: tar.TypeReg, Size: 1 << 60}},
	} {
		dir, err := os.MkdirTemp(parent, "profile")
		check.Must(t, err)
		if _, err := unpack(t, dir, tarOf(t, headers...)); err == nil {
			t.Errorf("%s: accepted", name)
		}
		check.Must(t, os.RemoveAll(dir))
		if entries, _ := os.ReadDir(parent); len(entries) > 0 {
			t.Fatalf("%s: wrote %v", name, entries)
		}
	}
}

func TestDevicesSetuidBitsAndHarmfulLinksAreDropped(t *testing.T) {
	dir := t.TempDir()
	report, err := unpack(t, dir, tarOf(t,
		tar.Header{Name: "./", Typeflag: tar.TypeDir},
		tar.Header{Name: "./p/su", Typeflag: tar.TypeReg, Mode: 0o6755},
		tar.Header{Name: "./p/null", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3},
		hardLink("p/twin", "p/su"), link("p/alias", "su"),
		link("p/a/up", "../.."), link("p/.env", "a/up"), link("p/sandboxes/docker/default/workspace", "../../.."),
	))
	check.Must(t, err)
	if got := leftOut(report); !slices.Equal(got, []string{"null", ".env", "sandboxes/docker/default/workspace"}) {
		t.Errorf("left out %q", got)
	}
	for _, name := range leftOut(report) {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			t.Errorf("%s was made", name)
		}
	}
	for _, name := range []string{"su", "twin", "alias"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode() != 0o755 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestADamagedArchiveIsRefusedWhereverItIsCut(t *testing.T) {
	var whole bytes.Buffer
	w := gzip.NewWriter(&whole)
	_, err := w.Write(tarOf(t, link("p/a/x", "x"), link("p/a/y", "y")))
	check.Must(t, errors.Join(err, w.Close()))
	for size := range whole.Len() + 1 {
		if _, err := unpack(t, t.TempDir(), whole.Bytes()[:size]); (err == nil) != (size == whole.Len()) {
			t.Errorf("%d of %d bytes: %v", size, whole.Len(), err)
		}
	}
}

func TestAPlainTarIsRefusedWhenItIsCutBetweenEntries(t *testing.T) {
	whole := tarOf(t, file("p/a"), file("p/b"))
	for size := 0; size <= len(whole); size += 256 {
		if _, err := unpack(t, t.TempDir(), whole[:size]); (err == nil) != (size == len(whole)) {
			t.Errorf("%d of %d bytes: %v", size, len(whole), err)
		}
	}
}
