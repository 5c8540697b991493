package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
	"github.com/google/go-cmp/cmp"
	"github.com/moby/sys/mountinfo"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

func backendIn(volume string) *Backend {
	return New(Options{Volume: volume, Profile: "default", Home: volume})
}

func inspected(state, task, process, finished string) container.InspectResponse {
	return container.InspectResponse{
		ContainerJSONBase: &container.ContainerJSONBase{Created: finished, State: &container.State{Status: state, FinishedAt: finished}},
		Config:            &container.Config{Labels: map[string]string{spec.LabelTask: task, spec.LabelProcess: process}},
	}
}

func TestWhatTheReaperTakes(t *testing.T) {
	const old, young, never = "2030-01-01T00:00:00Z", "2030-01-01T00:55:00.5Z", "0001-01-01T00:00:00Z"
	rule := reapRule{now: time.Date(2030, 1, 1, 1, 0, 0, 0, time.UTC), age: 10 * time.Minute, isDead: func(p string) bool { return p == "dead" }}
	for _, c := range []struct {
		state, task, process, since string
		all, want                   bool
	}{
		{"exited", "a", "", old, false, true},
		{"created", "a", "", old, false, true},
		{"exited", "a", "", young, false, false},
		{"exited", "a", "", never, true, false},
		{"exited", "a", "", "yesterday", true, false},
		{"running", "a", "", old, true, false},
		{"paused", "a", "", old, true, false},
		{"exited", "default", "", old, false, false},
		{"exited", "default", "", old, true, true},
		{"exited", "default", "alive", old, false, true},
		{"running", "default", "alive", old, true, false},
		{"running", "default", "dead", young, false, true},
	} {
		rule.all = c.all
		if got, _ := rule.takes(inspected(c.state, c.task, c.process, c.since)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestRacingCallersAgreeOnTheInstallID(t *testing.T) {
	volume := t.TempDir()
	ids := make([]string, 20)
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() { ids[i], _ = backendIn(volume).idFile().ID() })
	}
	wg.Wait()
	for _, id := range ids {
		if id == "" || id != ids[0] {
			t.Fatalf("ids %q", ids)
		}
	}
}

func TestAProcessIsAliveUntilItLetsGo(t *testing.T) {
	volume := t.TempDir()
	owner, reaper := backendIn(volume), backendIn(volume)
	if reaper.isDead(owner.process) {
		t.Error("with no file to ask, a process counted as dead")
	}
	_, err := backendIn(volume).idFile().ID()
	check.Must(t, err)
	owner.markAlive()
	if reaper.isDead(owner.process) {
		t.Error("a living process counted as dead")
	}
	check.Must(t, owner.alive.Close())
	if !reaper.isDead(owner.process) {
		t.Error("a dead process counted as alive")
	}
}

func TestLinksAreFollowedExceptUnderSandboxes(t *testing.T) {
	volume, err := filepath.EvalSymlinks(t.TempDir())
	check.Must(t, err)
	for link, target := range map[string]string{
		"notes": "real/notes", "loop": "loop", "indirect": "sandboxes/docker/a/workspace/out",
		"sandboxes/docker/a/workspace/out": "/etc", "profiles/x/sandboxes/docker": "/etc",
	} {
		check.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(volume, link)), 0o755))
		check.Must(t, os.Symlink(target, filepath.Join(volume, link)))
	}
	site := (&location{volume: volume, home: volume}).site(settings.Defaults(volume))
	if got, exists, err := site.Resolve(volume + "/notes/a"); got != volume+"/real/notes/a" || exists || err != nil {
		t.Errorf("got %s, %v, %v", got, exists, err)
	}
	for _, name := range []string{"sandboxes/docker/a/workspace/out/x", "profiles/x/sandboxes/docker/b", "indirect", "loop"} {
		if got, _, err := site.Resolve(filepath.Join(volume, name)); err == nil {
			t.Errorf("%s led to %s", name, got)
		}
	}
}

