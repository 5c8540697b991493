package checkpoint_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/local"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

// With victimVariable set, the test program makes one request, so that it can be killed in it.
const victimVariable = "CHECKPOINT_TEST_VICTIM"

func runVictim() int {
	home, runDir, sandboxd, verb := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	pool := sandbox.NewPool(sandbox.Config{
		Settings: func() (settings.Settings, error) { return settings.Load(home) },
		Backends: map[string]sandbox.Backend{local.Name: local.New(local.Options{Profile: "test", RunDir: runDir, Sandboxd: sandboxd})},
	})
	if err := perform(context.Background(), pool, verb); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func perform(ctx context.Context, pool *sandbox.Pool, verb string) error {
	switch verb {
	case "create":
		return errOf(pool.CreateCheckpoint(ctx, request{}))
	case "restore":
		return errOf(pool.RestoreCheckpoint(ctx, request{ID: "old"}))
	case "fork":
		return errOf(pool.Fork(ctx, request{NewTask: "fork"}))
	}
	return pool.DeleteCheckpoint(ctx, request{ID: "old"})
}

// killedAt runs a request in another process, and kills that at its nth change to the store or the workspace.
// It reports whether there were that many.
func (b *box) killedAt(n int, verb string) bool {
	b.t.Helper()
	watcher, err := fsnotify.NewWatcher()
	check.Must(b.t, err)
	defer watcher.Close()
	for _, dir := range []string{b.store(), b.Workspace(), b.store() + "/../fork"} {
		check.Must(b.t, os.MkdirAll(dir, 0o700))
		check.Must(b.t, watcher.Add(dir))
	}
	victim := exec.Command(os.Args[0], b.Home, b.RunDir, sandboxtest.Sandboxd(), verb)
	victim.Env, victim.Stderr = append(os.Environ(), victimVariable+"=1", "GORACE=atexit_sleep_ms=0"), os.Stderr
	check.Must(b.t, victim.Start())
	ended := make(chan error, 1)
	go func() { ended <- victim.Wait() }()
	for seen := 0; seen < n; {
		select {
		case <-watcher.Events:
			seen++
		case err := <-ended:
			check.Must(b.t, err)
			return false
		}
	}
	_ = victim.Process.Kill() // It may have just ended.
	b.t.Log("killed at step", n, "with", <-ended)
	return true
}

// scene is a task with the checkpoint "old", a later one that shares its pack, and work since.
type scene struct {
	*box
	old, middle, work string
	known             []string
}

func (b *box) newScene() scene {
	b.t.Helper()
	check.Must(b.t, b.Reset(b.t.Context(), "fork", true))
	for _, id := range b.ids() {
		b.delete(id)
	}
	s := scene{box: b}
	b.sh(`rm -rf ./*; mkdir gone; for f in shared changed gone/f; do head -c 20000 /dev/urandom >$f; done`)
	s.old = b.state()
	b.create(request{Name: "old"})
	b.sh(`rm -r gone; head -c 9000 /dev/urandom >changed`)
	s.middle = b.state()
	b.create(request{Name: "middle"})
	b.sh(`head -c 9000 /dev/urandom >added`)
	s.work, s.known = b.state(), b.ids()
	return s
}

// nothingIsHalfDone requires the next command to find one of the two whole states, and every checkpoint to restore.
func (s scene) nothingIsHalfDone(verb string) {
	s.t.Helper()
	now := s.state()
	added := slices.DeleteFunc(s.ids(), func(id string) bool { return slices.Contains(s.known, id) })
	atMost(s.t, "the number of new checkpoints", int64(len(added)), 1)
	if verb == "restore" && len(added) == 1 {
		sameLines(s.t, now, s.old)
	} else {
		sameLines(s.t, now, s.work)
	}
	if _, err := s.Stat(s.t.Context(), sandbox.Path{Task: "fork"}); err == nil {
		forked, _ := s.run("fork", describeTree)
		sameLines(s.t, forked, s.work)
	} else {
		refuses(s.t, err, sandbox.CodeNotFound)
	}
	states := map[string]string{s.known[0]: s.old, s.known[1]: s.middle}
	for _, id := range s.ids() {
		want, known := states[id]
		if !known {
			want = s.work
		}
		s.restore(id)
		sameLines(s.t, s.state(), want)
	}
	check.Equal(s.t, slices.Contains(s.ids(), s.known[1]) && (verb == "delete" || slices.Contains(s.ids(), s.known[0])), true)
	check.Equal(s.t, len(s.storeFiles("*.partial")), 0)
}

// stride is 1 under `make test-full`. Otherwise only some of the steps are tried.
func stride() int {
	if os.Getenv("E2E_FULL") != "" {
		return 1
	}
	return 5
}

var verbs = []string{"create", "restore", "delete", "fork"}

func TestAKillAtEachStepLeavesNothingHalfDone(t *testing.T) {
	for _, verb := range verbs {
		t.Run(verb, func(t *testing.T) {
			b := newBox(t)
			for n, killed := 1, true; killed; n += stride() {
				s := b.newScene()
				killed = b.killedAt(n, verb)
				s.nothingIsHalfDone(verb)
			}
		})
	}
}

// leaveRoom shrinks the tmpfs to what it holds and so many pages.
func (b *box) leaveRoom(pages uint64) {
	b.t.Helper()
	var disk unix.Statfs_t
	check.Must(b.t, unix.Statfs(b.Home+"/sandboxes", &disk))
	check.Must(b.t, unix.Mount("", b.Home+"/sandboxes", "", unix.MS_REMOUNT, fmt.Sprint("nr_blocks=", disk.Blocks-disk.Bfree+pages)))
}

const plenty = 100_000

func TestAFullDiskAtEachStepLeavesNothingHalfDone(t *testing.T) {
	for _, verb := range verbs {
		t.Run(verb, func(t *testing.T) {
			b := newBox(t)
			for pages, full := uint64(0), true; full; pages += uint64(stride()) {
				s := b.newScene()
				b.leaveRoom(pages)
				err := perform(t.Context(), b.Pool, verb)
				if full = err != nil; full {
					refuses(t, err, sandbox.CodeNoSpace)
				}
				// A deletion is the way out of a full disk, and all else needs some room.
				if pages == 0 {
					check.Equal(t, full, verb != "delete")
				}
				b.leaveRoom(plenty)
				s.nothingIsHalfDone(verb)
			}
		})
	}
}

func TestARestoreThatDoesNotFitIsFinishedLaterOrGivenUp(t *testing.T) {
	b := newBox(t)
	b.sh(`head -c 1M /dev/urandom >big`)
	old := b.state()
	b.create(request{Name: "old"})
	for _, makeRoom := range []bool{false, true} {
		b.sh(`rm -f big; echo work >new`)
		work := b.state()
		b.leaveRoom(20)
		refuses(t, perform(t.Context(), b.Pool, "restore"), sandbox.CodeNoSpace, "next command finishes it")
		refuses(t, b.DeleteCheckpoint(t.Context(), request{ID: "old"}), sandbox.CodeInvalid, "cut off")
		if makeRoom {
			b.leaveRoom(plenty)
		}
		state, notices := b.run("", describeTree)
		if makeRoom {
			check.Contains(t, strings.Join(notices, "\n"), "is now finished")
			sameLines(t, state, old)
		} else {
			check.Contains(t, strings.Join(notices, "\n"), "cannot be finished", "no space left")
		}
		b.leaveRoom(plenty)
		b.restore(b.ids()[len(b.ids())-1])
		sameLines(t, b.state(), work)
	}
}

func TestDamageIsRefusedBeforeAnyChange(t *testing.T) {
	flip := func(at func(size int) int) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			data[at(len(data))] ^= 1
			return os.WriteFile(path, data, 0o600)
		}
	}
	middle := flip(func(size int) int { return size / 2 })
	for name, c := range map[string]struct {
		files  string
		damage func(string) error
	}{
		"a bit of a file":   {"*.pack", middle},
		"a bit of a table":  {"*.pack", flip(func(size int) int { return size - 20 })},
		"a bit of a record": {"*.checkpoint", middle},
		"a short pack":      {"*.pack", func(path string) error { return os.Truncate(path, 1000) }},
		"an empty record":   {"*.checkpoint", func(path string) error { return os.Truncate(path, 0) }},
		"a missing pack":    {"*.pack", os.Remove},
		"a pipe for a pack": {"*.pack", func(path string) error { _ = os.Remove(path); return unix.Mkfifo(path, 0o600) }},
		"a link for a pack": {"*.pack", func(path string) error { _ = os.Rename(path, path+"-moved"); return os.Symlink(path+"-moved", path) }},
		"rot, which moves no time": {"*.pack", func(path string) error {
			info, _ := os.Stat(path)
			defer os.Chtimes(path, time.Time{}, info.ModTime()) //nolint:errcheck // If it fails, this is the first case again.
			return middle(path)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			b.sh(`head -c 100000 /dev/urandom >big; sleep 0.05`)
			id := b.create(request{}).ID
			check.Must(t, c.damage(b.storeFiles(c.files)[0]))
			b.sh(`echo work >new`)
			work := b.state()
			refuses(t, errOf(b.RestoreCheckpoint(t.Context(), request{ID: id})), sandbox.CodeDamaged, id, "nothing was changed")
			refuses(t, errOf(b.DiffCheckpoint(t.Context(), request{ID: id})), sandbox.CodeDamaged)
			refuses(t, errOf(b.Fork(t.Context(), request{ID: id, NewTask: "fork"})), sandbox.CodeDamaged)
			sameLines(t, b.state(), work)
			check.Equal(t, fmt.Sprint(b.ids()), fmt.Sprint([]string{id}))

			// A new checkpoint does not inherit the damage.
			sound := b.create(request{}).ID
			b.delete(id)
			b.sh(`rm big new`)
			b.restore(sound)
			sameLines(t, b.state(), work)
		})
	}
}

