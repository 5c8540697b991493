package httpapi

import (
	"context"
	"net/http"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

// maxJobOutput is the most bytes in one answer of GET /v1/jobs/{id}/output.
const maxJobOutput = 1 << 20

// JobList is the answer of GET /v1/jobs.
type JobList struct {
	Jobs []sandbox.Job `json:"jobs"`
}

// JobOutput is a part of what a job has printed.
type JobOutput struct {
	Output     string `json:"output"`
	NextOffset int64  `json:"next_offset"`
	// Skipped counts the bytes asked for that are no longer kept.
	Skipped int64       `json:"skipped"`
	Job     sandbox.Job `json:"job"`
}

// ReadJobOutput reads up to limit bytes from offset. It leaves an incomplete final character for the next
// read.
func ReadJobOutput(ctx context.Context, service sandbox.Service, id string, offset, limit int64) (JobOutput, error) {
	buf := truncate.Limited{Limit: int(limit)}
	read, err := service.JobOutput(ctx, id, sandbox.OutputOptions{Offset: offset, Limit: limit}, &buf)
	if err != nil {
		return JobOutput{}, err
	}
	text := buf.Data
	running, more := read.Job.State == sandbox.JobRunning, read.Next < read.Job.OutputBytes
	// If the limit is smaller than one character, return the partial bytes, so that the reader still
	// advances.
	if whole := truncate.Whole(text); more && len(whole) > 0 || !more && running {
		text = whole
	}
	return JobOutput{Output: string(text), NextOffset: read.Next - int64(len(buf.Data)-len(text)), Skipped: read.Skipped, Job: read.Job}, nil
}

func (s *Server) listJobs(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	jobs, err := s.opts.Service.Jobs(r.Context(), q.Get("task"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, JobList{Jobs: append([]sandbox.Job{}, jobs...)})
}

func (s *Server) showJob(w http.ResponseWriter, r *http.Request) error {
	wait, err := waitParameter(r)
	if err != nil {
		return err
	}
	job, err := AwaitJob(r.Context(), s.opts.Service, r.PathValue("id"), wait)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, job)
}

func (s *Server) killJob(w http.ResponseWriter, r *http.Request) error {
	job, err := s.opts.Service.KillJob(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, job)
}

func (s *Server) jobOutput(w http.ResponseWriter, r *http.Request) error {
	// A job's id already identifies its task. "task" is accepted for clients that send it with every request.
	q, err := parseQuery(r, "offset", "limit", "task")
	if err != nil {
		return err
	}
	offset, err := q.number("offset", 0)
	if err != nil {
		return err
	}
	limit, err := q.number("limit", maxJobOutput)
	if err != nil {
		return err
	}
	if limit < 1 || limit > maxJobOutput {
		return sandbox.Errorf(sandbox.CodeInvalid, "limit is in bytes, from 1 to %d", maxJobOutput)
	}
	output, err := ReadJobOutput(r.Context(), s.opts.Service, r.PathValue("id"), offset, limit)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, output)
}
