package sandboxd

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

// keptJobs is how many finished jobs are remembered.
const keptJobs = 100

// job is a command in the background.
type job struct {
	output *ring
	kill   func()
	// ended is closed when the record is final and all output is in.
	ended chan struct{}
	// record is guarded by the table's mutex.
	record wire.Job
}

// jobTable holds the jobs, oldest first, and keeps a record and the output of each in a folder.
type jobTable struct {
	dir  string
	disk turns

	mu   sync.Mutex
	jobs []*job
}

// loadJobs reads what earlier servers recorded, and returns the ids of the jobs lost with the last.
func loadJobs(dir string, disk turns) (table *jobTable, lost []string) {
	table = &jobTable{dir: dir, disk: disk}
	entries, _ := os.ReadDir(dir) // There is no folder before the first job.
	for _, entry := range entries {
		j := &job{kill: func() {}, ended: make(chan struct{})}
		close(j.ended)
		id, isRecord := strings.CutSuffix(entry.Name(), ".json")
		if !isRecord {
			continue
		}
		data, err := os.ReadFile(table.path(id, ".json"))
		if err != nil || json.Unmarshal(data, &j.record) != nil || j.record.ID != id {
			continue
		}
		if j.output, err = openRing(table.path(id, ".out"), disk); err != nil {
			continue
		}
		if j.record.State == wire.JobRunning {
			j.record.State, j.record.Code, j.record.Ended = wire.JobLost, codeLost, time.Now()
			table.save(j)
			lost = append(lost, id)
		}
		table.jobs = append(table.jobs, j)
	}
	slices.SortFunc(table.jobs, func(a, b *job) int { return a.record.Started.Compare(b.record.Started) })
	return table, lost
}

func (t *jobTable) path(id, suffix string) string { return filepath.Join(t.dir, id+suffix) }

func (t *jobTable) save(j *job) {
	if t.dir != "" {
		_ = saveJSON(t.path(j.record.ID, ".json"), j.record) // The file matters only if this server is killed.
	}
}

func (t *jobTable) saveAgain() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = os.MkdirAll(t.dir, 0o700)
	for _, j := range t.jobs {
		t.save(j)
	}
}

// abandon stops the recording, so that the next server reports the running jobs as lost.
func (t *jobTable) abandon() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dir = ""
}

func (s *server) startJob(c *channel) (wire.Done, error) {
	killed := make(chan struct{})
	j, err := s.jobs.prepare(c.request.Command.Label, sync.OnceFunc(func() { close(killed) }))
	if err != nil {
		return wire.Done{}, failuref(failure(err).Errno, "cannot keep a job's output: %v", err)
	}
	cmd, err := s.begin(c, launch{stdout: true})
	if err != nil {
		j.output.remove()
		return wire.Done{}, err
	}
	s.jobs.add(j)
	done := wire.Done{Job: s.jobs.describe(j), Exit: wire.Exit{Cwd: cmd.shellDir, Notices: cmd.notices}}
	go s.watchJob(j, cmd, killed, c.request.Command.Timeout)
	return done, nil
}

// watchJob counts a job as running for as long as anything that it started can print, so that a
// job of `server &` can still be read and killed.
func (s *server) watchJob(j *job, cmd *command, killed <-chan struct{}, timeout time.Duration) {
	defer cmd.close()
	output := startPump(cmd.stdout, func(chunk *wire.Chunk, n int) error {
		j.output.append(chunk.Payload()[:n])
		return nil
	})
	finished := make(chan struct{})
	go func() {
		<-cmd.process.Exited
		s.noteLimits(j, cmd)
		<-output.done
		close(finished)
	}()
	state, code := wire.JobKilled, codeKilled
	switch cmd.wait(killed, timeout, finished) {
	case endedItself:
		state, code = wire.JobExited, cmd.process.Code
	case endedByTimeout:
		state, code = wire.JobTimedOut, codeTimedOut
	case endedByCaller:
	}
	finish(output)
	s.jobs.end(j, state, code)
}

