package identity

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/testutil/check"
)

func TestEncodeAndParseAgree(t *testing.T) {
	for _, want := range []Identity{
		{Name: "hermes", Home: "/opt/data", UID: 10000, GID: 20, Groups: []int{20, 0, 999}},
		{Name: "1234", Home: "/odd home\nuid=0", UID: 1234},
	} {
		got, err := Parse(want.Encode())
		check.Must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestParseNeverReadsABrokenFileAsRoot(t *testing.T) {
	whole := string(Identity{Name: "a", Home: "/", UID: 7, GID: 8, Groups: []int{9}}.Encode())
	broken := []string{strings.Replace(whole, "uid=7", "gid=7", 1)}
	for _, uid := range []string{"", "-1", "4294967295", "4294967296", "seven"} {
		broken = append(broken, strings.Replace(whole, "7", uid, 1))
	}
	for n := range len(whole) {
		broken = append(broken, whole[:n])
	}
	for _, text := range broken {
		if id, err := Parse([]byte(text)); err == nil {
			t.Errorf("Parse(%q) = %+v", text, id)
		}
	}
}

func TestReadBelievesOnlyRoot(t *testing.T) {
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("needs root")
	}
	written := Identity{Name: "a", Home: "/h", UID: 7, GID: 8, Groups: []int{8, 999}}
	for name, test := range map[string]struct {
		change func(path string) error
		want   *Identity
	}{
		"root's file": {func(string) error { return nil }, &written},
		"another's file stands for its owner": {
			func(path string) error { return os.Chown(path, 1234, 55) }, &Identity{Name: "a", Home: "/h", UID: 1234, GID: 55},
		},
		"another's folder": {change: func(path string) error { return os.Chown(filepath.Dir(path), 1234, 55) }},
		"writable by all":  {change: func(path string) error { return os.Chmod(path, 0o666) }},
		"a link": {change: func(path string) error {
			check.Must(t, os.Rename(path, path+".real"))
			return os.Symlink(path+".real", path)
		}},
		"a pipe": {change: func(path string) error {
			check.Must(t, os.Remove(path))
			return syscall.Mkfifo(path, 0o644)
		}},
	} {
		path := filepath.Join(t.TempDir(), "identity")
		check.Must(t, os.WriteFile(path, written.Encode(), 0o644))
		check.Must(t, test.change(path))
		got, err := Read(path)
		if (err != nil) != (test.want == nil) || (err == nil && !cmp.Equal(got, *test.want)) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, test.want)
		}
	}
}

func TestLookup(t *testing.T) {
	dir := t.TempDir()
	files := Accounts{Passwd: dir + "/passwd", Group: dir + "/group"}
	check.Must(t, os.WriteFile(files.Passwd, []byte("# people\n\nroot:x:0:0::/root:/bin/sh\nhermes:x:10000:10001::/opt/data:/bin/sh\n"), 0o644))
	check.Must(t, os.WriteFile(files.Group, []byte("hermes:x:10001:hermes\nvideo:x:44:other,hermes\nstaff:x:50:\n"), 0o644))
	hermes := func(gid int, more ...int) Identity {
		return Identity{Name: "hermes", Home: "/opt/data", UID: 10000, GID: gid, Groups: append([]int{gid}, more...)}
	}
	for spec, want := range map[string]Identity{
		"hermes":         hermes(10001, 44),
		"hermes:":        hermes(10001, 44),
		"10000":          hermes(10001, 44),
		"hermes : staff": hermes(50),
		"10000:7":        hermes(7),
		"0":              {Name: "root", Home: "/root", Groups: []int{0}},
		"1234":           {Name: "1234", Home: "/", UID: 1234, GID: 1234, Groups: []int{1234}},
		"1234:0":         {Name: "1234", Home: "/", UID: 1234, Groups: []int{0}},
	} {
		if got, err := files.Lookup(spec); err != nil || !cmp.Equal(got, want) {
			t.Errorf("Lookup(%q) = %+v, %v; want %+v", spec, got, err, want)
		}
	}
	for spec, want := range map[string]string{
		"hermse": `did you mean "hermes"`, "hermes:staf": `did you mean "staff"`,
		"": "unknown user", ":50": "unknown user", "-1": "unknown user", "4294967296": "unknown user", "1:-1": "unknown group",
	} {
		if got, err := files.Lookup(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Lookup(%q) = %+v, %v; want an error with %q", spec, got, err, want)
		}
	}
}

func TestRootIsKnownWithNoAccountFiles(t *testing.T) {
	got, err := Accounts{Passwd: "/missing", Group: "/missing"}.Lookup("root:root")
	if want := (Identity{Name: "root", Home: "/", Groups: []int{0}}); err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
