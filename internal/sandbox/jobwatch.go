package sandbox

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/safefile"
)

// The delays between attempts to reach the sandbox of a watched job.
const (
	minWatchDelay = 500 * time.Millisecond
	maxWatchDelay = 10 * time.Second
)

// watchedJob is a job whose start was given to Hooks.Job, and whose end was not.
type watchedJob struct {
	Job     Job       `json:"job"`
	Backend string    `json:"backend"`
	Via     audit.Via `json:"via,omitempty"`
	// unlisted is set when it has no file in JobDir.
	unlisted bool
}

func (p *Pool) watchFile(w watchedJob) string {
	return filepath.Join(p.config.JobDir, naming.Hash(w.Job.ID)+".json")
}

// reportJob tells Hooks.Job of a job's start, and later that and the audit record of its end.
func (p *Pool) reportJob(w watchedJob) {
	if p.config.Hooks.Job != nil {
		p.config.Hooks.Job(w.Job)
	} else if p.config.Audit == nil {
		return
	}
	w.unlisted = true
	if p.config.JobDir != "" {
		// Without the file, the end is still reported if it comes while this process runs.
		data, _ := json.Marshal(w)
		_ = safefile.MakeDirs(filepath.Dir(p.config.JobDir), p.config.JobDir)
		w.unlisted = safefile.WriteFile(p.watchFile(w), data, 0o600) != nil
	}
	p.startWatch(w)
}

// resumeWatches takes over the jobs that were running when the last pool closed.
func (p *Pool) resumeWatches() {
	if p.config.Hooks.Job == nil || p.config.JobDir == "" {
		return
	}
	entries, _ := safefile.ReadDir(p.config.JobDir) // There is no folder before the first job.
	for _, entry := range entries {
		var w watchedJob
		file := filepath.Join(p.config.JobDir, entry.Name())
		if data, err := safefile.Read(file); err == nil && json.Unmarshal(data, &w) == nil && file == p.watchFile(w) {
			p.startWatch(w)
		} else {
			_ = safefile.Remove(file)
		}
	}
}

func (p *Pool) startWatch(w watchedJob) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() == nil {
		p.background.Go(func() { p.watch(w) })
	}
}

// watch returns when the job's end has been reported, or the pool is closed.
func (p *Pool) watch(w watchedJob) {
	job := w.Job
	for delay := minWatchDelay; job.State == JobRunning; delay = min(2*delay, maxWatchDelay) {
		record, err := p.awaitEnd(w)
		switch code := CodeOf(err); {
		case err == nil && record.State != wire.JobRunning:
			job = jobFrom(record, w.Job.Task)
			job.ID, job.Command = w.Job.ID, w.Job.Command // The sandbox's word is taken only for the outcome.
		case code == CodeNoSandbox || code == CodeNotFound:
			job.State, job.ExitCode, job.EndedAt = JobLost, new(ExitSandbox), time.Now()
		default:
			select {
			case <-p.ctx.Done():
				return
			case <-time.After(delay):
			}
		}
	}
	if p.config.Hooks.Job != nil {
		p.config.Hooks.Job(job)
	}
	p.auditEnd(w, job)
}

// awaitEnd waits for a job without counting as a user of the link. So there is no heartbeat on its
// account, and a sandbox that is paused or overloaded keeps its link.
func (p *Pool) awaitEnd(w watchedJob) (wire.Job, error) {
	s, backend, err := p.loadTask(w.Job.Task)
	if err != nil {
		return wire.Job{}, err
	}
	if s.Backend != w.Backend {
		return wire.Job{}, p.errOnFormerBackend(s, w)
	}
	t, err := p.enter(w.Job.Task)
	if err != nil {
		return wire.Job{}, err
	}
	defer func() { p.leave(t, p.settingsOr(s)) }()
	own, _, _ := strings.Cut(w.Job.ID, taskMark)
	op := operation{purpose: ForWatch, request: wire.Request{Op: wire.OpWaitJob, Job: own}}
	l, err := p.connect(p.ctx, t, s, backend, op)
	if err != nil {
		return wire.Job{}, err
	}
	c := &call{link: l}
	refusal, err := c.ask(p.ctx, op.request)
	l.release()
	if c.stream != nil {
		defer c.stream.Close()
	}
	if err = cmp.Or(err, refusal); err != nil {
		return wire.Job{}, err
	}
	done, err := c.run(p.ctx, op)
	return done.Job, err
}

// errOnFormerBackend says whether a job that the settings no longer reach may still be running.
func (p *Pool) errOnFormerBackend(s settings.Settings, w watchedJob) error {
	if backend := p.config.Backends[w.Backend]; backend != nil {
		if status, err := backend.Status(p.ctx, s, w.Job.Task); err != nil || status.State != StateAbsent {
			return Errorf(CodeBadSettings, "the job runs on the backend %q, which is not in use", w.Backend)
		}
	}
	return Errorf(CodeNoSandbox, "the job's sandbox is gone")
}

// settingsOr returns the settings in force, or earlier ones if those cannot be read.
func (p *Pool) settingsOr(earlier settings.Settings) settings.Settings {
	if s, _, err := p.load(); err == nil {
		return s
	}
	return earlier
}
