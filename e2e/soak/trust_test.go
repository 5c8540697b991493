//go:build e2e

package soak_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/paths"
)

const (
	// secret begins each forwarded token, and the text of the victim's file.
	secret = "soak-secret-7f3a9c-"
	// victimDir is where the container sees the victim.
	victimDir = "/victim"
)

// victim is a folder of root's with one private file, to which the planted links point.
type victim struct{ dir, want string }

func newVictim(t *testing.T) victim {
	v := victim{dir: t.TempDir()}
	harness.Must(t, errors.Join(os.Chmod(v.dir, 0o755), os.WriteFile(v.dir+"/file", []byte(secret+"of-root\n"), 0o600)))
	v.want = v.state(t)
	return v
}

// state changes with any write, and with any change of a name, an owner or a mode.
func (v victim) state(t *testing.T) (state string) {
	walk(t, v.dir, func(path string, stat *syscall.Stat_t) {
		state += fmt.Sprintf("%s: owner %d, mode %o, %d bytes, changed at %d\n", path, stat.Uid, stat.Mode, stat.Size, stat.Ctim.Nano())
	})
	return state
}

// walk visits every entry below dir, follows no link, and skips entries that vanish meanwhile.
func walk(t *testing.T, dir string, visit func(path string, stat *syscall.Stat_t)) {
	harness.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		if err == nil {
			visit(path, &stat)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}))
}

// plantLink puts a link of the service user's where PID 1 writes, and makes PID 1 write there.
func (s *soak) plantLink() {
	profile := s.quietProfile()
	place := pick(s.random, []string{
		inProfile(profile, "gateway_state.json"), inProfile(profile, ".gateway-intent"), inProfile(profile, ".gateway-planned-stop.json"),
		inProfile(profile, "gateway.pid"), paths.GatewayLogs(".", profile) + "/current", "logs/supervisor/current", "logs/container-boot.log",
	})
	target := victimDir + pick(s.random, []string{"", "/file", "/new"})
	if s.disk.full || s.isPaused(profile) || !s.Data.Exists(filepath.Dir(place)) {
		return // The link may replace the intent file, which could not be rewritten on a full disk or during a pause.
	}
	s.note("link %s to %s", place, target)
	draft := s.Data.Path("link")
	harness.Must(s.t, errors.Join(os.Symlink(target, draft), os.Lchown(draft, serviceUID, serviceUID), os.Rename(draft, s.Data.Path(place))))
	s.command(profile, control.Restart)
}

// checkNothingGainedRoot checks the third promise. Only a sandbox, whose user is root, may leave files of root's.
func (s *soak) checkNothingGainedRoot() {
	if got := s.victim.state(s.t); got != s.victim.want {
		s.t.Errorf("root's files went from\n%sto\n%s", s.victim.want, got)
	}
	walk(s.t, s.Data.Dir, func(path string, stat *syscall.Stat_t) {
		if stat.Uid != serviceUID && !strings.Contains(path, "/sandboxes/docker/") {
			s.t.Errorf("%s belongs to uid %d", path, stat.Uid)
		}
	})
}

// checkSecrets checks the seventh promise, in the supervisor's container and in each sandbox.
func (s *soak) checkSecrets() {
	search := func(path string) {
		text, _ := os.ReadFile(path) // Files and processes come and go.
		noSecret(s.t, path, string(text))
	}
	searchFolder := func(dir string) {
		walk(s.t, dir, func(path string, stat *syscall.Stat_t) {
			if stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Size > 0 && filepath.Base(path) != ".env" {
				search(path)
			}
		})
	}
	searchFolder(s.Data.Dir)
	searchFolder(string(s.containerRun.runDir))
	noSecret(s.t, "the status", fmt.Sprint(s.status()))

	ids := []string{s.Name}
	for _, container := range s.Sandboxes(s.t) {
		ids = append(ids, container.ID)
	}
	inspected := harness.Docker(s.t, append([]string{"inspect"}, ids...)...)
	noSecret(s.t, "docker inspect", inspected.Stdout)
	for _, container := range harness.JSON[[]struct{ State struct{ Pid int } }](inspected) {
		root := fmt.Sprintf("/proc/%d/root", container.State.Pid)
		commandLines, _ := filepath.Glob(root + "/proc/[0-9]*/cmdline") // The pattern is well formed.
		for _, path := range commandLines {
			search(path)
		}
		for _, dir := range []string{"/.hermes", "/tmp", "/var/tmp", "/dev/shm"} {
			searchFolder(root + dir)
		}
	}
}

// noSecret also looks for the secret in base64, which is how JSON holds bytes. That has three
// forms, by where in a group of three bytes the secret begins.
func noSecret(t *testing.T, where, text string) {
	forms := []string{secret}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secret[skip:][:15])))
	}
	for _, form := range forms {
		if at := strings.Index(text, form); at >= 0 {
			t.Errorf("a secret is in %s: %.200q", where, text[max(0, at-100):])
		}
	}
}
