package checkpoint_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

func TestARestoreUndoesAMistakeAndCanBeUndone(t *testing.T) {
	b := newBox(t)
	b.sh(`mkdir -p src/deep; echo one >src/a; echo two >src/deep/b; echo same >same; echo rc >~/.rc; cd src; export KEPT=1; greet() { echo hi; }`)
	before := b.state()
	made := b.create(request{Name: " before the change "})
	check.Equal(t, fmt.Sprint(made.Name, made.Files, made.Size, made.Packages), "before the change4 16 false")
	check.Contains(t, strings.Join(made.Notices, "\n"), "local backend cannot keep installed packages")

	// The size and the time of a stay as they were.
	b.sh(`cp -p a ../time; echo ONE >a; touch -r ../time a; rm -r ../time deep; touch ../same $'../new\n'; cd /; unset KEPT; export ADDED=1`)
	after := b.state()
	check.Equal(t, b.diff(made.ID), `+"new\n" ~src/a -src/deep -src/deep/b`)

	restored := b.restore("before the change")
	sameLines(t, b.state(), before)
	check.Equal(t, b.sh(`echo "${PWD##*/} $KEPT ${ADDED-unset} $(greet)"`), "src 1 unset hi")
	b.restore(restored.Undo)
	sameLines(t, b.state(), after)
	check.Equal(t, b.sh(`echo "$PWD $ADDED"`), "/ 1")
}

func TestARestoreOfPathsLeavesTheRestAndTheJobs(t *testing.T) {
	b := newBox(t)
	b.sh(`mkdir -p a/b c; echo old | tee a/b/f a/b/g c/f ~/h other >/dev/null; chmod 750 a; ln other c/link`)
	id := b.create(request{}).ID
	job, err := b.Exec(t.Context(), sandbox.Command{Line: "sleep 1000", Background: true}, sandbox.Streams{})
	check.Must(t, err)
	b.sh(`rm -r a c/link; echo file >a; echo new | tee c/f c/added ~/h other added >/dev/null; cd c; export LATER=1`)

	for path, code := range map[string]sandbox.Code{"missing": sandbox.CodeNotFound, "/etc": sandbox.CodeInvalid, "../..": sandbox.CodeInvalid, "": sandbox.CodeInvalid} {
		refuses(t, errOf(b.RestoreCheckpoint(t.Context(), request{ID: id, Paths: []string{"f", path}})), code)
	}
	check.Equal(t, fmt.Sprint(b.sh("cat f"), len(b.ids())), "new1")

	check.Equal(t, len(b.restore(id, "../a/b/f", ".", "~/h", b.Workspace()+"/added").EndedJobs), 0)
	check.Equal(t, b.sh(`cd ..; echo $LATER $(find . -type f | sort) $(cat a/b/f c/f c/link ~/h other) $(stat -c %a a)`), "1 ./a/b/f ./c/f ./c/link ./other old old old old new 750")
	still, err := b.Job(t.Context(), job.Job.ID)
	check.Must(t, err)
	check.Equal(t, still.State, sandbox.JobRunning)
}

func TestAWholeRestoreEndsJobsAndKeepsTheirLastWords(t *testing.T) {
	b := newBox(t)
	id := b.create(request{}).ID
	job, err := b.Exec(t.Context(), sandbox.Command{Line: `trap 'echo last >words; exit' TERM; touch ready; while :; do echo x >>log; sleep 0.01 & wait; done`, Background: true}, sandbox.Streams{})
	check.Must(t, err)
	b.sh(`until [ -s log ]; do sleep 0.01; done`)
	b.create(request{})
	restored := b.restore(id)
	check.Equal(t, fmt.Sprint(len(restored.EndedJobs), restored.EndedJobs[0].ID, restored.EndedJobs[0].State), fmt.Sprint(1, job.Job.ID, sandbox.JobKilled))
	check.Equal(t, b.sh("ls"), "")
	b.restore(restored.Undo)
	check.Equal(t, b.sh("cat words"), "last")
}

