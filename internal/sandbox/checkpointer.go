package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox/checkpoint"
	"hermes-supervisor/internal/sandbox/filetree"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/suggest"
)

// checkpointer is one request's use of a task's checkpoints. The store's lock is taken before the task's.
type checkpointer struct {
	pool     *Pool
	task     string
	settings settings.Settings
	backend  Backend
	purpose  Purpose
	// do carries out an operation in the sandbox.
	do func(context.Context, operation) error

	// store is nil until it is locked, and if the task has none.
	store   *checkpoint.Store
	records []checkpoint.Record
	// place and container are from the last survey and the last operation.
	place     wire.Survey
	container string
	notices   []string
	// sweep is set when an image may have lost its checkpoint.
	sweep bool
}

func (p *Pool) checkpointer(typed string) (*checkpointer, error) {
	task, err := taskName(typed)
	if err != nil {
		return nil, err
	}
	s, backend, err := p.loadTask(task)
	if err != nil {
		return nil, err
	}
	c := &checkpointer{pool: p, task: task, settings: s, backend: backend, purpose: ForRead}
	c.do = func(ctx context.Context, op operation) error {
		_, err := p.doWith(ctx, c.settings, c.backend, op)
		return err
	}
	return c, nil
}

func (c *checkpointer) close(ctx context.Context) {
	if c.store != nil {
		c.store.Close()
	}
	if c.sweep {
		c.pool.sweepPackages(ctx, c.settings, c.backend)
	}
}

func (c *checkpointer) notice(format string, args ...any) {
	if line := oneLine(fmt.Sprintf(format, args...)); !slices.Contains(c.notices, line) {
		c.notices = append(c.notices, line)
	}
}

func (c *checkpointer) lock(ctx context.Context, create bool) (err error) {
	if c.store, err = checkpoint.Lock(ctx, c.settings.Home(), c.task, create); err == nil {
		c.records, err = c.store.Records()
	}
	if !create && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return storeError(err)
}

// lockSettled is lock, and then finishes a restore that was cut off.
func (c *checkpointer) lockSettled(ctx context.Context, create bool) error {
	if err := c.lock(ctx, create); err != nil || c.store == nil {
		return err
	}
	return c.settle(ctx)
}

// lockExisting makes a store only for a task that exists, and surveys its sandbox.
func (c *checkpointer) lockExisting(ctx context.Context) error {
	err := c.lockSettled(ctx, false)
	if err == nil {
		err = c.survey(ctx, false)
	}
	if err != nil || c.store != nil {
		return err
	}
	return c.lockSettled(ctx, true)
}

// lockAt returns the checkpoint that a request names, with the store locked.
func (c *checkpointer) lockAt(ctx context.Context, typed string) (checkpoint.Record, error) {
	if err := c.lockSettled(ctx, false); err != nil {
		return checkpoint.Record{}, err
	}
	r, err := c.find(c.records, typed)
	if err != nil {
		return r, err
	}
	return r, c.unusable(r, r.Damage)
}

func (c *checkpointer) find(records []checkpoint.Record, typed string) (checkpoint.Record, error) {
	wanted, task, hasTask := strings.Cut(strings.TrimSpace(typed), taskMark)
	if hasTask && naming.Clean(task) != naming.Clean(c.task) {
		return checkpoint.Record{}, Errorf(CodeNotFound, "task %q has no checkpoint %.80q: that id is of another task", c.task, typed)
	}
	var names []string
	for _, r := range records {
		if wanted != "" && (r.ID == strings.ToLower(wanted) || r.Name == wanted) {
			return r, nil
		} else if r.Name != "" {
			names = append(names, oneLine(r.Name))
		}
	}
	return checkpoint.Record{}, Errorf(CodeNotFound, "task %q has no checkpoint %.80q%s; `hermes sandbox checkpoints` lists them", c.task, typed, suggest.Hint(wanted, names))
}

// operation returns a request about the task's tree.
func (c *checkpointer) operation(kind wire.Op, tree wire.Tree) operation {
	return operation{
		task: c.task, purpose: c.purpose, holdsStore: true, request: wire.Request{Op: kind},
		complete: func(ctx context.Context, l *link, request *wire.Request) (err error) {
			c.container = l.conn.ContainerID()
			atWorkspace := c.settings
			atWorkspace.Cwd = settings.Workspace
			folders := Folders{Workspace: l.conn.Workdir(atWorkspace), Home: "~"}
			if keeper, ok := c.backend.(PackageKeeper); ok {
				folders, err = keeper.Folders(ctx, c.settings, c.task, c.container)
			}
			request.Tree = tree
			request.Tree.Workspace, request.Tree.Home = wire.Exact(folders.Workspace), wire.Exact(folders.Home)
			for _, mount := range folders.UserMounts {
				request.Tree.UserMounts = append(request.Tree.UserMounts, wire.Exact(mount))
			}
			return err
		},
	}
}

