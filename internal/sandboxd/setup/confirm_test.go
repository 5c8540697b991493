package setup

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/testutil/check"
)

func withMounts(t *testing.T, mounts wire.Mounts) (dir string) {
	t.Helper()
	dir = t.TempDir()
	text, _ := json.Marshal(mounts)
	check.Must(t, os.WriteFile(filepath.Join(dir, wire.MountsName), text, 0o600))
	return dir
}

func TestConfirmKnowsAnotherFolder(t *testing.T) {
	top := t.TempDir()
	for _, name := range []string{"meant", "other"} {
		check.Must(t, os.Mkdir(filepath.Join(top, name), 0o700))
	}
	check.Must(t, os.Symlink("other", top+"/link"))
	held, err := hostpath.Hold(top + "/meant")
	check.Must(t, err)
	defer held.Close()
	for m, confirmed := range map[wire.Mount]bool{
		{At: top + "/meant", Device: held.Device, Inode: held.Inode}:     true,
		{At: top + "/other", Device: held.Device, Inode: held.Inode}:     false,
		{At: top + "/meant", Device: held.Device + 1, Inode: held.Inode}: false,
		{At: top + "/missing"}:                            false,
		{At: top + "/meant", Anchor: top, Below: "meant"}: true,
		{At: top + "/other", Anchor: top, Below: "meant"}: false,
		{At: top + "/other", Anchor: top, Below: "link"}:  false,
	} {
		if err := Confirm(withMounts(t, wire.Mounts{Expected: []wire.Mount{m}})); (err == nil) != confirmed {
			t.Errorf("%+v: %v", m, err)
		}
	}
	check.Must(t, Confirm(top))
	check.Must(t, os.WriteFile(filepath.Join(top, wire.MountsName), nil, 0o600))
	check.Equal(t, Confirm(top) != nil, true)
}

func TestLinksReplaceNothingThatHoldsWork(t *testing.T) {
	top := t.TempDir()
	for name, text := range map[string]string{"cache/web/page": "page", "cache/images/hidden": "", "old/photo": "photo", "stub": "", "work": "work"} {
		check.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o700))
		check.Must(t, os.WriteFile(filepath.Join(top, name), []byte(text), 0o600))
	}
	dir := withMounts(t, wire.Mounts{Links: []wire.Link{
		{Path: top + "/stub", To: top + "/old"}, {Path: top + "/a/cache/images", To: top + "/old"}, {Path: top + "/a/cache", To: top + "/cache", Merge: true},
	}})
	check.Must(t, Link(dir))
	check.Must(t, Link(dir))
	for _, name := range []string{"work", "old"} {
		check.Contains(t, fmt.Sprint(Link(withMounts(t, wire.Mounts{Links: []wire.Link{{Path: filepath.Join(top, name), To: "/x"}}}))), "cannot put the mount")
	}
	for _, name := range []string{"stub/photo", "a/cache/images/photo", "a/cache/web/page", "work"} {
		text, _ := os.ReadFile(filepath.Join(top, name))
		check.Equal(t, string(text), filepath.Base(name))
	}
}