func TestMountsAreNeitherKeptNorTouched(t *testing.T) {
	b := newBox(t)
	b.sh(`mkdir -p later; echo hidden >later/f`)
	b.mountTmpfs(b.Workspace() + "/data")
	b.sh(`echo old >data/f`)
	made := b.create(request{})
	check.Equal(t, made.Files, 1)
	b.mountTmpfs(b.Workspace() + "/later")
	b.mountTmpfs(b.Workspace() + "/new/inner")
	b.sh(`echo new | tee data/f data/g later/g new/inner/f new/gone >/dev/null`)

	check.Equal(t, b.diff(made.ID), "+new +new/gone")
	refuses(t, errOf(b.RestoreCheckpoint(t.Context(), request{ID: made.ID, Paths: []string{"data/f"}})), sandbox.CodeInvalid, "mount")
	check.Contains(t, strings.Join(b.restore(made.ID).Notices, "\n"), "/later was left as it is")
	check.Equal(t, b.sh(`echo $(find . -type f | sort) $(cat data/f)`), "./data/f ./data/g ./later/g ./new/inner/f new")
}

func TestARestoreWritesThroughNoLink(t *testing.T) {
	b := newBox(t)
	outside := t.TempDir()
	b.sh(`mkdir dir; echo mine | tee dir/f file ~/f >/dev/null; echo theirs >` + outside + `/f`)
	before, id := b.state(), b.create(request{}).ID
	for _, paths := range [][]string{{"dir/f", "file", "~/f"}, nil} {
		b.sh(fmt.Sprintf(`rm -r dir file ~; ln -s %s dir; ln -s %[1]s/f file; ln -s %[1]s ~`, outside))
		b.restore(id, paths...)
		check.Equal(t, b.sh(`echo $(cat dir/f file ~/f `+outside+`/*)`), "mine mine mine theirs")
	}
	sameLines(t, b.state(), before)
}

func TestHugeHolesAndLongPathsComeBack(t *testing.T) {
	b := newBox(t)
	const descend = `d=$(printf %0200d 0); for i in {1..30}; do mkdir -p $d; cd $d; done`
	b.sh(`truncate -s 1T sparse; echo middle | dd of=sparse bs=1M seek=500000 conv=notrunc status=none; (` + descend + `; echo deep >f; ln f g)`)
	id := b.create(request{}).ID
	atMost(t, "the store", b.storeSize(), 20_000)
	b.sh(`rm -rf ./*`)
	b.restore(id)
	check.Equal(t, b.sh(`echo $(stat -c '%s %b' sparse) $(dd if=sparse bs=1M skip=500000 count=1 status=none | tr -d '\0')`), "1099511627776 8 middle")
	check.Equal(t, b.sh(`find . -name '[fg]' -printf '%n %s,'`), "2 5,2 5,")
}

func TestACheckpointCostsOnlyWhatChanged(t *testing.T) {
	b := newBox(t)
	b.sh(`head -c 20M /dev/urandom >big; cp big copy; mkdir many; head -c 600000 /dev/urandom | split -a 3 -b 200 - many/`)
	first := b.create(request{})
	size := b.storeSize()
	atMost(t, "the store with a copy of a file", size, 22<<20)
	b.sh(`(echo inserted; cat copy) >big; echo changed >many/baa`)
	second := b.create(request{})
	// Files that were new at the first checkpoint are listed again, now that their times can be relied on.
	atMost(t, "the growth", b.storeSize()-size, 600<<10)
	atMost(t, "the difference between that and what it reports", b.storeSize()-size-second.AddedSize, 1000)

	b.sh(`rm big copy`)
	last, state := b.create(request{}), b.state()
	b.delete(first.ID)
	b.delete(second.ID)
	atMost(t, "the store without the large files", b.storeSize(), 1200<<10)
	b.sh(`rm -r many`)
	undo := b.restore(last.ID).Undo
	sameLines(t, b.state(), state)
	b.delete(last.ID)
	b.delete(undo)
	check.Equal(t, len(b.storeFiles("*.pack")), 0)
}

func TestSmallPacksAreJoined(t *testing.T) {
	b := newBox(t)
	var id string
	for i := range 70 {
		check.Must(t, errOf(b.WriteFile(t.Context(), sandbox.Path{Path: fmt.Sprint(i)}, strings.NewReader(fmt.Sprint(i)))))
		id = b.create(request{Name: fmt.Sprint("n", i)}).ID
	}
	atMost(t, "the number of packs", int64(len(b.storeFiles("*.pack"))), 10)
	b.restore("n2")
	check.Equal(t, b.sh("cat *"), "012")
	b.restore(id)
	check.Equal(t, b.sh("cat * | wc -c"), "130")
}

