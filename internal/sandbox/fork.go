package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/checkpoint"
	"hermes-supervisor/internal/sandbox/naming"
)

// Forked says what a fork made.
type Forked struct {
	Task string `json:"task"`
	// From is the checkpoint that it started from, if one was named.
	From string `json:"from,omitempty"`
	// Packages says whether it has the installed packages too.
	Packages bool     `json:"packages"`
	Notices  []string `json:"notices,omitempty"`
}

// sourceTimeout bounds the wait for the source's lock when a fork is finished, since two records that name each
// other's task would otherwise wait for ever.
const sourceTimeout = 10 * time.Minute

// Fork implements Service. The new task's store is locked before the source's.
func (p *Pool) Fork(ctx context.Context, req CheckpointRequest) (Forked, error) {
	if strings.TrimSpace(req.NewTask) == "" {
		return Forked{}, Errorf(CodeInvalid, "a fork needs the name of the new task")
	}
	source, err := p.checkpointer(req.TaskMeant())
	if err != nil {
		return Forked{}, err
	}
	c, err := p.checkpointer(req.NewTask)
	if err != nil {
		return Forked{}, err
	}
	defer c.close(ctx)
	defer source.close(ctx)
	if err := source.checkSource(ctx, req.ID); err != nil {
		return Forked{}, err
	}
	if err := c.lockNew(ctx, source.task); err != nil {
		return Forked{}, err
	}
	from, pending, err := c.beginFork(ctx, source, req)
	if err != nil {
		_ = c.store.ClearPending() // With no Source it stands for nothing.
	} else {
		c.purpose = ForWork
		if _, err = c.carryOut(ctx, pending, source.store, from); err != nil && !errors.Is(err, errPartly) {
			return Forked{}, unfinished(fmt.Sprintf("the fork %q", c.task), err)
		}
	}
	if pending.Temporary {
		source.deleteTemporary(from)
	}
	forked := Forked{Task: c.task, Packages: pending.Packages, Notices: append(source.notices, c.notices...)}
	if req.ID != "" {
		forked.From = checkpointID(from.ID, source.task)
	}
	return forked, storeError(err)
}

// beginFork does all that comes before the new task's sandbox, and records the fork.
func (c *checkpointer) beginFork(ctx context.Context, source *checkpointer, req CheckpointRequest) (from checkpoint.Record, pending checkpoint.Pending, err error) {
	// From here on a command in the new task waits, and so cannot make files that the fork would remove.
	if err = c.store.SetPending(pending); err == nil {
		err = c.checkVacant(ctx)
	}
	if err == nil {
		from, err = source.startingPoint(ctx, req)
	}
	if err != nil {
		return from, pending, err
	}
	pending = checkpoint.Pending{Target: from.ID, Source: source.task, Temporary: req.ID == ""}
	if !req.FilesOnly {
		pending.Packages, err = c.hasPackages(ctx, from)
	}
	if err == nil {
		err = c.inherit(source)
	}
	if err == nil {
		err = c.store.SetPending(pending)
	}
	return from, pending, err
}

// checkSource finds a mistake in the request before anything is made for the new task.
func (c *checkpointer) checkSource(ctx context.Context, id string) error {
	if id == "" {
		return c.survey(ctx, false)
	}
	records, err := c.peek()
	if err == nil {
		_, err = c.find(records, id)
	}
	return err
}

func errTaskExists(task string) error {
	return Errorf(CodeExists, "the task %q exists already; choose another name, or erase it with `hermes sandbox reset --purge --task %s`", task, naming.Clean(task))
}

func (c *checkpointer) lockNew(ctx context.Context, source string) error {
	if c.task == DefaultTask || naming.Clean(c.task) == naming.Clean(source) {
		return errTaskExists(c.task)
	}
	if err := checkRoom(ctx, c.settings, c.backend, c.task, 0); err != nil {
		return coded(err)
	}
	return c.lockSettled(ctx, true)
}

// checkVacant refuses a task that has a sandbox, folders or checkpoints.
func (c *checkpointer) checkVacant(ctx context.Context) error {
	switch err := c.survey(ctx, false); {
	case err == nil || len(c.records) > 0:
		return errTaskExists(c.task)
	case CodeOf(err) != CodeNotFound:
		return err
	}
	return nil
}

// startingPoint returns a checkpoint that is intact. One that is taken for the fork is outside the limits.
func (c *checkpointer) startingPoint(ctx context.Context, req CheckpointRequest) (checkpoint.Record, error) {
	if req.ID != "" {
		r, err := c.lockAt(ctx, req.ID)
		if err != nil {
			return r, err
		}
		return r, c.unusable(r, c.store.Verify(ctx, r, nil))
	}
	if err := c.lockExisting(ctx); err != nil {
		return checkpoint.Record{}, err
	}
	// Against an empty target, every file is read back.
	d, err := c.takeSound(ctx, checkpoint.Record{}, nil)
	if err == nil && !req.FilesOnly {
		d.Packages, err = c.savePackages(ctx)
	}
	if err == nil {
		d.MadeBy, d.Reason = req.maker(), "for the fork "+req.NewTask
		c.noteSkipped("the fork leaves out", d.Skipped)
		err = c.commit(d)
	}
	if err != nil {
		return checkpoint.Record{}, withLead("no fork was made", err)
	}
	return d.Record, nil
}

// inherit gives the new task what the source has beyond the profile's settings, such as having no network.
func (c *checkpointer) inherit(source *checkpointer) error {
	extras, err := source.settings.Extras(source.task)
	if err == nil {
		err = c.settings.SaveExtras(c.task, extras)
	}
	if err == nil {
		c.settings, c.backend, err = c.pool.loadTask(c.task)
	}
	return err
}

// lockSource locks the store from which a fork that was cut off takes its files.
func (c *checkpointer) lockSource(ctx context.Context, task string) (*checkpointer, error) {
	source, err := c.pool.checkpointer(task)
	if err != nil {
		return nil, err
	}
	if naming.Clean(source.task) == naming.Clean(c.task) {
		return nil, Errorf(CodeDamaged, "the record of the fork names the task as its own source")
	}
	waiting, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	if err := source.lock(waiting, false); err != nil {
		source.close(ctx)
		return nil, err
	}
	return source, nil
}

func (c *checkpointer) deleteTemporary(r checkpoint.Record) {
	_ = c.delete(checkpoint.Quick, r) // Failing that, it is an unnamed checkpoint like any other.
}
