package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"hermes-supervisor/internal/sandbox/checkpoint"
)

// Limits on checkpoints.
const (
	// MaxCheckpoints bounds those of a task, and MaxModelNames the named ones among them that a model made.
	MaxCheckpoints = 1000
	MaxModelNames  = 100
	// MaxDiff is the most paths in a Diff.
	MaxDiff = 100_000

	maxCheckpointName = 100
	maxDiffBytes      = 8 << 20
)

// CheckpointRequest is the argument of the methods on checkpoints. Each uses the fields that it needs.
type CheckpointRequest struct {
	// Task empty is the one that ID names, or else DefaultTask.
	Task string
	// ID is a checkpoint's id or name. A fork without one starts from the present.
	ID string
	// Name is for a new checkpoint, and NewTask for a fork.
	Name, NewTask string
	// Paths restricts a restore.
	Paths []string
	// FilesOnly leaves the packages out.
	FilesOnly bool
	// ByModel marks a model's request, which stays in its task and pushes out nobody else's checkpoint.
	ByModel bool
}

// TaskMeant is the task that the request is about.
func (r CheckpointRequest) TaskMeant() string {
	if _, named, _ := strings.Cut(r.ID, taskMark); r.Task == "" && named != "" && !r.ByModel {
		return named
	}
	return cmp.Or(r.Task, DefaultTask)
}

func (r CheckpointRequest) maker() checkpoint.Maker {
	if r.ByModel {
		return checkpoint.ByModel
	}
	return checkpoint.ByUser
}

// Checkpoint is a saved state of a task.
type Checkpoint struct {
	// ID names the task too, as a job's does.
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Task      string    `json:"task"`
	CreatedAt time.Time `json:"created_at"`
	// MadeBy is user, model or timer.
	MadeBy string `json:"made_by"`
	// Reason is set on one that was taken for a restore or a fork.
	Reason string `json:"reason,omitempty"`
	// Files and Size count the files that it holds, and AddedSize is the bytes that it added to the store.
	Files     int64 `json:"files"`
	Size      int64 `json:"size"`
	AddedSize int64 `json:"added_size"`
	Packages  bool  `json:"packages"`
	// Damaged marks one whose record cannot be read. It can only be deleted.
	Damaged bool `json:"damaged,omitempty"`
	// Notices say what a new one leaves out.
	Notices []string `json:"notices,omitempty"`
}

// Diff lists absolute paths in a sandbox. One that is not printable text is quoted, with backslash escapes.
type Diff struct {
	Added   []string `json:"added"`
	Changed []string `json:"changed"`
	Removed []string `json:"removed"`
	// Truncated says that there are more than MaxDiff.
	Truncated bool `json:"truncated,omitempty"`
}

func checkpointID(id, task string) string {
	if task == DefaultTask {
		return id
	}
	return id + taskMark + task
}