func TestBadRequestsChangeNothing(t *testing.T) {
	b, ctx := newBox(t), t.Context()
	id := b.create(request{Name: "first"}).ID
	for _, name := range []string{"a/b", "a@b", "line\nbreak", "\xff", "..", id, strings.Repeat("x", 101)} {
		refuses(t, errOf(b.CreateCheckpoint(ctx, request{Name: name})), sandbox.CodeInvalid, "name")
	}
	refuses(t, errOf(b.CreateCheckpoint(ctx, request{Name: "first"})), sandbox.CodeExists)
	refuses(t, errOf(b.CreateCheckpoint(ctx, request{Task: "typo"})), sandbox.CodeNotFound, "no task")
	for _, req := range []request{{ID: "frist"}, {ID: ""}, {ID: "../default/" + id}, {ID: id, Task: "typo"}, {ID: id + "@typo"}} {
		refuses(t, errOf(b.RestoreCheckpoint(ctx, req)), sandbox.CodeNotFound, "no checkpoint")
		refuses(t, errOf(b.DiffCheckpoint(ctx, req)), sandbox.CodeNotFound)
		refuses(t, b.DeleteCheckpoint(ctx, req), sandbox.CodeNotFound)
	}
	refuses(t, errOf(b.Fork(ctx, request{NewTask: "new", ID: "frist"})), sandbox.CodeNotFound, "first")
	refuses(t, errOf(b.Fork(ctx, request{NewTask: "new", Task: "typo"})), sandbox.CodeNotFound)
	check.Equal(t, fmt.Sprint(b.ids(), b.sh("ls "+b.store()+"/..")), fmt.Sprint([]string{id}, "default"))
}

func TestKeepBoundsOnlyTheUnnamed(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "checkpoint_keep: 2")
	named := b.create(request{Name: "named"}).ID
	b.create(request{})
	older, newer := b.create(request{}).ID, b.create(request{}).ID
	check.Equal(t, fmt.Sprint(b.ids()), fmt.Sprint([]string{named, older, newer}))
	undo := b.restore(older).Undo
	check.Equal(t, fmt.Sprint(b.ids()), fmt.Sprint([]string{named, older, undo}))
}

func TestTheSizeLimitEvictsTheUnnamedAndThenRefuses(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "checkpoint_max_size: 2500k")
	const rewrite = `head -c 1000000 /dev/urandom >f`
	var ids []string
	for _, name := range []string{"", "one", "", "two"} {
		b.sh(rewrite)
		ids = append(ids, b.create(request{Name: name}).ID)
		atMost(t, "the store", b.storeSize(), 2500<<10)
	}
	check.Equal(t, fmt.Sprint(b.ids()), fmt.Sprint([]string{ids[1], ids[3]}))
	small := b.create(request{}).ID
	for _, line := range []string{rewrite, `head -c 9000000 /dev/urandom >f`} {
		b.sh(line)
		refuses(t, errOf(b.CreateCheckpoint(t.Context(), request{})), sandbox.CodeStoreFull, "terminal.checkpoint_max_size")
		check.Equal(t, fmt.Sprint(b.ids()), fmt.Sprint([]string{ids[1], ids[3], small}))
		atMost(t, "the store", b.storeSize(), 2500<<10)
	}
	work := b.state()
	b.restore(b.restore(small).Undo)
	sameLines(t, b.state(), work)
}

func TestAModelPushesOutOnlyItsOwn(t *testing.T) {
	b, ctx := newBox(t), t.Context()
	b.Configure(t, "checkpoint_keep: 4, checkpoint_max_size: 2500k")
	b.sh(`head -c 1000000 /dev/urandom >f`)
	users := []string{b.create(request{Name: "mine"}).ID, b.create(request{}).ID, b.create(request{}).ID, b.create(request{}).ID}
	for range 4 {
		b.sh(`head -c 1000000 /dev/urandom >f`)
		b.create(request{ByModel: true})
	}
	for range 4 {
		check.Must(t, errOf(b.RestoreCheckpoint(ctx, request{ID: "mine", ByModel: true})))
	}
	b.sh(`head -c 2000000 /dev/urandom >f`)
	refuses(t, errOf(b.CreateCheckpoint(ctx, request{ByModel: true})), sandbox.CodeStoreFull)
	refuses(t, errOf(b.CreateCheckpoint(ctx, request{ByModel: true, Name: "mine"})), sandbox.CodeExists)
	refuses(t, b.DeleteCheckpoint(ctx, request{ByModel: true, ID: "mine"}), sandbox.CodePermission)
	check.Equal(t, fmt.Sprint(b.ids()[:4], len(b.ids())), fmt.Sprint(users, 6))

	b.run("other", "true")
	other := b.create(request{Task: "other"}).ID
	refuses(t, errOf(b.RestoreCheckpoint(ctx, request{ID: other, ByModel: true})), sandbox.CodeNotFound, "another task")
	check.Equal(t, strings.HasSuffix(b.restore(other).Undo, "@other"), true)
}

