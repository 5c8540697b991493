package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox/checkpoint"
	"hermes-supervisor/internal/sandbox/filetree"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// MaxRestorePaths bounds the paths of one restore.
	MaxRestorePaths = 1000
	maxRestoreBytes = 256 << 10
	// finishAttempts is how often a restore that was cut off is tried again in a sandbox that answers.
	finishAttempts = 3
)

// Restored says what a restore did.
type Restored struct {
	ID string `json:"id"`
	// Undo is the checkpoint of the state before.
	Undo string `json:"undo"`
	// Packages says whether the installed packages are as they were too.
	Packages  bool     `json:"packages"`
	EndedJobs []Job    `json:"ended_jobs"`
	Notices   []string `json:"notices,omitempty"`
}

// errPartly marks a restore that ran to its end and could not change some paths. Another try would do no better.
var errPartly = errors.New("some paths could not be restored")

// RestoreCheckpoint implements Service.
func (p *Pool) RestoreCheckpoint(ctx context.Context, req CheckpointRequest) (Restored, error) {
	c, err := p.checkpointer(req.TaskMeant())
	if err != nil {
		return Restored{}, err
	}
	defer c.close(ctx)
	target, err := c.lockAt(ctx, req.ID)
	if err != nil {
		return Restored{}, err
	}
	c.purpose = ForWork
	pending, err := c.planRestore(ctx, req, target)
	if err != nil {
		return Restored{}, err
	}
	undo, err := c.takeUndo(ctx, pending, target, req.maker())
	if err != nil {
		_ = c.store.ClearPending() // Without its Undo it stands for nothing.
		return Restored{}, withLead("nothing was restored", err)
	}
	restored := Restored{ID: checkpointID(target.ID, c.task), Undo: checkpointID(undo.ID, c.task), Packages: pending.Packages}
	if restored.EndedJobs, err = c.carryOut(ctx, pending, c.store, target); err != nil {
		return Restored{}, unfinished(fmt.Sprintf("the restore of %s (the state before it is checkpoint %s)", restored.ID, restored.Undo), err)
	}
	earlier := slices.DeleteFunc(slices.Clone(c.records), func(r checkpoint.Record) bool { return r.ID == undo.ID })
	evicted, _ := c.store.Room(earlier, undo, checkpoint.Limits{Keep: c.settings.CheckpointKeep}, target.ID) // Counting cannot fail.
	if err := c.delete(checkpoint.Quick, evicted...); err != nil {
		c.notice("older checkpoints could not be removed: %v", err)
	}
	restored.Notices = c.notices
	return restored, nil
}

// unfinished explains a restore or a fork that has begun and failed.
func unfinished(what string, err error) error {
	if errors.Is(err, errPartly) {
		return withLead(what+" is done in part", err)
	}
	return withLead(what+" was cut off, and the task's next command finishes it", err)
}

// planRestore refuses what cannot be restored. It changes nothing.
func (c *checkpointer) planRestore(ctx context.Context, req CheckpointRequest, target checkpoint.Record) (pending checkpoint.Pending, err error) {
	pending = checkpoint.Pending{Target: target.ID, Undo: checkpoint.NewID()}
	if len(req.Paths) > MaxRestorePaths || len(strings.Join(req.Paths, "")) > maxRestoreBytes {
		return pending, Errorf(CodeTooLarge, "a restore takes up to %d paths, of %d kB in all; name their folders instead", MaxRestorePaths, maxRestoreBytes>>10)
	}
	if len(req.Paths) > 0 {
		err = c.survey(ctx, false)
	}
	for i := 0; err == nil && i < len(req.Paths); i++ {
		var inTree string
		inTree, err = treePath(c.place, req.Paths[i])
		pending.Paths = append(pending.Paths, wire.Exact(inTree))
	}
	if err == nil {
		err = c.unusable(target, c.store.Verify(ctx, target, selection(pending)))
	}
	if err == nil && len(req.Paths) == 0 && !req.FilesOnly {
		pending.Packages, err = c.hasPackages(ctx, target)
	}
	return pending, err
}

func selection(pending checkpoint.Pending) (paths checkpoint.Selection) {
	for _, p := range pending.Paths {
		paths = append(paths, string(p))
	}
	return paths
}

