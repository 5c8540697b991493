package sandbox

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"
	"unicode/utf8"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sys/safefile"
)

// This file has the records of what no caller asked for. Package ops records the calls.

// TaskOfJob returns the task that a job's id belongs to.
func TaskOfJob(id string) string {
	_, task, _ := strings.Cut(id, taskMark)
	return cmp.Or(task, DefaultTask)
}

func (p *Pool) auditEvent(event Event) {
	if event.Kind != EventWarning && event.Kind != EventProgress {
		p.config.Audit.Write(audit.Record{Kind: audit.Sandbox, Task: event.Task, Action: string(event.Kind), Detail: event.Message})
	}
}

// auditEnd records a job's end. Of several processes that learn of it, the one that removes its file does.
func (p *Pool) auditEnd(w watchedJob, ended Job) {
	if !w.unlisted && os.Remove(p.watchFile(w)) != nil {
		return
	}
	r := audit.Record{
		Kind: audit.JobEnded, Task: w.Job.Task, Via: w.Via, Job: w.Job.ID, Action: string(ended.State),
		ExitCode: ended.ExitCode, DurationMS: new(ended.EndedAt.Sub(ended.StartedAt).Milliseconds()),
	}
	// A command that was cut could end in half a secret, which cannot be masked. The job's start has all of it.
	if utf8.RuneCountInString(w.Job.Command) < labelRunes {
		r.Command = w.Job.Command
	}
	p.config.Audit.Write(r)
}

// noticeEnds records the ends that a caller has come across. With no sandbox server, nothing else may be watching.
func (p *Pool) noticeEnds(jobs ...Job) {
	if p.config.Audit == nil || p.config.Resident || p.config.JobDir == "" {
		return
	}
	for _, job := range jobs {
		w := watchedJob{Job: job}
		if data, err := safefile.Read(p.watchFile(w)); err == nil && job.State != JobRunning && json.Unmarshal(data, &w) == nil {
			p.auditEnd(w, job)
		}
	}
}
