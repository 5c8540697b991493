package audit

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// writeTimeout is the longest that a caller waits for the disk. After one has, none waits until the disk has caught up.
	writeTimeout = 500 * time.Millisecond
	closeTimeout = 2 * time.Second
	// A slow disk may fall this many records, or bytes, behind. Further records are lost.
	maxQueued, maxQueuedBytes = 4096, 32 << 20
	// tidyEvery is how often a log that gets no records looks for old files, and for a loss to put on record.
	tidyEvery = 10 * time.Minute
	// maxTasks bounds the tasks whose latest front is remembered.
	maxTasks = 1024
)

var errBehind = errors.New("the disk is too slow")

// Policy is what the profile's settings say of the record.
type Policy struct {
	Off bool
	// Files go when they are older than MaxAge, or the folder is over MaxBytes. Zero is no limit.
	MaxAge   time.Duration
	MaxBytes int64
	// Isolated says that an agent can set the files' times, though it cannot write or rename them.
	Isolated bool
	// Masker returns what hides the profile's secrets, and those among a command's own variables.
	Masker func(env []string) func(text string) string
}

// Options say where a Log writes.
type Options struct {
	Dir string
	// Home is the profile's folder. Dir is made only while that exists, so that it does not come back after a delete or a rename.
	Home string
	// Policy is called for each record, by one goroutine.
	Policy func() Policy
	// Warn is told when records begin to be lost. It may be nil.
	Warn func(error)
}

// Log appends to one profile's record. It is safe for concurrent use. A nil Log records nothing.
//
// One goroutine does all that can wait for the disk, so that a caller can stop waiting.
type Log struct {
	opts   Options
	prefix string
	nextID atomic.Int64

	queue       chan queued
	queuedBytes atomic.Int64
	behind      atomic.Bool
	stop, ended chan struct{}
	stopOnce    sync.Once

	// lost counts all that this process has lost, and unsaved those of them that no file tells of yet.
	lost, unsaved atomic.Int64
	failing       atomic.Bool

	mu     sync.Mutex
	latest map[string]Via
}

type queued struct {
	record  *Record
	size    int64
	written chan struct{}
}

// Open returns a log, which must be closed. It makes no file until there is a record.
func Open(opts Options) *Log {
	l := &Log{
		opts: opts, prefix: rand.Text()[:10] + "-", latest: map[string]Via{},
		queue: make(chan queued, maxQueued), stop: make(chan struct{}), ended: make(chan struct{}),
	}
	go l.run()
	return l
}

// Begin records that something starts. Give what it returns to Write, with the outcome filled in.
func (l *Log) Begin(r Record) Record {
	if l == nil {
		return r
	}
	r = l.complete(r)
	r.ID, r.Pending = l.prefix+strconv.FormatInt(l.nextID.Add(1), 10), true
	l.Write(r)
	r.Pending = false
	return r
}

// Write returns when the record is in its file, where it outlives this process. It does not sync.
// If the disk is full or slow, it returns all the same.
func (l *Log) Write(r Record) {
	if l == nil {
		return
	}
	r = l.complete(r)
	item := queued{record: &r, size: r.size(), written: make(chan struct{})}
	if !l.enqueue(item) {
		l.lose(errBehind)
		return
	}
	if l.behind.Load() {
		return
	}
	timeout := time.NewTimer(writeTimeout)
	defer timeout.Stop()
	select {
	case <-item.written:
	case <-l.ended:
	case <-timeout.C:
		l.behind.Store(true)
		select {
		case <-item.written: // The writer has finished meanwhile, and would not clear the flag.
			l.behind.Store(false)
		default:
		}
	}
}

// complete gives what a sandbox does by itself the front of its task's latest command.
func (l *Log) complete(r Record) Record {
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case r.Via == "" && (r.Kind == Connect || r.Kind == Sandbox):
		r.Via = l.latest[r.Task]
	case r.Pending && len(r.Task) <= maxText:
		if len(l.latest) == maxTasks {
			clear(l.latest)
		}
		l.latest[r.Task] = r.Via
	}
	return r
}

func (l *Log) enqueue(item queued) bool {
	if l.queuedBytes.Add(item.size) <= maxQueuedBytes || !l.behind.Load() {
		select {
		case l.queue <- item:
			return true
		default:
		}
	}
	l.queuedBytes.Add(-item.size)
	return false
}

func (l *Log) lose(err error) {
	l.lost.Add(1)
	l.unsaved.Add(1)
	if !l.failing.Swap(true) && l.opts.Warn != nil {
		l.opts.Warn(err)
	}
}

// Lost returns how many lines this process could not write, and how many of those no file tells of yet.
func (l *Log) Lost() (all, unsaved int64) {
	if l == nil {
		return 0, 0
	}
	return l.lost.Load(), l.unsaved.Load()
}

// Close writes what is queued, unless the disk takes too long.
func (l *Log) Close() {
	if l == nil {
		return
	}
	l.stopOnce.Do(func() { close(l.stop) })
	select {
	case <-l.ended:
	case <-time.After(closeTimeout):
		for range len(l.queue) + 1 {
			l.lose(errBehind)
		}
	}
}

func (l *Log) run() {
	defer close(l.ended)
	files := &appender{dir: l.opts.Dir, home: l.opts.Home}
	defer files.close()
	tidy := time.NewTicker(tidyEvery)
	defer tidy.Stop()
	for {
		select {
		case item := <-l.queue:
			l.store(files, item)
		case <-tidy.C:
			if policy := l.opts.Policy(); !policy.Off {
				files.prune(policy)
				l.saveLoss(files, policy)
			}
		case <-l.stop:
			for len(l.queue) > 0 {
				l.store(files, <-l.queue)
			}
			return
		}
	}
}

func (l *Log) store(files *appender, item queued) {
	if policy := l.opts.Policy(); !policy.Off {
		if err := files.append(encode(item.record.clean(policy.Masker(item.record.Env))), policy); err != nil {
			l.lose(err)
		} else if len(l.queue) == 0 {
			l.failing.Store(false)
		}
		l.saveLoss(files, policy)
	}
	l.queuedBytes.Add(-item.size)
	close(item.written)
	if len(l.queue) == 0 {
		l.behind.Store(false)
	}
}

// saveLoss puts what was lost on record, or else in the counter. It includes what other processes have counted there.
func (l *Log) saveLoss(files *appender, policy Policy) {
	unsaved := l.unsaved.Load()
	if unsaved == 0 && !files.checkCounter {
		return
	}
	files.checkCounter = false
	report := func(count int64) error {
		return files.append(encode(Record{Time: time.Now().UTC().Truncate(time.Microsecond), Kind: Lost, Count: count}), policy)
	}
	err := updateCounter(files.dir, func(counted int64) int64 {
		if counted += unsaved; counted == 0 || report(counted) == nil {
			return 0
		}
		files.checkCounter = true
		return counted
	})
	if err == nil || unsaved > 0 && report(unsaved) == nil {
		l.unsaved.Add(-unsaved)
	}
}

// encode leaves <, > and & as they are, so that grep finds a command as it was typed.
func encode(r Record) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(r) // Only a time past the year 9999 could fail.
	return line.Bytes()
}
