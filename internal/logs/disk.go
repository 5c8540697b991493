package logs

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"
)

const (
	diskWriters = 3
	// A queue is full at fileLimit, or when all queues together hold diskLimit.
	fileLimit = 512 << 10
	diskLimit = 4 << 20
	// retryAfter is how long to wait before retrying a failed note about lost lines, unless a new line comes
	// first.
	retryAfter = time.Second
)

// disk is a pool of a few writers, shared by all log files. Its lock also guards the files' queues, and is
// never held during I/O.
type disk struct {
	notice  func(string)
	hasRoom func()

	mu sync.Mutex
	// files has one entry per path, so that a stream and its successor never write the same file at once.
	files   map[string]*file
	waiting []*file
	// spare holds one rotator for each writer that is not running.
	spare      []*lumberjack.Logger
	queued     int
	stall      stall
	roomWanted bool // The pump is waiting for a call of hasRoom.
}

// limits holds the size at which a file is rotated, and the number of archives to keep.
type limits struct {
	maxSize int64
	keep    int
}

// file is the write queue of one log file.
type file struct {
	disk *disk
	loss loss
	// appender is used only by the writer that is working on this file.
	appender appender

	limits limits
	users  int
	// queue holds the chunks that wait for a writer, and writing those being written. queued is the cost of
	// both.
	queue, writing []chunk
	queued         int
	// gap is the number of lines dropped after the end of queue.
	gap   int
	state fileState
	stall stall
	retry *time.Timer
	// retired is closed once the file has no users and everything is written.
	retired chan struct{}
}

type fileState uint8

const (
	fileIdle fileState = iota
	fileWaiting
	fileWriting
	fileClosed
)

func newDisk(notice func(string), hasRoom func()) *disk {
	d := &disk{notice: notice, hasRoom: hasRoom, files: map[string]*file{}}
	for range diskWriters {
		d.spare = append(d.spare, new(lumberjack.Logger))
	}
	return d
}

// exchange releases old and returns the file for o. Either may be nil, and they may be the same file.
func (d *disk) exchange(old *file, o Options, carriesNotices bool) (f *file) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if o.Dir != "" {
		path := filepath.Join(o.Dir, Current)
		if f = d.files[path]; f == nil {
			f = &file{disk: d, retired: make(chan struct{})}
			f.loss.where, f.loss.notice, f.loss.carriesNotices = path, d.notice, carriesNotices
			f.appender.path, f.appender.fd, f.appender.owner = path, -1, f
			d.files[path] = f
		}
		f.users++
		f.limits = limits{maxSize: int64(max(o.MaxSizeMB, 1)) << 20, keep: cmp.Or(max(o.Keep, 0), 10)}
	}
	if old != nil {
		if old.users--; old.users == 0 {
			old.scheduleLocked()
		}
	}
	return f
}

func (d *disk) all() []*file {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.files))
}

func (f *file) fullLocked(factor int) bool {
	return f.queued >= factor*fileLimit || f.disk.queued >= factor*diskLimit
}

// stuckLocked reports whether the file's writer is stuck or, if it has none, whether all writers are.
func (f *file) stuckLocked() bool {
	if f.state == fileWriting {
		return f.stall.stuck()
	}
	return len(f.disk.spare) == 0 && f.disk.stall.stuck()
}

// throttledLocked is like fullLocked, except that a file with an empty queue is not delayed by the queues of
// hung files while a writer is free.
func (f *file) throttledLocked(factor int) bool {
	return f.fullLocked(factor) && (f.queued > 0 || len(f.disk.spare) == 0)
}

func (f *file) mustWait(factor int) bool {
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	wait := f.throttledLocked(factor) && !f.stuckLocked()
	d.roomWanted = d.roomWanted || wait
	return wait
}

// add queues a chunk for a caller that respects mustWait. It drops the chunk only if the writer is stuck.
func (f *file) add(c chunk) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.fullLocked(1) && f.stuckLocked() {
		f.dropLocked(c, errDiskStuck)
	} else {
		f.pushLocked(c)
	}
}

