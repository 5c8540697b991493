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
	// retryAfter is when a file that could not record its loss tries again, if no line comes first.
	retryAfter = time.Second
)

// disk shares a few writers among all files. Its lock guards the files' queues too, and is never held across I/O.
type disk struct {
	notice  func(string)
	hasRoom func()

	mu sync.Mutex
	// files has one entry for each folder, so that a stream and its successor never write side by side.
	files   map[string]*file
	waiting []*file
	// spare holds one rotator for each writer that is not running.
	spare  []*lumberjack.Logger
	queued int
	stall  stall
	wanted bool // Someone waits for hasRoom.
}

// limits is when a file is rotated and how many archives stay.
type limits struct {
	maxSize int64
	keep    int
}

// file is the queue in front of one folder's `current`.
type file struct {
	disk *disk
	loss loss
	// appender belongs to the writer that has the file's turn.
	appender appender

	limits limits
	users  int
	// queue waits for a turn and writing has one; queued is the cost of both.
	queue, writing []chunk
	queued         int
	// gap is the number of lines dropped after the end of queue.
	gap   int
	state turnState
	stall stall
	retry *time.Timer
	// retired is closed once the last user has left and all is written.
	retired chan struct{}
}

type turnState uint8

const (
	resting turnState = iota
	waiting
	working
	gone
)

func newDisk(notice func(string), hasRoom func()) *disk {
	d := &disk{notice: notice, hasRoom: hasRoom, files: map[string]*file{}}
	for range diskWriters {
		d.spare = append(d.spare, new(lumberjack.Logger))
	}
	return d
}

// exchange gives up old and returns the file for o. Either may be nil, and they may be the same.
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
			old.schedule()
		}
	}
	return f
}

func (d *disk) all() []*file {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.files))
}

func (f *file) full(factor int) bool {
	return f.queued >= factor*fileLimit || f.disk.queued >= factor*diskLimit
}

// stuck asks about the file's own writer if it has one, and otherwise about all of them.
func (f *file) stuck() bool {
	if f.state == working {
		return f.stall.stuck()
	}
	return len(f.disk.spare) == 0 && f.disk.stall.stuck()
}

// heldBack is full, except that a file with nothing queued is not held up by the queues of hung
// files while there is a writer to spare.
func (f *file) heldBack(factor int) bool {
	return f.full(factor) && (f.queued > 0 || len(f.disk.spare) == 0)
}

func (f *file) mustWait(factor int) bool {
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	wait := f.heldBack(factor) && !f.stuck()
	d.wanted = d.wanted || wait
	return wait
}

// add queues a chunk for a caller that heeds mustWait.
func (f *file) add(c chunk) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.full(1) && f.stuck() {
		f.refuse(c, errDiskStuck)
	} else {
		f.push(c)
	}
}

// offer queues a chunk for a caller that cannot wait.
func (f *file) offer(c chunk) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.queued >= overdraft*fileLimit {
		f.refuse(c, errTooSlow)
	} else {
		f.push(c)
	}
}

func (f *file) push(c chunk) {
	f.queue = append(f.queue, c)
	f.queued += c.cost()
	f.disk.queued += c.cost()
	f.schedule()
}

func (f *file) refuse(c chunk, cause error) {
	c.drop(c.lines)
	c.free()
	f.gap += c.lines
	f.loss.add(c.lines, cause)
	f.schedule()
}

// schedule gets the file a turn, unless it has one or is waiting for one.
func (f *file) schedule() {
	if f.state != resting {
		return
	}
	d := f.disk
	f.state, d.waiting = waiting, append(d.waiting, f)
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
		f.lock(rotator)
	}
	d.spare = append(d.spare, rotator)
}

// lock writes the file's queue. It is called with the lock, and lets go of it meanwhile.
func (f *file) lock(rotator *lumberjack.Logger) {
	d := f.disk
	t := turn{chunks: f.queue, gap: f.gap, limits: f.limits, last: f.users == 0, rotator: rotator}
	f.writing, f.queue, f.gap = f.queue, nil, 0
	if f.state != gone {
		f.state = working
	}
	f.stall.progress()

	d.mu.Unlock()
	written, err := f.appender.take(t)
	d.mu.Lock()

	d.stall.progress()
	if f.state == gone {
		d.mu.Unlock()
		f.appender.close()
		d.mu.Lock()
		return
	}
	f.settle(f.writing, written, err)
	for _, c := range f.writing {
		c.free()
	}
	f.writing, f.state = nil, resting
	switch {
	case len(f.queue) > 0 || f.gap > 0 || f.users == 0 && !t.last:
		f.schedule()
	case f.users == 0:
		f.retire()
	case err != nil && f.retry == nil:
		f.retry = time.AfterFunc(retryAfter, f.tryAgain)
	}
}

// settle takes chunks off the books, counting all but the first written lines as lost.
func (f *file) settle(chunks []chunk, written int, cause error) {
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
	if d.wanted {
		d.wanted = false
		d.hasRoom()
	}
}

func (f *file) tryAgain() {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.retry = nil
	f.schedule()
}

func (f *file) retire() {
	f.state = gone
	delete(f.disk.files, f.appender.path)
	close(f.retired)
}

// proceed is how a writer shows progress between system calls. It reports false once the file has been given up.
func (f *file) proceed() bool {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.stall.progress()
	f.disk.stall.progress()
	return f.state != gone
}

// await waits until a file that was given up is written and closed. If that takes too long, what
// is left is reported as lost and the folder is not touched again. It does not wait for a file that is in use.
func (f *file) await(deadline time.Time) {
	if f == nil {
		return
	}
	d := f.disk
	await(f.retired, deadline, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return f.users > 0 || f.stuck()
	})
	d.mu.Lock()
	if f.state != gone && f.users == 0 {
		f.settle(f.writing, 0, errDiskStuck)
		f.settle(f.queue, 0, errDiskStuck)
		f.writing, f.queue, f.gap = nil, nil, 0
		f.retire()
	}
	d.mu.Unlock()
	f.loss.report()
}
