package harness

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// Data is a data volume. Several containers may use it, one after another or at the same time.
type Data struct {
	// Source is the host path or volume name to give to -v.
	Source string
	// Dir is where its files are on the host.
	Dir string
}

// BindData returns an empty folder on the host that belongs to root.
func BindData(t testing.TB) *Data {
	t.Helper()
	dir := t.TempDir()
	return &Data{Source: dir, Dir: dir}
}

// VolumeData returns a new named volume.
func VolumeData(t testing.TB) *Data {
	t.Helper()
	name := Docker(t, "volume", "create", "--label", Label, Name()).OK()
	t.Cleanup(func() { Docker(t, "volume", "rm", name) })
	return &Data{Source: name, Dir: Docker(t, "volume", "inspect", "--format", "{{.Mountpoint}}", name).OK()}
}

// Path is where a file of the volume is on the host.
func (d *Data) Path(name string) string { return filepath.Join(d.Dir, name) }

// Write writes a file from the host. It and any new folders belong to the owner of the volume.
func (d *Data) Write(t testing.TB, name, text string) {
	t.Helper()
	WriteFile(t, d.Path(name), text)
	uid, gid := d.Owner(t, ".")
	for name = filepath.Clean(name); name != "." && name != "/"; name = filepath.Dir(name) {
		Must(t, os.Lchown(d.Path(name), uid, gid))
	}
}

// Read returns a file's text, or "" when there is no such file.
func (d *Data) Read(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(d.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		Must(t, err)
	}
	return string(text)
}

// Exists reports whether there is a file, folder or link by that name.
func (d *Data) Exists(name string) bool {
	_, err := os.Lstat(d.Path(name))
	return err == nil
}

// Owner returns who owns a file. It does not follow a link.
func (d *Data) Owner(t testing.TB, name string) (uid, gid int) {
	t.Helper()
	var stat syscall.Stat_t
	Must(t, syscall.Lstat(d.Path(name), &stat))
	return int(stat.Uid), int(stat.Gid)
}