func (s *server) noteLimits(j *job, cmd *command) {
	if cmd.process.Code == 0 && !s.limits.Crowded() {
		return // Another command must have hit them.
	}
	for _, notice := range s.checkLimits(cmd) {
		j.output.append([]byte("hermes: " + notice + "\n"))
	}
}

func (t *jobTable) prepare(label string, kill func()) (*job, error) {
	var random [4]byte
	rand.Read(random[:])
	id := hex.EncodeToString(random[:])
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return nil, err
	}
	output, err := openRing(t.path(id, ".out"), t.disk)
	record := wire.Job{ID: id, Label: label, State: wire.JobRunning, Started: time.Now()}
	return &job{output: output, kill: kill, ended: make(chan struct{}), record: record}, err
}

// add lists a job, and forgets the oldest finished one if there are too many.
func (t *jobTable) add(j *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.save(j)
	finished := 0
	for i, old := range slices.Backward(t.jobs) {
		if old.record.State == wire.JobRunning {
			continue
		}
		if finished++; finished >= keptJobs {
			old.output.remove()
			_ = os.Remove(t.path(old.record.ID, ".json"))
			t.jobs = slices.Delete(t.jobs, i, i+1)
		}
	}
	t.jobs = append(t.jobs, j)
}

func (t *jobTable) end(j *job, state string, code int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dir == "" {
		state, code = wire.JobLost, codeLost
	}
	j.record.State, j.record.Code, j.record.Ended = state, code, time.Now()
	t.save(j)
	close(j.ended)
}

func (t *jobTable) describe(j *job) wire.Job {
	t.mu.Lock()
	record := j.record
	t.mu.Unlock()
	record.Printed, _ = j.output.progress()
	return record
}

func (t *jobTable) handle(c *channel) (done wire.Done, err error) {
	t.mu.Lock()
	jobs := slices.Clone(t.jobs)
	i := slices.IndexFunc(jobs, func(j *job) bool { return j.record.ID == c.request.Job })
	t.mu.Unlock()
	if c.request.Op == wire.OpJobs {
		for _, j := range jobs {
			if err := wire.Send(c.out, wire.KindEntry, t.describe(j)); err != nil {
				return done, err
			}
		}
		return done, nil
	}
	if i < 0 {
		return done, failuref(syscall.ENOENT, "no such job")
	}
	j := jobs[i]
	switch c.request.Op {
	case wire.OpJobOutput:
		done.Next, done.Skipped, err = j.sendOutput(c)
	case wire.OpKillJob:
		j.kill()
		fallthrough
	case wire.OpWaitJob:
		select {
		case <-j.ended:
		case <-c.left.Done():
		}
	}
	done.Job = t.describe(j)
	return done, err
}

func (j *job) sendOutput(c *channel) (next, skipped int64, err error) {
	chunk := wire.NewChunk()
	defer chunk.Release()
	end, _ := j.output.progress()
	next = min(c.request.Offset, end)
	if next < 0 {
		next = max(0, end+next)
	}
	follow := c.request.Follow
	for sent := int64(0); c.request.Limit == 0 || sent < c.request.Limit; {
		total, grown := j.output.progress()
		if follow && next == total {
			select {
			case <-grown:
			case <-j.ended:
				follow = false
				end, _ = j.output.progress()
			case <-c.left.Done():
				return next, skipped, c.left.Err()
			}
			continue
		}
		if !follow && next >= end {
			break
		}
		buffer := chunk.Payload()
		if c.request.Limit > 0 {
			buffer = buffer[:min(wire.MaxPayload, c.request.Limit-sent)]
		}
		from, n, err := j.output.read(buffer, next)
		if err == nil {
			err = c.out.SendChunk(wire.KindStdout, chunk, n)
		}
		if err != nil {
			return next, skipped, err
		}
		skipped, next, sent = skipped+from-next, from+int64(n), sent+int64(n)
	}
	return next, skipped, nil
}