func TestThisContainersIDIsFoundInItsMounts(t *testing.T) {
	a, b, c := strings.Repeat("a", 64), strings.Repeat("b", 64), strings.Repeat("c", 64)
	got := containerIDs([]*mountinfo.Info{
		{Mountpoint: "/opt/data", Root: "/var/lib/docker/volumes/" + c + "/_data"},
		{Mountpoint: "/var/lib/docker/containers/" + c + "/mounts/shm", Root: "/"},
		{Mountpoint: "/etc/hostname", Root: "/containers/storage/overlay-containers/" + b + "/userdata/hostname"},
		{Mountpoint: "/etc/hosts", Root: "/var/lib/docker/containers/" + b + "/hosts"},
		{Mountpoint: "/sys/fs/cgroup/pids", Root: "/system.slice/docker-" + a + ".scope"},
	})
	if diff := cmp.Diff([]string{a, b}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheContainerWhoseMountEndsAsOursIsLikest(t *testing.T) {
	for _, c := range []struct {
		source, root string
		score        int
		certain      bool
	}{
		{"/mnt/disk/a/data", "/a/data", 3, true},
		{"/mnt/disk/b/data", "/a/data", 2, false},
		{"/srv/data", "/@subvolume/srv/data", 3, false},
		{"/mnt/disk", "/", 1, false},
	} {
		theirs := []container.MountPoint{{Source: "/elsewhere", Destination: "/other"}, {Source: c.source, Destination: "/volume"}}
		if score, certain := scoreMounts(theirs, mountinfo.Info{Mountpoint: "/volume", Root: c.root}); score != c.score || certain != c.certain {
			t.Errorf("%+v: got %d, %v", c, score, certain)
		}
	}
}

func TestAStreamGivesStdoutAndQuotesStderr(t *testing.T) {
	var frames bytes.Buffer
	for _, frame := range []struct {
		to   stdcopy.StdType
		text string
	}{{stdcopy.Stdout, "one "}, {stdcopy.Stderr, "broken" + strings.Repeat("!", 1<<20)}, {stdcopy.Stdout, "two"}, {stdcopy.Stderr, "more"}} {
		_, err := stdcopy.NewStdWriter(&frames, frame.to).Write([]byte(frame.text))
		check.Must(t, err)
	}
	got, err := io.ReadAll(&stream{frames: iotest.HalfReader(&frames)})
	if string(got) != "one two" || !errors.Is(err, io.EOF) || !strings.Contains(err.Error(), "broken") || len(err.Error()) > 2*maxQuoted {
		t.Errorf("got %q, %.100v", got, err)
	}
}

func TestTheArchiveHoldsSandboxdWhole(t *testing.T) {
	for _, size := range []int{1, 512, 1000} {
		program, content := filepath.Join(t.TempDir(), "program"), bytes.Repeat([]byte("x"), size)
		check.Must(t, os.WriteFile(program, content, 0o600))
		archive, err := New(Options{Sandboxd: program}).sandboxdArchive(".hermes")
		check.Must(t, err)
		got := map[string]int{}
		for r := tar.NewReader(archive); ; {
			header, err := r.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			check.Must(t, err)
			data, err := io.ReadAll(r)
			check.Must(t, err)
			got[header.Name] = bytes.Count(data, []byte("x"))
		}
		check.Must(t, archive.Close())
		if diff := cmp.Diff(map[string]int{".hermes/": 0, ".hermes/state/": 0, ".hermes/sandboxd": size}, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAnUnusableEngineIsExplained(t *testing.T) {
	dir := t.TempDir()
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: dir + "/dead"})
	check.Must(t, err)
	dead.SetUnlinkOnClose(false)
	check.Must(t, dead.Close())
	hung, err := net.Listen("unix", dir+"/hung")
	check.Must(t, err)
	defer hung.Close()
	old := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.40") }))
	defer old.Close()
	t.Setenv("DOCKER_CERT_PATH", "")
	t.Setenv("DOCKER_TLS_VERIFY", "")

	for host, want := range map[string]string{
		"unix://" + dir + "/none":               "not mounted; add -v",
		"unix://" + dir:                         "not a socket",
		"unix://" + dir + "/dead":               "start the engine",
		"unix://" + dir + "/hung":               "not answering",
		"tcp://" + old.Listener.Addr().String(): "1.41",
		"npipe://engine":                        "unix://, tcp:// or ssh://",
		"ssh://kim:secret@engine.invalid":       "a password is not supported",
	} {
		t.Setenv("DOCKER_HOST", host)
		_, err := backendIn(dir).Connect(context.Background(), settings.Defaults(dir), sandbox.ConnectRequest{Task: "a"})
		if sandbox.CodeOf(err) != sandbox.CodeNoEngine || !strings.Contains(err.Error(), want) || errors.Is(err, fs.ErrNotExist) != strings.HasSuffix(host, "/none") {
			t.Errorf("%s: got %v, want %q", host, err, want)
		}
	}
}

func TestAPullThatFailsHalfWayIsAnError(t *testing.T) {
	for _, last := range []string{`{"error":"no space left on device"}`, `{"errorDetail":{"message":"no space left on device"}}`} {
		messages := `{"status":"Downloading","id":"a","progressDetail":{"current":1,"total":2}} ` + last
		if err := followPull(strings.NewReader(messages), func() {}, func(string) {}); err == nil || err.Error() != "no space left on device" {
			t.Errorf("%s: got %v", last, err)
		}
	}
}