func checkpointFrom(r checkpoint.Record, task string) Checkpoint {
	return Checkpoint{
		ID: checkpointID(r.ID, task), Name: oneLine(r.Name), Task: task, CreatedAt: r.CreatedAt, MadeBy: oneLine(string(r.MadeBy)), Reason: oneLine(r.Reason),
		Files: r.Files, Size: r.Size, AddedSize: r.Added, Packages: r.Packages.Image != "", Damaged: r.Damage != nil,
	}
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkName(name string) error {
	switch {
	case len(name) > maxCheckpointName || !isPrintable(name) || strings.ContainsAny(name, taskMark+"/") || name == "." || name == "..":
		return Errorf(CodeInvalid, "%.60q cannot be a checkpoint's name: use up to %d bytes of printable text, without / and @", name, maxCheckpointName)
	case checkpoint.IsID(strings.ToLower(name)):
		return Errorf(CodeInvalid, "%q cannot be a checkpoint's name, since it looks like an id; choose another", name)
	}
	return nil
}

// checkNew refuses a checkpoint whose name is taken, or that would be one too many.
func checkNew(records []checkpoint.Record, name string, by checkpoint.Maker) error {
	modelNames := 0
	for _, r := range records {
		if name != "" && r.Name == name {
			return Errorf(CodeExists, "there is a checkpoint named %q already, and it is not replaced; choose another name", name)
		}
		if r.Name != "" && r.MadeBy == checkpoint.ByModel {
			modelNames++
		}
	}
	switch {
	case len(records) >= MaxCheckpoints:
		return Errorf(CodeStoreFull, "the task has %d checkpoints, which is the limit; remove some with `hermes sandbox checkpoint delete ID`", MaxCheckpoints)
	case name != "" && by == checkpoint.ByModel && modelNames >= MaxModelNames:
		return Errorf(CodeStoreFull, "a model may name %d checkpoints of a task; leave the name out, or ask the user to delete some", MaxModelNames)
	}
	return nil
}

// CreateCheckpoint implements Service.
func (p *Pool) CreateCheckpoint(ctx context.Context, req CheckpointRequest) (Checkpoint, error) {
	name := strings.TrimSpace(req.Name)
	if err := checkName(name); err != nil {
		return Checkpoint{}, err
	}
	c, err := p.checkpointer(req.TaskMeant())
	if err != nil {
		return Checkpoint{}, err
	}
	defer c.close(ctx)
	if err := c.lockExisting(ctx); err != nil {
		return Checkpoint{}, err
	}
	if err := checkNew(c.records, name, req.maker()); err != nil {
		return Checkpoint{}, err
	}
	d, err := c.take(ctx, c.settings.CheckpointMaxSize)
	if err == nil {
		d.Name, d.MadeBy = name, req.maker()
		err = c.addWithinLimits(ctx, d, !req.FilesOnly)
	}
	if err != nil {
		return Checkpoint{}, c.notTaken(err)
	}
	c.noteSkipped("the checkpoint leaves out", d.Skipped)
	made := checkpointFrom(d.Record, c.task)
	made.Notices = c.notices
	return made, nil
}

// Checkpoints implements Service.
func (p *Pool) Checkpoints(_ context.Context, task string) ([]Checkpoint, error) {
	c, err := p.checkpointer(task)
	if err != nil {
		return nil, err
	}
	records, err := c.peek()
	list := []Checkpoint{}
	for _, r := range records {
		list = append(list, checkpointFrom(r, c.task))
	}
	return list, err
}

// peek lists the checkpoints without waiting for the lock.
func (c *checkpointer) peek() ([]checkpoint.Record, error) {
	store, err := checkpoint.Open(c.settings.Home(), c.task)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, storeError(err)
	}
	defer store.Close()
	records, err := store.Records()
	return records, storeError(err)
}

var errEnough = errors.New("enough")

// DiffCheckpoint implements Service.
func (p *Pool) DiffCheckpoint(ctx context.Context, req CheckpointRequest) (Diff, error) {
	c, err := p.checkpointer(req.TaskMeant())
	if err != nil {
		return Diff{}, err
	}
	defer c.close(ctx)
	since, err := c.lockAt(ctx, req.ID)
	if err == nil {
		err = c.survey(ctx, false)
	}
	if err != nil {
		return Diff{}, err
	}
	diff := Diff{Added: []string{}, Changed: []string{}, Removed: []string{}}
	lists := map[checkpoint.Change]*[]string{checkpoint.Added: &diff.Added, checkpoint.Changed: &diff.Changed, checkpoint.Removed: &diff.Removed}
	var count, size int
	err = c.store.Diff(ctx, c.scan, since, func(change checkpoint.Change, path string) error {
		path = c.display(path)
		if count, size = count+1, size+len(path); count > MaxDiff || size > maxDiffBytes {
			return errEnough
		}
		*lists[change] = append(*lists[change], path)
		return nil
	})
	if diff.Truncated = errors.Is(err, errEnough); err != nil && !diff.Truncated {
		return Diff{}, c.unusable(since, err)
	}
	return diff, nil
}

// display returns a path of the tree as it is in the sandbox.
func (c *checkpointer) display(path string) string {
	top, _, _ := strings.Cut(path, "/")
	if root, known := c.place.Roots[top]; known {
		path = string(root) + path[len(top):]
	}
	if !isPrintable(path) {
		return strconv.Quote(path)
	}
	return path
}

// DeleteCheckpoint implements Service.
func (p *Pool) DeleteCheckpoint(ctx context.Context, req CheckpointRequest) error {
	if req.ByModel {
		return Errorf(CodePermission, "a model cannot delete a checkpoint")
	}
	c, err := p.checkpointer(req.TaskMeant())
	if err != nil {
		return err
	}
	defer c.close(ctx)
	// A restore that was cut off is left as it is: it may be waiting for the room that this makes.
	if err := c.lock(ctx, false); err != nil {
		return err
	}
	r, err := c.find(c.records, req.ID)
	if err != nil {
		return err
	}
	if pending, err := c.store.Pending(); err == nil && slices.Contains([]string{pending.Target, pending.Undo}, r.ID) {
		return Errorf(CodeInvalid, "checkpoint %s is needed by a restore that was cut off; run any command in the task, which finishes that", r.ID)
	}
	return storeError(c.delete(checkpoint.Thorough, r))
}
