package checkpoint_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/checkpoint"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

func TestMain(m *testing.M) {
	if os.Getenv(victimVariable) != "" {
		os.Exit(runVictim())
	}
	os.Exit(sandboxtest.Main(m))
}

type request = sandbox.CheckpointRequest

// box is a pool on the local backend. Its workspace and its store are on a tmpfs, which a test can fill.
type box struct {
	*sandbox.Pool
	sandboxtest.Profile
	t *testing.T
}

func newBox(t *testing.T) *box {
	t.Parallel()
	b := &box{Profile: sandboxtest.NewProfile(t), t: t}
	b.mountTmpfs(b.Home + "/sandboxes")
	b.Pool = b.Open(t, b.Backend(), sandbox.Hooks{})
	return b
}

func (b *box) mountTmpfs(dir string) {
	b.t.Helper()
	check.Must(b.t, os.MkdirAll(dir, 0o700))
	check.Must(b.t, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=700"))
	b.t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
}

func (b *box) store() string { return filepath.Join(b.Home, checkpoint.Folder, sandbox.DefaultTask) }

func (b *box) run(task, line string) (string, []string) {
	b.t.Helper()
	var out bytes.Buffer
	result, err := b.Exec(b.t.Context(), sandbox.Command{Task: task, Line: line}, sandbox.Streams{Stdout: &out, Stderr: &out})
	if err != nil || result.ExitCode != 0 {
		b.t.Fatalf("%.200s: %+v, %v: %.2000s", line, result, err, &out)
	}
	return strings.TrimSpace(out.String()), result.Notices
}

func (b *box) sh(line string) string {
	b.t.Helper()
	out, _ := b.run("", line)
	return out
}

// describeTree has find and sha256sum say all that a checkpoint is to keep of the workspace and the home.
const describeTree = `for top in ~/../workspace ~; do (cd "$top" && export LC_ALL=C &&
	find . \( -type d -printf '%p/ %m %U:%G %T@\n' \) -o -printf '%p %y %m %U:%G %T@ %n %s %l\n' | sort &&
	find . -type f -print0 | sort -z | xargs -0r sha256sum) || exit; done`

func (b *box) state() string {
	b.t.Helper()
	return b.sh(describeTree)
}

func (b *box) create(req request) sandbox.Checkpoint {
	b.t.Helper()
	made, err := b.CreateCheckpoint(b.t.Context(), req)
	check.Must(b.t, err)
	return made
}

func (b *box) restore(id string, paths ...string) sandbox.Restored {
	b.t.Helper()
	restored, err := b.RestoreCheckpoint(b.t.Context(), request{ID: id, Paths: paths})
	check.Must(b.t, err)
	return restored
}

func (b *box) delete(id string) {
	b.t.Helper()
	check.Must(b.t, b.DeleteCheckpoint(b.t.Context(), request{ID: id}))
}

func (b *box) ids() (ids []string) {
	b.t.Helper()
	list, err := b.Checkpoints(b.t.Context(), "")
	check.Must(b.t, err)
	for _, c := range list {
		ids = append(ids, c.ID)
	}
	return ids
}

// diff returns the changes in the workspace, as "+added ~changed -removed".
func (b *box) diff(id string) string {
	b.t.Helper()
	diff, err := b.DiffCheckpoint(b.t.Context(), request{ID: id})
	check.Must(b.t, err)
	var words []string
	for i, paths := range [][]string{diff.Added, diff.Changed, diff.Removed} {
		for _, path := range paths {
			words = append(words, "+~-"[i:i+1]+strings.Replace(path, b.Workspace()+"/", "", 1))
		}
	}
	return strings.Join(words, " ")
}

func (b *box) storeSize() (size int64) {
	b.t.Helper()
	check.Must(b.t, filepath.Walk(b.store(), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	}))
	return size
}

func (b *box) storeFiles(pattern string) []string {
	names, _ := filepath.Glob(filepath.Join(b.store(), pattern))
	return names
}

func refuses(t *testing.T, err error, code sandbox.Code, words ...string) {
	t.Helper()
	if got := sandbox.CodeOf(err); got != code {
		t.Fatalf("got %q (%v), want %q", got, err, code)
	}
	check.Contains(t, err.Error(), words...)
}

func errOf[T any](_ T, err error) error { return err }

func sameLines(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		check.Equal(t, gotLines[i], wantLines[i])
	}
	check.Equal(t, len(gotLines), len(wantLines))
}

func atMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s is %d, over %d", what, got, limit)
	}
}
