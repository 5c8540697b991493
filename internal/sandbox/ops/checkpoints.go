package ops

import (
	"cmp"
	"context"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/wire"
)

// The operations on checkpoints.
const (
	CreateCheckpoint  Op = "create_checkpoint"
	Checkpoints       Op = "checkpoints"
	DiffCheckpoint    Op = "diff_checkpoint"
	RestoreCheckpoint Op = "restore_checkpoint"
	DeleteCheckpoint  Op = "delete_checkpoint"
	Fork              Op = "fork"
)

// Checkpoint is what a sandbox.CheckpointRequest has besides a Call's Task and ID.
type Checkpoint struct {
	Name      wire.Exact   `json:"name,omitempty"`
	NewTask   wire.Exact   `json:"new_task,omitempty"`
	Paths     []wire.Exact `json:"paths,omitempty"`
	FilesOnly bool         `json:"files_only,omitempty"`
	ByModel   bool         `json:"by_model,omitempty"`
}

func checkpointCall(op Op, req sandbox.CheckpointRequest) Call {
	c := Checkpoint{Name: wire.Exact(req.Name), NewTask: wire.Exact(req.NewTask), FilesOnly: req.FilesOnly, ByModel: req.ByModel}
	for _, path := range req.Paths {
		c.Paths = append(c.Paths, wire.Exact(path))
	}
	return Call{Op: op, Task: wire.Exact(req.Task), ID: req.ID, Checkpoint: c}
}

func (c Call) checkpointRequest() sandbox.CheckpointRequest {
	asked := c.Checkpoint
	req := sandbox.CheckpointRequest{
		Task: string(c.Task), ID: c.ID, Name: string(asked.Name), NewTask: string(asked.NewTask), FilesOnly: asked.FilesOnly, ByModel: asked.ByModel,
	}
	for _, path := range asked.Paths {
		req.Paths = append(req.Paths, string(path))
	}
	return req
}

// CreateCheckpoint implements sandbox.Service.
func (h Handler) CreateCheckpoint(ctx context.Context, req sandbox.CheckpointRequest) (sandbox.Checkpoint, error) {
	a, err := h(ctx, checkpointCall(CreateCheckpoint, req), sandbox.Streams{})
	return a.Checkpoint, err
}

func serveCreateCheckpoint(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Checkpoint, err = s.CreateCheckpoint(ctx, c.checkpointRequest())
	return a, err
}

// Checkpoints implements sandbox.Service.
func (h Handler) Checkpoints(ctx context.Context, task string) ([]sandbox.Checkpoint, error) {
	a, err := h(ctx, Call{Op: Checkpoints, Task: wire.Exact(task)}, sandbox.Streams{})
	return a.Checkpoints, err
}

func serveCheckpoints(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Checkpoints, err = s.Checkpoints(ctx, string(c.Task))
	return a, err
}

// DiffCheckpoint implements sandbox.Service.
func (h Handler) DiffCheckpoint(ctx context.Context, req sandbox.CheckpointRequest) (sandbox.Diff, error) {
	a, err := h(ctx, checkpointCall(DiffCheckpoint, req), sandbox.Streams{})
	return a.Diff, err
}

func serveDiffCheckpoint(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Diff, err = s.DiffCheckpoint(ctx, c.checkpointRequest())
	return a, err
}

// RestoreCheckpoint implements sandbox.Service.
func (h Handler) RestoreCheckpoint(ctx context.Context, req sandbox.CheckpointRequest) (sandbox.Restored, error) {
	a, err := h(ctx, checkpointCall(RestoreCheckpoint, req), sandbox.Streams{})
	return a.Restored, err
}

func serveRestoreCheckpoint(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Restored, err = s.RestoreCheckpoint(ctx, c.checkpointRequest())
	return a, err
}

// DeleteCheckpoint implements sandbox.Service.
func (h Handler) DeleteCheckpoint(ctx context.Context, req sandbox.CheckpointRequest) error {
	_, err := h(ctx, checkpointCall(DeleteCheckpoint, req), sandbox.Streams{})
	return err
}

func serveDeleteCheckpoint(ctx context.Context, s sandbox.Service, c request) (Answer, error) {
	return Answer{}, s.DeleteCheckpoint(ctx, c.checkpointRequest())
}

// Fork implements sandbox.Service.
func (h Handler) Fork(ctx context.Context, req sandbox.CheckpointRequest) (sandbox.Forked, error) {
	a, err := h(ctx, checkpointCall(Fork, req), sandbox.Streams{})
	return a.Forked, err
}

func serveFork(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Forked, err = s.Fork(ctx, c.checkpointRequest())
	return a, err
}

func describeCheckpoint(action string) describer {
	return func(c Call, a Answer) audit.Record {
		req := c.checkpointRequest()
		r := audit.Record{
			Kind: audit.Checkpoint, Action: action, Task: req.TaskMeant(), Path: strings.Join(req.Paths, ", "),
			Checkpoint: cmp.Or(a.Checkpoint.ID, a.Restored.ID, a.Forked.From, req.ID), Detail: cmp.Or(req.Name, req.NewTask),
		}
		if a.Restored.Undo != "" {
			r.Detail = "undo with " + a.Restored.Undo
		}
		return r
	}
}