// treePath turns a path as the shell would read it into one of the tree.
func treePath(place wire.Survey, typed string) (string, error) {
	absolute := path.Join(string(place.Cwd), typed)
	switch {
	case typed == "" || strings.ContainsRune(typed, 0):
		return "", Errorf(CodeInvalid, "%.60q is not a path; to restore everything, name none", typed)
	case typed == "~" || strings.HasPrefix(typed, "~/"):
		absolute = path.Join(string(place.Home), typed[1:])
	case path.IsAbs(typed):
		absolute = path.Clean(typed)
	}
	// The workspace comes first, since it may lie in the home.
	var roots []string
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(place.Roots))) {
		root := string(place.Roots[name])
		if filetree.Within(root, absolute) {
			return name + absolute[len(root):], nil
		}
		roots = append(roots, root)
	}
	return "", Errorf(CodeInvalid, "%.200q cannot be restored by itself: name a path in %s", absolute, oneLine(strings.Join(roots, " or ")))
}

// takeUndo records the restore, which makes the task's other requests wait, and then takes the checkpoint
// that lets it begin. No limit applies to that one.
func (c *checkpointer) takeUndo(ctx context.Context, pending checkpoint.Pending, target checkpoint.Record, by checkpoint.Maker) (*checkpoint.Draft, error) {
	if err := c.store.SetPending(pending); err != nil {
		return nil, err
	}
	if err := c.survey(ctx, false); err != nil {
		return nil, err
	}
	d, err := c.takeSound(ctx, target, selection(pending))
	if err == nil {
		err = c.checkPaths(d, target, selection(pending))
	}
	if err == nil && pending.Packages {
		d.Packages, err = c.savePackages(ctx)
	}
	if err != nil {
		return nil, err
	}
	d.ID, d.MadeBy, d.Reason = pending.Undo, by, "before restoring "+labelOf(target)
	return d, c.commit(d)
}

func labelOf(r checkpoint.Record) string {
	if r.Name != "" {
		return r.Name
	}
	return r.ID
}

// takeSound is take, and reads back what a restore is about to overwrite.
func (c *checkpointer) takeSound(ctx context.Context, target checkpoint.Record, paths checkpoint.Selection) (d *checkpoint.Draft, err error) {
	for range finishAttempts {
		if d, err = c.take(ctx, 0); err == nil {
			err = c.store.VerifyUndo(ctx, d, target, paths)
		}
		if !errors.Is(err, checkpoint.ErrDamaged) {
			break
		}
	}
	return d, err
}

func (c *checkpointer) checkPaths(d *checkpoint.Draft, target checkpoint.Record, paths checkpoint.Selection) error {
	if len(paths) == 0 {
		return nil
	}
	found, err := c.store.Find(d, target, paths)
	if err != nil {
		return err
	}
	if at := slices.Index(found, checkpoint.InNeither); at >= 0 {
		return Errorf(CodeNotFound, "%.200s is neither in checkpoint %s nor in the sandbox", c.display(paths[at]), labelOf(target))
	}
	if at := slices.Index(found, checkpoint.LeftOut); at >= 0 {
		return Errorf(CodeInvalid, "%.200s is in a mount, or cannot be read, so checkpoints leave it as it is", c.display(paths[at]))
	}
	return nil
}

// carryOut makes the changes of a pending restore or fork. Each step can be repeated.
func (c *checkpointer) carryOut(ctx context.Context, pending checkpoint.Pending, from *checkpoint.Store, target checkpoint.Record) (ended []Job, err error) {
	ended = []Job{}
	if len(pending.Paths) == 0 && pending.Source == "" {
		if ended, err = c.endJobs(ctx); err == nil && len(ended) > 0 {
			err = c.retakeUndo(ctx, pending, target)
		}
	}
	if err == nil && pending.Packages {
		err = c.restorePackages(ctx, target.Packages, pending.Source == "")
	}
	if err == nil {
		err = c.restoreFiles(ctx, pending, from, target)
	}
	if err == nil || errors.Is(err, errPartly) {
		err = errors.Join(err, c.store.ClearPending())
	}
	return ended, err
}

func (c *checkpointer) endJobs(ctx context.Context) ([]Job, error) {
	jobs, err := c.pool.Jobs(ctx, c.task)
	ended := []Job{}
	for _, job := range jobs {
		if job.State != JobRunning {
			continue
		}
		if job, err = c.pool.KillJob(ctx, job.ID); err != nil {
			return ended, err
		}
		ended = append(ended, job)
	}
	return ended, err
}

