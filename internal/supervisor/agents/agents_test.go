package agents

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/confine/landlock"
	"hermes-supervisor/internal/sys/confine/layout"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

func volumeWith(t *testing.T, names ...string) *site {
	t.Helper()
	s := &site{Layout: layout.Layout{DataDir: t.TempDir()}, run: "/run/hermes"}
	for _, name := range names {
		check.Must(t, os.MkdirAll(s.volume().At(name).Home, 0o755))
	}
	return s
}

func TestWhoseAgentACommandIs(t *testing.T) {
	s := volumeWith(t, "coder", "other", "active")
	coder := s.volume().At("coder").Home
	check.Must(t, os.WriteFile(filepath.Join(s.DataDir, "active_profile"), []byte("\ufeffActive\r\n"), 0o644))
	words := strings.Fields
	for _, test := range []struct {
		command
		want string
	}{
		{command{argv: words("mkdir -p coder")}, "default"},
		{command{argv: words("hermes -p Coder chat")}, "coder"},
		{command{argv: words("hermes chat --profile=coder"), env: words("HERMES_PROFILE=other"), app: true}, "coder"},
		{command{argv: words("hermes chat -- -p coder"), app: true}, "active"},
		{command{argv: words("hermes -pdefault chat"), app: true}, "default"},
		{command{argv: words("job"), env: words("HERMES_HOME=" + coder + "/")}, "coder"},
		{command{argv: words("job"), env: words("HERMES_HOME=" + s.DataDir)}, "default"},
		{command{argv: words("./run"), dir: coder + "/service", env: words("HERMES_PROFILE=default")}, "coder"},
		{command{argv: words("hermes -p other"), program: coder + "/bin/hermes"}, "coder"},
		{command{argv: words("hermes -p missing chat"), app: true}, ""},
	} {
		if got, err := s.profileOf(test.command); got != test.want || (err != nil) != (got == "") {
			t.Errorf("%+v: got %q, %v; want %q", test.command, got, err, test.want)
		}
	}
}

func TestAHomeThatIsALinkGivesNoMoreThanAFolder(t *testing.T) {
	s := volumeWith(t, "coder")
	s.Keys = []string{filepath.Join(t.TempDir(), "certs")}
	for name, target := range map[string]string{"top": "/", "image": "/usr/bin", "volume": s.DataDir, "keys": filepath.Dir(s.Keys[0])} {
		check.Must(t, os.Symlink(target, s.volume().At(name).Home))
		if home, err := s.home(name); err == nil {
			t.Errorf("the agent of %s was given %s", name, home)
		}
	}
	_, err := s.home("coder")
	check.Must(t, err)
}

func TestFilesAreHiddenWhereverTheyAreMounted(t *testing.T) {
	mounts := mountTable{
		{Mountpoint: "/", Root: "/", Minor: 1},
		{Mountpoint: "/opt/data", Root: "/home/kim/.hermes", Minor: 2},
		{Mountpoint: "/host", Root: "/home", Minor: 2},
		{Mountpoint: "/one", Root: "/home/kim/.hermes/profiles/one", Minor: 2},
		{Mountpoint: "/work", Root: "/home/kim/.hermes-work", Minor: 2},
	}
	check.Equal(t, strings.Join(mounts.withAliases([]string{"/opt/data"}), " "), "/opt/data /host/kim/.hermes /one")
}

func TestPinnedEnginesAreKeptFromAgentsToo(t *testing.T) {
	c := &config.Resolved{Config: &config.Config{Isolation: &policy.Policy{Profiles: map[string]policy.Pins{
		"near": {Env: map[string]string{"DOCKER_HOST": "unix:///near.sock"}},
		"far":  {Env: map[string]string{"DOCKER_HOST": "tcp://far.example.com:2376", "DOCKER_TLS_VERIFY": "1", "DOCKER_CONFIG": "/far"}},
	}}}}
	l := describe(c, identity.Identity{Home: "/opt/data"}, []string{"DOCKER_HOST=tcp://open.example.com:2375"})
	if !slices.Contains(l.Sockets, "/near.sock") || !slices.Contains(l.Keys, "/far/key.pem") ||
		!slices.Equal(l.Engines, []layout.Engine{{Address: "open.example.com:2375"}, {Address: "far.example.com:2376", TLS: true}}) {
		t.Errorf("got %+v", l)
	}
}

func TestAnEnvFileThatAnAgentCanSwapNeverReachesAServer(t *testing.T) {
	s := volumeWith(t, "coder")
	s.User.UID = cmp.Or(os.Getuid(), 10000)
	home := s.volume().At("coder").Home
	// For the moment, the agent has its .env lead to a file of root's.
	check.Must(t, errors.Join(os.Chown(home, s.User.UID, -1), os.Symlink("/etc/passwd", home+"/.env")))
	// Seen through this link of the kernel's, neither end of the path is in a folder of the agents'.
	server := services.Process{Profile: "coder", EnvFile: "/proc/self/root" + home + "/.env"}
	check.Must(t, s.guardEnvFile(&server))
	check.Equal(t, server.EnvFile, "")
	check.Equal(t, s.agentsCanWrite("/etc/passwd"), false)
}

func TestProfilesThatCannotBeListedGiveNoRules(t *testing.T) {
	s := volumeWith(t)
	check.Must(t, os.WriteFile(s.volume().Dir(), nil, 0o644)) // Unlike a mode, this keeps root from listing it too.
	_, err := s.rules("coder", 55000)
	check.Contains(t, fmt.Sprint(err), "cannot list the profiles")
}

func TestOnAnOlderKernelAnAgentListensOnlyInTemporaryFolders(t *testing.T) {
	for _, profile := range []string{"coder", "default"} {
		s := volumeWith(t, "coder")
		s.run = paths.RunDir(t.TempDir())
		temp := s.run.AgentTemp(55000)
		if check.Must(t, os.MkdirAll(temp, 0o755)); profile == "default" {
			temp = t.TempDir()
		}
		rules, err := s.rules(profile, 55000)
		check.Must(t, err)
		rules, err = s.withSocketsOnlyInTemp(rules, profile, 55000)
		check.Must(t, err)
		home, done := s.volume().At(profile).Home, make(chan [3]error)
		go func() {
			runtime.LockOSThread() // The confined thread ends with this goroutine.
			done <- [...]error{
				errors.Join(landlock.Restrict(rules), os.WriteFile(home+"/f", nil, 0o644)),
				syscall.Mknod(temp+"/s", syscall.S_IFSOCK, 0), syscall.Mknod(home+"/s", syscall.S_IFSOCK, 0),
			}
		}()
		if got := <-done; got != [...]error{nil, nil, syscall.EACCES} {
			t.Errorf("%s: a file in its home, a socket in %s and one in its home gave %v", profile, temp, got)
		}
	}
}