// offer queues a chunk for a caller that cannot wait. It drops the chunk if the queue is far over its limit.
func (f *file) offer(c chunk) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.queued >= hardLimitFactor*fileLimit {
		f.dropLocked(c, errTooSlow)
	} else {
		f.pushLocked(c)
	}
}

func (f *file) pushLocked(c chunk) {
	f.queue = append(f.queue, c)
	f.queued += c.cost()
	f.disk.queued += c.cost()
	f.scheduleLocked()
}

func (f *file) dropLocked(c chunk, cause error) {
	c.drop(c.lines)
	c.free()
	f.gap += c.lines
	f.loss.add(c.lines, cause)
	f.scheduleLocked()
}

// scheduleLocked queues the file for a writer, unless it already has one or is waiting for one.
func (f *file) scheduleLocked() {
	if f.state != fileIdle {
		return
	}
	d := f.disk
	f.state, d.waiting = fileWaiting, append(d.waiting, f)
	if n := len(d.spare); n > 0 {
		d.stall.progress()
		go d.work(d.spare[n-1])
		d.spare = d.spare[:n-1]
	}
}

func (d *disk) work(rotator *lumberjack.Logger) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.waiting) > 0 {
		f := d.waiting[0]
		d.waiting[0], d.waiting = nil, d.waiting[1:]
		f.writeLocked(rotator)
	}
	d.spare = append(d.spare, rotator)
}

// writeLocked writes the file's queue. The caller holds disk.mu, which is released during the I/O.
func (f *file) writeLocked(rotator *lumberjack.Logger) {
	d := f.disk
	t := writeJob{chunks: f.queue, gap: f.gap, limits: f.limits, last: f.users == 0, rotator: rotator}
	f.writing, f.queue, f.gap = f.queue, nil, 0
	if f.state != fileClosed {
		f.state = fileWriting
	}
	f.stall.progress()

	d.mu.Unlock()
	written, err := f.appender.run(t)
	d.mu.Lock()

	d.stall.progress()
	if f.state == fileClosed {
		d.mu.Unlock()
		f.appender.close()
		d.mu.Lock()
		return
	}
	f.accountLocked(f.writing, written, err)
	for _, c := range f.writing {
		c.free()
	}
	f.writing, f.state = nil, fileIdle
	switch {
	case len(f.queue) > 0 || f.gap > 0 || f.users == 0 && !t.last:
		f.scheduleLocked()
	case f.users == 0:
		f.retireLocked()
	case err != nil && f.retry == nil:
		f.retry = time.AfterFunc(retryAfter, f.tryAgain)
	}
}

// accountLocked subtracts chunks from the queue sizes, and counts all but the first written lines as lost.
func (f *file) accountLocked(chunks []chunk, written int, cause error) {
	d := f.disk
	for _, c := range chunks {
		lost := max(c.lines-written, 0)
		written -= c.lines - lost
		c.drop(lost)
		f.loss.add(lost, cause)
		f.queued -= c.cost()
		d.queued -= c.cost()
	}
	if cause == nil {
		f.loss.recovered()
	}
	if d.roomWanted {
		d.roomWanted = false
		d.hasRoom()
	}
}

func (f *file) tryAgain() {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.retry = nil
	f.scheduleLocked()
}

func (f *file) retireLocked() {
	f.state = fileClosed
	delete(f.disk.files, f.appender.path)
	close(f.retired)
}

// proceed records a writer's progress between system calls. It returns false once the file has been
// abandoned.
func (f *file) proceed() bool {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.stall.progress()
	f.disk.stall.progress()
	return f.state != fileClosed
}

// await waits until a released file is written and closed. After the deadline, or if the writer is stuck, the
// remaining lines are reported as lost and the folder is not touched again. It does not wait for a file that
// still has users.
func (f *file) await(deadline time.Time) {
	if f == nil {
		return
	}
	d := f.disk
	await(f.retired, deadline, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return f.users > 0 || f.stuckLocked()
	})
	d.mu.Lock()
	if f.state != fileClosed && f.users == 0 {
		f.accountLocked(f.writing, 0, errDiskStuck)
		f.accountLocked(f.queue, 0, errDiskStuck)
		f.writing, f.queue, f.gap = nil, nil, 0
		f.retireLocked()
	}
	d.mu.Unlock()
	f.loss.report()
}