func TestAForkStartsAsItsSourceIsOrWas(t *testing.T) {
	b, ctx := newBox(t), t.Context()
	b.sh(`mkdir src; echo then >src/f; cd src; export WHEN=then`)
	then, id := b.state(), b.create(request{}).ID
	b.sh(`echo now >f; export WHEN=now`)
	now := b.state()
	s, err := settings.Load(b.Home)
	check.Must(t, err)
	check.Must(t, s.SaveExtras(sandbox.DefaultTask, settings.Extras{Image: "own:1"}))

	for task, want := range map[string][3]string{"past": {id, then, "then"}, "the present": {"", now, "now"}} {
		check.Must(t, errOf(b.Fork(ctx, request{NewTask: task, ID: want[0]})))
		state, _ := b.run(task, describeTree)
		sameLines(t, state, want[1])
		got, _ := b.run(task, `echo "$WHEN ${PWD##*/}"; echo forked >f`)
		check.Equal(t, got, want[2]+" src")
		extras, err := s.Extras(task)
		check.Equal(t, fmt.Sprint(extras.Image, err), "own:1<nil>")
	}
	sameLines(t, b.state(), now)
	for _, task := range []string{"past", sandbox.DefaultTask} {
		refuses(t, errOf(b.Fork(ctx, request{NewTask: task, Task: "the present"})), sandbox.CodeExists)
	}
	check.Must(t, b.Reset(ctx, "past", false))
	refuses(t, errOf(b.Fork(ctx, request{NewTask: "past"})), sandbox.CodeExists)
	check.Equal(t, fmt.Sprint(b.ids()), fmt.Sprint([]string{id}))
}

func TestCheckpointsOutlastAResetAndNotAPurge(t *testing.T) {
	b := newBox(t)
	b.sh("echo kept >f")
	id := b.create(request{}).ID
	check.Must(t, b.Reset(t.Context(), "", false))
	check.Must(t, os.RemoveAll(b.Workspace()))
	b.restore(id)
	check.Equal(t, b.sh("cat f"), "kept")
	check.Must(t, b.Reset(t.Context(), "", true))
	check.Equal(t, len(b.ids()), 0)
	check.Equal(t, os.IsNotExist(errOf(os.Stat(b.store()))), true)
}

func TestTheTimerTakesOneWhenSomethingChanged(t *testing.T) {
	b := newBox(t)
	pool := sandbox.NewPool(sandbox.Config{
		Settings: func() (settings.Settings, error) {
			s, err := settings.Load(b.Home)
			s.CheckpointEvery = 10 * time.Millisecond
			return s, err
		},
		Backends: map[string]sandbox.Backend{"local": b.Backend()}, Resident: true,
	})
	defer pool.Close()
	await := func(task string, count int) (list []sandbox.Checkpoint) {
		check.Eventually(t, "a checkpoint by the timer", func() bool {
			list, _ = b.Checkpoints(t.Context(), task)
			return len(list) >= count
		})
		return list
	}
	b.sh("true")
	await("", 1)
	b.sh("mkdir new")
	list := await("", 2)
	// The timer takes the tasks in turn, so by the other's third it has passed the first at least twice.
	for i := range 3 {
		b.run("other", fmt.Sprint("mkdir ", i))
		check.Eventually(t, "the other task's checkpoint", func() bool {
			others := await("other", 1)
			return b.diff(others[len(others)-1].ID) == ""
		})
	}
	check.Equal(t, fmt.Sprint(len(b.ids()), list[1].MadeBy, b.diff(list[0].ID)), "2timer+new")
}

func TestRequestsMayRace(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "checkpoint_keep: 3")
	b.sh(`seq 100 | split -l 1`)
	state, second := b.state(), b.Open(t, b.Backend(), sandbox.Hooks{})
	b.create(request{Name: "start"})
	results := make(chan error)
	for _, pool := range slices.Repeat([]*sandbox.Pool{b.Pool, second}, 3) {
		go func() { results <- errOf(pool.CreateCheckpoint(t.Context(), request{})) }()
		go func() { results <- errOf(pool.RestoreCheckpoint(t.Context(), request{ID: "start"})) }()
	}
	for range 12 {
		check.Must(t, <-results)
	}
	sameLines(t, b.state(), state)
	check.Equal(t, len(b.ids()), 4)
}
