package sandbox

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/truncate"
)

// JobState is how a background job is doing.
type JobState string

// The states of a job.
const (
	JobRunning  JobState = "running"
	JobExited   JobState = "exited"
	JobKilled   JobState = "killed"
	JobTimedOut JobState = "timed_out"
	// JobLost is a job that was running when its sandbox or sandboxd went away.
	JobLost JobState = "lost"
)

// Job is a command in the background.
type Job struct {
	ID   string `json:"id"`
	Task string `json:"task"`
	// Command is the start of the command, with forwarded secrets masked.
	Command string   `json:"command"`
	State   JobState `json:"state"`
	// ExitCode is nil while the job runs, and ExitSandbox if it was lost.
	ExitCode  *int      `json:"exit_code,omitempty"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// OutputBytes counts all that the job has printed, kept or not.
	OutputBytes int64 `json:"output_bytes"`
	// TTY is set for a job with a terminal of this Size, and StdinOpen for one that was started with a pipe to read.
	TTY       bool `json:"tty,omitempty"`
	Size      Size `json:"size,omitzero"`
	StdinOpen bool `json:"stdin_open,omitempty"`
}

// OutputOptions selects a part of a job's output.
type OutputOptions struct {
	// Offset counts from the job's first byte or, when negative, back from its last.
	Offset int64 `json:"offset,omitempty"`
	// Limit is the most bytes to copy; zero is all.
	Limit int64 `json:"limit,omitempty"`
	// Follow goes on copying until the job ends.
	Follow bool `json:"follow,omitempty"`
}

// Output says what JobOutput copied.
type Output struct {
	// Next is the offset to ask for next.
	Next int64 `json:"next"`
	// Skipped counts the bytes asked for that are no longer kept.
	Skipped int64 `json:"skipped"`
	Job     Job   `json:"job"`
}

// A job's id is sandboxd's, followed by this and the task unless that is the default.
const taskMark = "@"

func jobFrom(record wire.Job, task string) Job {
	job := Job{
		ID: truncate.First(oneLine(record.ID), 16), Task: cmp.Or(task, DefaultTask), Command: truncate.First(record.Label, labelRunes),
		State: JobLost, StartedAt: record.Started, EndedAt: record.Ended, OutputBytes: record.Printed,
	}
	if job.StdinOpen = record.StdinOpen; record.Terminal != (wire.Size{}) {
		job.TTY, job.Size = true, Size(record.Terminal.Clamp())
	}
	if job.Task != DefaultTask {
		job.ID += taskMark + job.Task
	}
	switch record.State {
	case wire.JobRunning, wire.JobExited, wire.JobKilled, wire.JobTimedOut:
		job.State = JobState(record.State)
	}
	if job.State != JobRunning {
		job.ExitCode = new(record.Code & 0xff)
	}
	return job
}

// Jobs implements Service.
func (p *Pool) Jobs(ctx context.Context, task string) ([]Job, error) {
	jobs := []Job{}
	_, err := p.do(ctx, operation{
		task: task, purpose: ForJobs, request: wire.Request{Op: wire.OpJobs},
		entry: collect(func(record wire.Job) { jobs = append(jobs, jobFrom(record, task)) }),
	})
	if err != nil && CodeOf(err) != CodeNoSandbox {
		return nil, err
	}
	p.noticeEnds(jobs...)
	return jobs, nil
}

// Job implements Service.
func (p *Pool) Job(ctx context.Context, id string) (Job, error) {
	output, err := p.doJob(ctx, id, wire.Request{Op: wire.OpJob}, nil)
	return output.Job, err
}

// JobOutput implements Service.
func (p *Pool) JobOutput(ctx context.Context, id string, opts OutputOptions, w io.Writer) (Output, error) {
	if opts.Limit < 0 {
		return Output{}, Errorf(CodeInvalid, "the limit is negative; use 0 for none")
	}
	return p.doJob(ctx, id, wire.Request{Op: wire.OpJobOutput, Offset: opts.Offset, Limit: opts.Limit, Follow: opts.Follow}, orDiscard(w))
}

// WaitJob implements Service.
func (p *Pool) WaitJob(ctx context.Context, id string) (Job, error) {
	output, err := p.doJob(ctx, id, wire.Request{Op: wire.OpWaitJob}, nil)
	return output.Job, err
}

// KillJob implements Service.
func (p *Pool) KillJob(ctx context.Context, id string) (Job, error) {
	output, err := p.doJob(ctx, id, wire.Request{Op: wire.OpKillJob}, nil)
	return output.Job, err
}

func (p *Pool) doJob(ctx context.Context, id string, request wire.Request, w io.Writer) (Output, error) {
	return p.doOnJob(ctx, id, operation{request: request, stdout: w})
}

func (p *Pool) doOnJob(ctx context.Context, id string, op operation) (Output, error) {
	own, task, _ := strings.Cut(id, taskMark)
	op.task, op.purpose, op.request.Job = task, ForJobs, truncate.First(own, 64)
	done, err := p.do(ctx, op)
	if code := CodeOf(err); code == CodeNotFound || code == CodeNoSandbox {
		return Output{}, Errorf(CodeNotFound, "there is no job %.80q: the id is wrong, or the job was lost when its sandbox was removed", id)
	}
	if err != nil {
		return Output{}, err
	}
	job := jobFrom(done.Job, task)
	p.noticeEnds(job)
	done.Job.ID = op.request.Job // Callers use it in further requests, so it is not the sandbox's to choose.
	return Output{Next: done.Next, Skipped: done.Skipped, Job: job}, nil
}

// AnyRunning reports whether any of the jobs still runs.
func AnyRunning(jobs []Job) bool {
	return slices.ContainsFunc(jobs, func(job Job) bool { return job.State == JobRunning })
}