// retakeUndo adds what the jobs wrote between the checkpoint and their end. They were not ended first, so
// that a restore which is refused ends nothing.
func (c *checkpointer) retakeUndo(ctx context.Context, pending checkpoint.Pending, target checkpoint.Record) error {
	first, err := c.find(c.records, pending.Undo)
	if err != nil {
		return err
	}
	d, err := c.takeSound(ctx, target, nil)
	if err != nil {
		return err
	}
	first.Listing, first.Files, first.Size, first.Added = d.Listing, d.Files, d.Size, first.Added+d.Added
	d.Record = first
	return c.commit(d)
}

func (c *checkpointer) restoreFiles(ctx context.Context, pending checkpoint.Pending, from *checkpoint.Store, target checkpoint.Record) error {
	var applied wire.Applied
	apply := func(ctx context.Context, changes io.Reader, _ io.Writer) error {
		op := c.operation(wire.OpApply, wire.Tree{Temporary: ".hermes-restore-" + target.ID, FormerWorkspace: target.Workspace})
		op.input, op.entry = changes, collect(func(result wire.Applied) { applied = result })
		return c.do(ctx, op)
	}
	left, err := c.store.Restore(ctx, c.scan, apply, from, target, selection(pending))
	if err == nil && len(left) > 0 {
		err = c.survey(ctx, false)
	}
	for _, e := range left {
		c.notice("%.300s was left as it is, since it is or was %.60s", c.display(e.Path), e.Target)
	}
	if applied.Unowned > 0 {
		c.notice("the sandbox's user cannot give files away, so %d of them have another owner than before", applied.Unowned)
	}
	if err == nil && applied.Failed > 0 {
		return Errorf(CodePermission, "%w (%d): %s", errPartly, applied.Failed, oneLine(strings.Join(applied.Problems, "; ")))
	}
	return err
}

// awaitRestore holds back a request until a restore of its task has ended, and finishes one that was cut off.
func (p *Pool) awaitRestore(ctx context.Context, t *task, s settings.Settings, op operation) error {
	if op.holdsStore || !op.purpose.Makes() || !checkpoint.HasPending(s.Home(), t.name) {
		return nil
	}
	c, err := p.checkpointer(t.name)
	if err != nil {
		return err
	}
	defer c.close(ctx)
	err = c.lockSettled(ctx, false)
	for _, line := range c.notices {
		t.addNotice(line)
	}
	return err
}

// settle finishes a restore or a fork that was cut off. If the sandbox answers and that still fails, as on a
// full disk, it is given up, so that the task can be used to mend the cause.
func (c *checkpointer) settle(ctx context.Context) error {
	pending, err := c.store.Pending()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, missing := c.find(c.records, pending.Undo); err == nil && pending.Source == "" && missing != nil {
		return storeError(c.store.ClearPending()) // It had not begun.
	}
	defer func(was Purpose) { c.purpose = was }(c.purpose)
	c.purpose = ForWork
	what := fmt.Sprintf("the restore of %s (the state before it is checkpoint %s)", checkpointID(pending.Target, c.task), checkpointID(pending.Undo, c.task))
	if pending.Source != "" {
		what = fmt.Sprintf("the fork of task %q", pending.Source)
	}
	for attempt := 0; err == nil; attempt++ {
		failure := c.finish(ctx, pending)
		if failure == nil {
			c.notice("%s had been cut off, and is now finished", what)
			return nil
		}
		if err := c.survey(ctx, false); err != nil {
			return unfinished(what, err)
		}
		if attempt == finishAttempts-1 || errors.Is(failure, errPartly) {
			err = failure
		}
	}
	c.notice("%s had been cut off, and cannot be finished, so the files may be a mix of both states: %v", what, storeError(err))
	return storeError(c.store.ClearPending())
}

func (c *checkpointer) finish(ctx context.Context, pending checkpoint.Pending) error {
	source := c
	if pending.Source != "" {
		var err error
		if source, err = c.lockSource(ctx, pending.Source); err != nil {
			return err
		}
		defer source.close(ctx)
	}
	target, err := source.find(source.records, pending.Target)
	if err == nil {
		err = source.store.Verify(ctx, target, selection(pending))
	}
	if err == nil && pending.Packages {
		pending.Packages, err = c.hasPackages(ctx, target)
	}
	if err != nil {
		return err
	}
	ended, err := c.carryOut(ctx, pending, source.store, target)
	for _, job := range ended {
		c.notice("the restore ended job %s", job.ID)
	}
	if err == nil && pending.Temporary {
		source.deleteTemporary(target)
	}
	return err
}
