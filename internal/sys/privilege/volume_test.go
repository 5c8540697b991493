package privilege

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/testutil/check"
)

var hermes = identity.Identity{Name: "hermes", Home: "/opt/data", UID: 10000, GID: 10000, Groups: []int{10000, 44}}

// folder returns a folder of root's that anyone can reach, with these files in it.
func folder(t *testing.T, files ...string) string {
	t.Helper()
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("needs root")
	}
	for _, name := range []string{"HERMES_UID", "HERMES_GID", "PUID", "PGID", "DOCKER_HOST"} {
		t.Setenv(name, "")
	}
	dir := t.TempDir()
	check.Must(t, os.Chmod(filepath.Dir(dir), 0o755))
	create(t, dir, files...)
	return dir
}

func create(t *testing.T, dir string, files ...string) {
	t.Helper()
	for _, name := range files {
		path := filepath.Join(dir, name)
		check.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check.Must(t, os.WriteFile(path, nil, 0o644))
	}
}

func chownAll(t *testing.T, dir string, id int) {
	t.Helper()
	check.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, id, id) }))
}

func lstat(t *testing.T, path string) (stat unix.Stat_t) {
	t.Helper()
	check.Must(t, unix.Lstat(path, &stat))
	return stat
}

func wantOwner(t *testing.T, dir string, uid int, names ...string) {
	t.Helper()
	for _, name := range names {
		if got := int(lstat(t, filepath.Join(dir, name)).Uid); got != uid {
			t.Errorf("%s belongs to %d, want %d", name, got, uid)
		}
	}
}

func prepare(t *testing.T, dir string) string {
	t.Helper()
	warnings, err := PrepareVolume(dir, hermes)
	check.Must(t, err)
	return strings.Join(warnings, "\n")
}

func TestFirstBootGivesOnlyWhatIsOurs(t *testing.T) {
	ours := []string{".env", "state.db-wal", "sessions/a/b/c", "profiles/coder/anything/deep/down", "profiles/sandboxes/.env", "skills/sandboxes/x"}
	theirs := []string{"notes.txt", "Documents/logs/x", "sandboxes/docker/t/workspace/f", "profiles/coder/sandboxes/docker/t/home/f", ".trash/old/profile/sandboxes/f"}
	dir := folder(t, append(ours, theirs...)...)
	if warnings := prepare(t, dir); warnings != "" {
		t.Error(warnings)
	}
	wantOwner(t, dir, hermes.UID, append(ours, ".", "sessions/a", "sandboxes", "profiles/coder/sandboxes")...)
	wantOwner(t, dir, 0, append(theirs, "Documents", "sandboxes/docker")...)
}

func TestANewUIDCanMakeSandboxesAndLeavesTheirFiles(t *testing.T) {
	dir := folder(t, "sandboxes/docker/t/workspace/f")
	chownAll(t, dir, 1000)
	prepare(t, dir)
	wantOwner(t, dir, hermes.UID, "sandboxes", "sandboxes/docker", "sandboxes/docker/t")
	wantOwner(t, dir, 1000, "sandboxes/docker/t/workspace", "sandboxes/docker/t/workspace/f")
}

func TestLaterBootsRepairWhatRootLeft(t *testing.T) {
	dir := folder(t, "logs/gateways/coder/old", "memories/old", "platforms/pairing/old")
	left := []string{".env", "logs/gateways/coder/current", "memories/MEMORY.md", "platforms/pairing/ok.json", "cron/new/deep/job"}
	for n := range 2 * scanEntries {
		create(t, dir, fmt.Sprintf("profiles/p%d/config.yaml", n))
		left = append(left, fmt.Sprintf("profiles/p%d/.env", n))
	}
	prepare(t, dir)
	create(t, dir, left...)
	prepare(t, dir)
	wantOwner(t, dir, hermes.UID, left...)
}

func TestLaterBootsDoNotWalkTheTree(t *testing.T) {
	deep := []string{"sessions/a/b", "profiles/coder/sessions/x", "logs/a/b/c/d"}
	var many []string
	for n := range 4 * scanEntries {
		many = append(many, fmt.Sprintf("cache/%d", n))
	}
	files := slices.Concat(many, deep)
	dir := folder(t, files...)
	prepare(t, dir)
	// A file that is given back to root shows whether the next boot visits it.
	for _, name := range files {
		check.Must(t, os.Chown(filepath.Join(dir, name), 0, 0))
	}
	prepare(t, dir)
	wantOwner(t, dir, 0, deep...)
	visited := 0
	for _, name := range many {
		if lstat(t, filepath.Join(dir, name)).Uid != 0 {
			visited++
		}
	}
	if visited != scanEntries {
		t.Errorf("looked at %d files of one folder, want %d", visited, scanEntries)
	}
}

