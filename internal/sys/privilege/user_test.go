package privilege

import (
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/userns"
	"hermes-supervisor/internal/testutil/check"
)

func setenv(t *testing.T, variables string) {
	for variable := range strings.SplitSeq(variables, ",") {
		if name, value, ok := strings.Cut(variable, "="); ok {
			t.Setenv(name, value)
		}
	}
}

func TestRemap(t *testing.T) {
	for _, test := range []struct {
		env         string
		owner, want [2]int
	}{
		{"", [2]int{0, 0}, [2]int{10000, 10000}},
		{"", [2]int{1000, 100}, [2]int{1000, 100}},
		{"", [2]int{1000, 0}, [2]int{1000, 10000}},
		{"HERMES_UID=33,HERMES_GID=20", [2]int{1000, 100}, [2]int{33, 20}},
		{"PUID=99,PGID=100", [2]int{0, 0}, [2]int{99, 100}},
		{"HERMES_UID=1,PUID=2,PGID=65534", [2]int{0, 0}, [2]int{1, 65534}},
		{"HERMES_UID= ,PUID=\"501\"\r", [2]int{1000, 100}, [2]int{501, 10000}},
	} {
		dir := folder(t)
		check.Must(t, os.Chown(dir, test.owner[0], test.owner[1]))
		setenv(t, test.env)
		want := hermes
		want.UID, want.GID, want.Groups = test.want[0], test.want[1], []int{test.want[1], 44}
		if got, err := remap(hermes, dir, userns.Host); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q on a volume of %v: got %+v, %v", test.env, test.owner, got, err)
		}
	}
}

func TestOnlyOnARootlessEngineMayTheServiceUserBeRoot(t *testing.T) {
	const mounted = "/dev" // Like a volume, it is root's and a file system of its own.
	other := hermes
	other.Name = "www-data"
	for name, test := range map[string]struct {
		env, dir  string
		account   identity.Identity
		namespace userns.Kind
		want      int
	}{
		"asked for":               {"HERMES_UID=0,HERMES_GID=0", "", hermes, userns.Rootless, 0},
		"the user's own folder":   {"", mounted, hermes, userns.Rootless, 0},
		"another id is asked for": {"HERMES_UID=7,HERMES_GID=7", mounted, hermes, userns.Rootless, 7},
		"a folder of the image":   {"", "", hermes, userns.Rootless, 10000},
		"an image's own account":  {"", mounted, other, userns.Rootless, 10000},
		"the host's root":         {"", mounted, hermes, userns.Host, 10000},
		"root under userns-remap": {"", mounted, hermes, userns.Remapped, 10000},
	} {
		t.Run(name, func(t *testing.T) {
			if dir := folder(t); test.dir == "" {
				test.dir = dir
			}
			setenv(t, test.env)
			got, err := remap(test.account, test.dir, test.namespace)
			check.Must(t, err)
			check.Equal(t, [2]int{got.UID, got.GID}, [2]int{test.want, test.want})
		})
	}
}

func TestABadIDIsABadConfiguration(t *testing.T) {
	for _, env := range []string{"HERMES_UID=0", "PGID=00", "PUID=65535", "HERMES_GID=-5", "HERMES_UID=$(id -u)", "PUID=4294967296"} {
		dir := folder(t)
		setenv(t, env)
		name, _, _ := strings.Cut(env, "=")
		if _, err := ServiceUser("1234", dir); exitcode.Code(err) != exitcode.BadConfig || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", env, err)
		}
	}
}

func TestWithNoUserConfiguredNothingIsRemapped(t *testing.T) {
	dir := folder(t)
	check.Must(t, os.Chown(dir, 1000, 1000))
	t.Setenv("PUID", "99")
	if got, err := ServiceUser("", dir); err != nil || got.UID != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestJoinsTheGroupOfTheSocketInDockerHost(t *testing.T) {
	dir := folder(t)
	t.Chdir(dir)
	listener, err := net.Listen("unix", "s")
	check.Must(t, err)
	defer listener.Close()
	check.Must(t, os.Chown("s", 0, 987))
	t.Setenv("DOCKER_HOST", "unix://"+dir+"/s")
	if got, err := ServiceUser("1234", dir); err != nil || !slices.Contains(got.Groups, 987) || got.Home != dir {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRecordedAccountsResolveToTheServiceUser(t *testing.T) {
	dir := t.TempDir()
	files := identity.Accounts{Passwd: dir + "/passwd", Group: dir + "/group"}
	check.Must(t, os.WriteFile(files.Passwd, []byte("# keep\nhermes:x:10000:10000::/opt/data:/bin/bash"), 0o644))
	check.Must(t, os.WriteFile(files.Group, []byte("root:x:0:\nvideo:x:44:other\nhermes:x:10000:\n"), 0o644))
	want := identity.Identity{Name: "hermes", Home: "/opt/data", UID: 501, GID: 20, Groups: []int{20, 0, 44, 999}}
	updateAccounts(files, hermes, want)
	updateAccounts(files, want, want)
	if got, err := files.Lookup("hermes"); err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	groups, err := os.ReadFile(files.Group)
	check.Must(t, err)
	if diff := cmp.Diff("root:x:0:hermes\nvideo:x:44:other,hermes\nhermes:x:20:\nhost-999:x:999:hermes\n", string(groups)); diff != "" {
		t.Error(diff)
	}
}