func (c *checkpointer) survey(ctx context.Context, fingerprint bool) error {
	op := c.operation(wire.OpSurvey, wire.Tree{Fingerprint: fingerprint})
	op.entry = collect(func(survey wire.Survey) { c.place = survey })
	return c.do(ctx, op)
}

// scan is a checkpoint.Exchange.
func (c *checkpointer) scan(ctx context.Context, known io.Reader, tree io.Writer) error {
	op := c.operation(wire.OpScan, wire.Tree{})
	op.input, op.stdout = known, tree
	return c.do(ctx, op)
}

// take reads the tree of a sandbox that has been surveyed.
func (c *checkpointer) take(ctx context.Context, limit int64) (*checkpoint.Draft, error) {
	d, err := c.store.Take(ctx, c.scan, limit)
	if err == nil {
		d.Workspace = c.place.Roots[filetree.Workspace]
	}
	return d, err
}

func (c *checkpointer) commit(d *checkpoint.Draft) (err error) {
	if err = c.store.Commit(d, c.records); err == nil {
		c.records, err = c.store.Records()
	}
	return err
}

// addWithinLimits commits a draft, and only then removes the checkpoints that it pushes out.
func (c *checkpointer) addWithinLimits(ctx context.Context, d *checkpoint.Draft, packages bool) error {
	evicted, err := c.store.Room(c.records, d, checkpoint.Limits{Keep: c.settings.CheckpointKeep, MaxSize: c.settings.CheckpointMaxSize}, "")
	if err == nil && packages {
		d.Packages, err = c.savePackages(ctx)
	}
	if err == nil {
		err = c.commit(d)
	}
	if err != nil {
		return err
	}
	if err := c.delete(checkpoint.Quick, evicted...); err != nil {
		c.notice("older checkpoints could not be removed: %v", err)
	}
	return nil
}

// delete succeeds even if the space cannot be freed yet, as on a full disk. A later deletion frees it.
func (c *checkpointer) delete(how checkpoint.Thoroughness, gone ...checkpoint.Record) error {
	if err := c.store.Delete(gone...); err != nil {
		return err
	}
	c.sweep = c.sweep || slices.ContainsFunc(gone, func(r checkpoint.Record) bool { return r.Packages.Image != "" || r.Damage != nil })
	if err := c.store.Collect(how, c.settings.CheckpointMaxSize); err != nil {
		c.pool.emit(Event{Kind: EventWarning, Task: c.task, Message: "cannot free all the space of deleted checkpoints: " + err.Error()})
	}
	return nil
}

// noteSkipped tells of the paths that were left out. A mount beneath a folder always is, so that is no news.
func (c *checkpointer) noteSkipped(lead string, skipped []filetree.Entry) {
	for _, e := range skipped {
		if e.Target != filetree.IsMount || !strings.Contains(e.Path, "/") {
			c.notice("%s %.300s, which is %.60s", lead, c.display(e.Path), e.Target)
		}
	}
}

// notTaken explains why there is no new checkpoint.
func (c *checkpointer) notTaken(err error) error {
	if limit := c.settings.CheckpointMaxSize; errors.Is(err, checkpoint.ErrTooBig) && limit > 0 {
		return Errorf(CodeStoreFull, "no checkpoint was taken: with it, the task's checkpoints would be over terminal.checkpoint_max_size (%s); "+
			"delete some with `hermes sandbox checkpoint delete ID`, or raise that limit", units.BytesSize(float64(limit)))
	}
	return withLead("no checkpoint was taken", err)
}

// unusable explains a failure to read a checkpoint.
func (c *checkpointer) unusable(r checkpoint.Record, err error) error {
	if errors.Is(err, checkpoint.ErrDamaged) || errors.Is(err, checkpoint.ErrVersion) {
		return Errorf(CodeDamaged, "checkpoint %s is %w; nothing was changed. Use another, or remove it with `hermes sandbox checkpoint delete %[1]s`",
			checkpointID(r.ID, c.task), err)
	}
	return storeError(err)
}

// withLead puts words before an error, and keeps its code.
func withLead(lead string, err error) error {
	if err = storeError(err); err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return Errorf(CodeOf(err), "%s: %w", lead, err)
}

// storeError gives a code to a failure of the store.
func storeError(err error) error {
	_, isCoded := errors.AsType[*Error](err)
	switch {
	case isCoded:
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return Errorf(CodeNoSpace, "the data volume is full (%w); make room, as with `hermes sandbox checkpoint delete ID`", err)
	case errors.Is(err, checkpoint.ErrVersion):
		return Errorf(CodeDamaged, "the task's checkpoints were %w; use that release again, or erase the task with `hermes sandbox reset --purge`", err)
	case errors.Is(err, checkpoint.ErrDamaged):
		return Errorf(CodeDamaged, "the task's checkpoints are %w", err)
	case errors.Is(err, checkpoint.ErrTooBig):
		return Errorf(CodeStoreFull, "%w", err)
	}
	return coded(err)
}