func TestRepairFollowsNoLink(t *testing.T) {
	outside := folder(t, "secret", "dir/secret", "linked")
	dir := folder(t, "profiles/coder/config.yaml", "cache/a")
	check.Must(t, os.Symlink(outside+"/secret", dir+"/.env"))
	check.Must(t, os.Symlink(outside+"/dir", dir+"/logs"))
	check.Must(t, os.Symlink(outside+"/dir", dir+"/profiles/coder/cron"))
	check.Must(t, os.Link(outside+"/linked", dir+"/auth.json"))
	check.Must(t, os.Link(dir+"/cache/a", dir+"/profiles/coder/same"))
	if warnings := prepare(t, dir); !strings.Contains(warnings, "auth.json keeps its owner") {
		t.Errorf("warnings: %q", warnings)
	}
	wantOwner(t, outside, 0, ".", "secret", "dir", "dir/secret", "linked")
	wantOwner(t, dir, hermes.UID, "cache/a")
}

func TestOnlyRootsLinkLeadsToTheVolume(t *testing.T) {
	target, dir := folder(t), folder(t)
	check.Must(t, os.Symlink(target, dir+"/link"))
	check.Must(t, os.Lchown(dir+"/link", hermes.UID, hermes.GID))
	for _, path := range []string{dir + "/link", dir + "/link/new"} {
		if _, err := PrepareVolume(path, hermes); exitcode.Code(err) != exitcode.BadConfig {
			t.Errorf("%s: got %v", path, err)
		}
	}
	wantOwner(t, target, 0, ".")
	if _, err := os.Stat(target + "/new"); err == nil {
		t.Error("made a folder behind the link")
	}

	check.Must(t, os.Lchown(dir+"/link", 0, 0))
	prepare(t, dir+"/link/new/data")
	wantOwner(t, target, hermes.UID, "new/data")
	wantOwner(t, target, 0, ".", "new")
}

func TestAGroupIsChangedOnlyWhenAskedFor(t *testing.T) {
	dir := folder(t, ".env")
	prepare(t, dir)
	check.Must(t, os.Chown(dir+"/.env", hermes.UID, 50))
	for _, step := range []struct {
		asked string
		want  uint32
	}{{"", 50}, {"10000", 10000}} {
		t.Setenv("PGID", step.asked)
		prepare(t, dir)
		if got := lstat(t, dir+"/.env").Gid; got != step.want {
			t.Errorf("PGID=%s: group %d, want %d", step.asked, got, step.want)
		}
	}
}

func TestTheImagesOpenFolderIsClosed(t *testing.T) {
	dir := folder(t)
	check.Must(t, unix.Chmod(dir, 0o1777))
	prepare(t, dir)
	if mode := lstat(t, dir).Mode & 0o7777; mode != 0o755 {
		t.Errorf("mode %o", mode)
	}
}

func TestAnUnusableVolumeNamesTheFix(t *testing.T) {
	dir := folder(t, "file", "closed/x")
	check.Must(t, os.Chmod(dir+"/closed", 0o500))
	for path, want := range map[string]string{dir + "/file": "not a folder", dir + "/closed": "chmod u+rwx", "/": "root folder"} {
		if _, err := PrepareVolume(path, hermes); exitcode.Code(err) != exitcode.BadConfig || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if os.Getuid() != 0 || os.Getgid() != 0 {
		t.Error("the check kept the user's ids")
	}
}

func TestWritable(t *testing.T) {
	type change struct {
		name     string
		uid, gid int
		mode     uint32
	}
	for name, test := range map[string]struct {
		change change
		path   string
		want   bool
	}{
		"all root's":             {change{"etc/a.yaml", 0, 0, 0o644}, "etc/a.yaml", false},
		"own read-only file":     {change{"etc/a.yaml", 10000, 0, 0o444}, "etc/a.yaml", true},
		"writable by all":        {change{"etc/a.yaml", 0, 0, 0o666}, "etc/a.yaml", true},
		"by one of its groups":   {change{"etc/a.yaml", 0, 44, 0o664}, "etc/a.yaml", true},
		"by another group":       {change{"etc/a.yaml", 0, 45, 0o664}, "etc/a.yaml", false},
		"a folder further up":    {change{".", 10000, 0, 0o755}, "etc/a.yaml", true},
		"in a sticky folder":     {change{"etc", 0, 0, 0o1777}, "etc/a.yaml", false},
		"the sticky folder":      {change{"etc", 0, 0, 0o1777}, "etc", true},
		"missing, sticky folder": {change{"etc", 0, 0, 0o1777}, "etc/new.yaml", true},
		"missing":                {change{"etc", 0, 0, 0o755}, "etc/new/a.yaml", false},
		"a link's target":        {change{"etc/a.yaml", 10000, 0, 0o644}, "first", true},
		"a link on the way":      {change{"links", 10000, 0, 0o755}, "first", true},
		"root's links":           {change{"links", 0, 0, 0o755}, "first", false},
		"a loop":                 {change{"links", 0, 0, 0o755}, "loop", false},
	} {
		dir := folder(t, "etc/a.yaml", "links/keep")
		check.Must(t, os.Symlink("links/second", dir+"/first"))
		check.Must(t, os.Symlink("../etc/a.yaml", dir+"/links/second"))
		check.Must(t, os.Symlink("loop", dir+"/loop"))
		changed := filepath.Join(dir, test.change.name)
		check.Must(t, os.Chown(changed, test.change.uid, test.change.gid))
		check.Must(t, unix.Chmod(changed, test.change.mode))
		if got := Writable(filepath.Join(dir, test.path), hermes); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