func TestTheCheckpointBeforeARestoreDoesNotRestOnRot(t *testing.T) {
	b := newBox(t)
	empty := b.create(request{}).ID
	b.sh(`head -c 100000 /dev/urandom >big; sleep 0.05`)
	work := b.state()
	b.create(request{})
	pack := b.storeFiles("*.pack")[1]
	b.sh(fmt.Sprintf(`cp -p %s ~/../time; printf 12345678 | dd of=%[1]s bs=1 seek=50000 conv=notrunc status=none; touch -r ~/../time %[1]s`, pack))
	b.restore(b.restore(empty).Undo)
	sameLines(t, b.state(), work)
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	b := newBox(t)
	id := b.create(request{}).ID
	b.sh(fmt.Sprintf(`sed -i 's/"version":1/"version":2/' %s/*.checkpoint`, b.store()))
	refuses(t, errOf(b.RestoreCheckpoint(t.Context(), request{ID: id})), sandbox.CodeDamaged, "newer release", "version 2")
	packs := b.storeFiles("*.pack")
	b.delete(b.create(request{}).ID)
	check.Equal(t, b.storeFiles("*.pack")[0], packs[0])
	b.sh("echo 2 >" + b.store() + "/version")
	refuses(t, errOf(b.CreateCheckpoint(t.Context(), request{})), sandbox.CodeDamaged, "newer release")
	refuses(t, errOf(b.Checkpoints(t.Context(), "")), sandbox.CodeDamaged, "newer release")
	check.Must(t, b.Reset(t.Context(), "", true))
	b.create(request{})
}

func TestAStoreBehindALinkIsNotUsed(t *testing.T) {
	b := newBox(t)
	id := b.create(request{}).ID
	for _, dir := range []string{b.store(), filepath.Dir(b.store())} {
		check.Must(t, os.Rename(dir, dir+"-moved"))
		check.Must(t, os.Symlink(dir+"-moved", dir))
		refuses(t, errOf(b.CreateCheckpoint(t.Context(), request{})), sandbox.CodeFailed, "link")
		refuses(t, errOf(b.RestoreCheckpoint(t.Context(), request{ID: id})), sandbox.CodeFailed, "link")
		check.Must(t, b.Reset(t.Context(), "", true))
		check.Must(t, os.Remove(dir))
		check.Must(t, os.Rename(dir+"-moved", dir))
		check.Equal(t, fmt.Sprint(b.ids()), fmt.Sprint([]string{id}))
	}
}
