// Package watch says when files may have changed. It uses one fsnotify watcher for all who ask, and polls
// only what that cannot be trusted with: Docker Desktop's and network mounts deliver no events.
package watch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// mountPause lets a burst of mounts, as when a container starts on the same host, cost few readings of the table.
const mountPause = 500 * time.Millisecond

// Job is what to watch, and what to do about it.
type Job struct {
	// Paths returns files and folders, which need not exist. It is asked again before each look.
	Paths func() []string
	// Ancestors watches the folders on the way too, to see one of them renamed. Each write in those wakes the process.
	Ancestors bool
	// Access, if set, runs use with the rights that suit a path.
	Access func(path string, use func() error) error
	// Look finds out whether anything is different. It returns true to be called again after Interval.
	Look func() (again bool)
	// Wake, if set, asks for a look.
	Wake Signal
	// Settle lets a burst of events, such as an editor's save, end before the look.
	Settle time.Duration
	// Interval is the time between looks, where events are not enough.
	Interval time.Duration
}

// Signal is a request that is kept until it is taken.
type Signal chan struct{}

// NewSignal returns one that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Watcher is shared by all jobs.
type Watcher struct {
	// events is nil when the system has no inotify instance to spare; polling then does it all.
	events *fsnotify.Watcher
	// reliable reports whether every change at a path makes an event.
	reliable func(path string) bool

	mu sync.Mutex
	// plans holds each job's, by the signal that wakes it.
	plans map[Signal]plan
}

// New returns a watcher that lasts until ctx ends.
func New(ctx context.Context) *Watcher {
	w := &Watcher{reliable: deliversEvents, plans: make(map[Signal]plan)}
	if events, err := fsnotify.NewWatcher(); err == nil {
		w.events = events
		go w.dispatch(ctx)
		go w.followMounts(ctx)
	}
	return w
}

// Run has the job look now, and soon after each change at its paths, until ctx ends.
func (w *Watcher) Run(ctx context.Context, job Job) {
	if job.Wake == nil {
		job.Wake = NewSignal()
	}
	if job.Access == nil {
		job.Access = func(_ string, use func() error) error { return use() }
	}
	for {
		covered := w.arm(job)
		var poll <-chan time.Time
		if again := job.Look(); again || !covered {
			// All jobs poll on the same beat, which costs least.
			poll = time.After(job.Interval - time.Duration(time.Now().UnixNano())%job.Interval)
		}
		select {
		case <-poll:
		case <-job.Wake:
			time.Sleep(job.Settle)
		case <-ctx.Done():
		}
		select {
		case <-job.Wake: // The look that follows answers this too.
		default:
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// arm sets a job's watches, and reports whether every change from now on will wake it.
func (w *Watcher) arm(job Job) (covered bool) {
	if w.events == nil {
		return false
	}
	next := makePlan(job)
	w.replace(job.Wake, next)
	covered = next.complete
	for path := range next.watches {
		// A network mount that hangs must not do so inside the watcher, which is everyone's.
		err := job.Access(path, func() error {
			if !w.reliable(path) {
				return errors.ErrUnsupported
			}
			return w.events.Add(path)
		})
		covered = covered && err == nil
	}
	// A file that has two paths, by a bind mount or a hard link, is watched and reported under the first alone.
	listed := 0
	for _, path := range w.events.WatchList() {
		if next.watches[path] {
			listed++
		}
	}
	if !next.equal(makePlan(job)) {
		job.Wake.Send() // Something moved before its watch was in place.
	}
	return covered && listed == len(next.watches)
}

// replace gives a job a new plan, and ends the watches that no job needs any more.
func (w *Watcher) replace(job Signal, next plan) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.plans[job]
	w.plans[job] = next
	for path := range old.watches {
		needed := false
		for _, p := range w.plans {
			needed = needed || p.watches[path]
		}
		if !needed {
			_ = w.events.Remove(path) // The watch of a file that is gone has ended by itself.
		}
	}
}

func (w *Watcher) dispatch(ctx context.Context) {
	defer w.events.Close()
	for {
		select {
		case event := <-w.events.Events:
			path := filepath.Clean(event.Name)
			w.wake(func(p plan) bool { return p.concerns(path) })
		case <-w.events.Errors: //nolint:errcheck // Whatever it is, events may have been lost.
			w.wake(func(plan) bool { return true })
		case <-ctx.Done():
			return
		}
	}
}

// followMounts wakes the jobs that have something mounted or unmounted at their paths, which makes no inotify event.
func (w *Watcher) followMounts(ctx context.Context) {
	table, err := os.Open("/proc/self/mountinfo")
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = table.Close() })
	conn, _ := table.SyscallConn() // It fails only for no file.
	var before map[mount]bool
	// The kernel signals the file's poller at each change, and Read then calls this again, until the file is closed.
	_ = conn.Read(func(uintptr) bool {
		now := listMounts()
		for _, pair := range [][2]map[mount]bool{{before, now}, {now, before}} {
			for m := range pair[0] {
				if !pair[1][m] {
					w.wake(func(p plan) bool { return p.passes(m.point) })
				}
			}
		}
		before = now
		time.Sleep(mountPause)
		return false
	})
}

func (w *Watcher) wake(concerned func(plan) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for job, p := range w.plans {
		if concerned(p) {
			job.Send()
		}
	}
}
