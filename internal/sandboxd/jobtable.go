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
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

// keptJobs is how many finished jobs are remembered.
const keptJobs = 100

// job is a command in the background.
type job struct {
	output *ring
	kill   func()
	// input is nil for a job that takes none, and for one of an earlier server.
	input *jobInput
	// ended is closed when the record is final and all output is in.
	ended chan struct{}
	// record is guarded by the table's mutex.
	record wire.Job
}

// jobTable holds the jobs, oldest first, and keeps a record and the output of each in a folder.
type jobTable struct {
	dir  string
	disk semaphore

	mu   sync.Mutex
	jobs []*job
}

// loadJobs reads what earlier servers recorded, and returns the ids of the jobs lost with the last.
func loadJobs(dir string, disk semaphore) (table *jobTable, lost []string) {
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

func (t *jobTable) setSize(j *job, size wire.Size) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j.record.Terminal = size
}

func (t *jobTable) describe(j *job) wire.Job {
	t.mu.Lock()
	record := j.record
	t.mu.Unlock()
	record.Printed, _ = j.output.progress()
	return record
}

func (t *jobTable) all() []*job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.jobs)
}

// find returns nil if there is no such job.
func (t *jobTable) find(id string) *job {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.jobs, func(j *job) bool { return j.record.ID == id }); i >= 0 {
		return t.jobs[i]
	}
	return nil
}
