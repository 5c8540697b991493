package watch

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/testutil/check"
)

const never = 1000 * time.Hour

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

func fileJob(path string) Job {
	return Job{
		Paths: func() []string { return []string{path} }, Interval: never, Wake: NewSignal(),
		Access: func(_ string, use func() error) error { return use() },
	}
}

// follow runs a job that reads its file, and returns a function that waits until it has read a text.
func follow(t *testing.T, w *Watcher, job Job) (reads func(want string)) {
	var last atomic.Pointer[string]
	job.Look = func() bool {
		text, _ := os.ReadFile(job.Paths()[0])
		last.Store(new(string(text)))
		return false
	}
	go w.Run(t.Context(), job)
	return func(want string) {
		t.Helper()
		check.Eventually(t, "a look that finds "+want, func() bool { return last.Load() != nil && *last.Load() == want })
	}
}

// Each script puts $v into a/b/file, and is run twice: the watches must follow the first change to see the second.
func TestEventsAloneShowEveryKindOfEdit(t *testing.T) {
	const plain = "mkdir -p a/b; printf 0 >a/b/file"
	for name, c := range map[string]struct {
		setUp, edit string
		ancestors   bool
	}{
		"in place":           {setUp: plain, edit: "printf $v >a/b/file"},
		"by a rename":        {setUp: plain, edit: "printf $v >new; mv new a/b/file"},
		"moved away first":   {setUp: plain, edit: "mv a/b/file old$v; printf $v >a/b/file"},
		"its folders anew":   {setUp: plain, edit: "rm -r a; mkdir -p a/b; printf $v >a/b/file"},
		"by another name":    {setUp: plain + "; ln a/b/file other", edit: "printf $v >other"},
		"behind a link":      {setUp: "mkdir -p a/b far; printf 0 >far/real; ln -s ../../far/real a/b/file", edit: "printf $v >new; mv new far/real"},
		"a folder exchanged": {setUp: plain, edit: "mkdir -p n/b; printf $v >n/b/file; mv a old$v; mv n a", ancestors: true},
		"a ConfigMap": {
			setUp: "mkdir -p a/b/0; cd a/b; printf 0 >0/file; ln -s 0 ..data; ln -s ..data/file file",
			edit:  "cd a/b; mkdir $v; printf $v >$v/file; ln -s $v new; mv -T new ..data",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			shell(t, dir, c.setUp)
			job := fileJob(filepath.Join(dir, "a/b/file"))
			job.Ancestors, job.Settle = c.ancestors, 5*time.Millisecond
			reads := follow(t, New(t.Context()), job)
			reads("0")
			for _, v := range []string{"1", "2"} {
				shell(t, dir, "v="+v+"; "+c.edit)
				reads(v)
			}
		})
	}
}

func TestAFileAppearsInFoldersThatWereMissing(t *testing.T) {
	dir := t.TempDir()
	reads := follow(t, New(t.Context()), fileJob(filepath.Join(dir, "a/b/file")))
	reads("")
	shell(t, dir, "mkdir -p a/b; printf 1 >a/b/file")
	reads("1")
}

func TestAMountIsSeen(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	shell(t, dir, "printf below >file; printf above >"+other+"/file")
	reads := follow(t, New(t.Context()), fileJob(filepath.Join(dir, "file")))
	reads("below")
	check.Must(t, unix.Mount(other, dir, "", unix.MS_BIND, ""))
	defer unix.Unmount(dir, unix.MNT_DETACH) //nolint:errcheck // The test may have done it.
	reads("above")
	check.Must(t, unix.Unmount(dir, unix.MNT_DETACH))
	reads("below")
}

func TestOnlyWhatEventsCannotCoverIsPolled(t *testing.T) {
	dir, w := t.TempDir(), New(t.Context())
	shell(t, dir, "touch file; ln file twin")
	for _, c := range []struct {
		why, path string
		watcher   *Watcher
		covered   bool
	}{
		{"a local file", dir + "/file", w, true},
		{"one that is missing", dir + "/a/b", w, true},
		{"a second name of a watched file", dir + "/twin", w, false},
		{"a path that cannot be followed", dir + "/file/below", w, false},
		{"a file system that is not known to tell", "/proc/uptime", w, false},
		{"no inotify instance", dir + "/file", new(Watcher), false},
	} {
		if covered := c.watcher.arm(fileJob(c.path)); covered != c.covered {
			t.Errorf("%s: covered is %t", c.why, covered)
		}
	}
}

func TestPollingSeesWhatMakesNoEvent(t *testing.T) {
	dir, w := t.TempDir(), New(t.Context())
	w.reliable = func(string) bool { return false }
	job := fileJob(filepath.Join(dir, "file"))
	job.Interval = 10 * time.Millisecond
	reads := follow(t, w, job)
	reads("")
	shell(t, dir, "printf 1 >file")
	reads("1")
}

func TestAWatchLastsWhileAnyJobNeedsIt(t *testing.T) {
	dir, w := t.TempDir(), New(t.Context())
	first, second := fileJob(dir), fileJob(dir)
	w.arm(first)
	w.arm(second)
	for i, job := range []Job{first, second} {
		job.Paths = func() []string { return nil }
		w.arm(job)
		check.Equal(t, len(w.events.WatchList()), 1-i)
	}
}
