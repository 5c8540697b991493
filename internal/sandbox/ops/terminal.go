package ops

import (
	"context"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/wire"
)

// The operations of sandbox.Terminals.
const (
	WriteJob  Op = "write_job"
	JobScreen Op = "job_screen"
	AttachJob Op = "attach_job"
)

// Typed is a sandbox.Input whose text crosses JSON byte for byte. It may hold a password.
type Typed struct {
	sandbox.Input
	Text wire.Exact `json:"text,omitempty"`
}

func (t Typed) unpack() sandbox.Input {
	in := t.Input
	in.Text = string(t.Text)
	return in
}

// WriteJob implements sandbox.Service.
func (h Handler) WriteJob(ctx context.Context, id string, in sandbox.Input) (sandbox.Job, error) {
	a, err := h(ctx, Call{Op: WriteJob, ID: id, Typed: Typed{Input: in, Text: wire.Exact(in.Text)}}, sandbox.Streams{})
	return a.Job, err
}

// JobScreen implements sandbox.Service.
func (h Handler) JobScreen(ctx context.Context, id string) (sandbox.Screen, error) {
	a, err := h(ctx, Call{Op: JobScreen, ID: id}, sandbox.Streams{})
	return a.Screen, err
}

// AttachJob implements sandbox.Service.
func (h Handler) AttachJob(ctx context.Context, id string, opts sandbox.AttachOptions, streams sandbox.Streams) (sandbox.Output, error) {
	a, err := h(ctx, Call{Op: AttachJob, ID: id, Attach: opts}, streams)
	return a.Output, err
}

func serveWriteJob(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Job, err = s.WriteJob(ctx, c.ID, c.Typed.unpack())
	return a, err
}

func serveJobScreen(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Screen, err = s.JobScreen(ctx, c.ID)
	return a, err
}

func serveAttachJob(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Output, err = s.AttachJob(ctx, c.ID, c.Attach, c.Streams)
	return a, err
}

// describeWriteJob records how much was typed, and never what.
func describeWriteJob(c Call, _ Answer) audit.Record {
	in := c.Typed.unpack()
	if in.OnlyResizes() {
		return audit.Record{}
	}
	return audit.Record{Kind: audit.JobInput, Action: "write", Job: c.ID, StdinBytes: new(int64(in.Len()))}
}

func describeAttachJob(c Call, _ Answer) audit.Record {
	return audit.Record{Kind: audit.JobInput, Action: "attach", Job: c.ID}
}
