// Package watch says when files may have changed. It uses one fsnotify watcher for all who
// ask, and polls as well, because Docker Desktop and network mounts deliver no events.
package watch

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settleTime lets a burst of events, such as an editor's save, end before anyone looks.
const settleTime = 50 * time.Millisecond

// Watcher is shared by all subscriptions.
type Watcher struct {
	// events is nil when the system has no inotify instance to spare; polling then does it all.
	events *fsnotify.Watcher

	mu            sync.Mutex
	subscriptions []subscription
}

type subscription struct {
	dirs []string
	poke chan struct{}
}

// New returns a watcher that lasts until ctx ends.
func New(ctx context.Context) *Watcher {
	w := new(Watcher)
	if events, err := fsnotify.NewWatcher(); err == nil {
		w.events = events
		go w.dispatch(ctx)
	}
	return w
}

// Run calls onChange soon after a change in one of dirs, which need not exist yet, and at every
// interval regardless, until ctx ends. It is for onChange to tell whether anything is different.
func (w *Watcher) Run(ctx context.Context, dirs []string, interval time.Duration, onChange func()) {
	sub := subscription{dirs: dirs, poke: make(chan struct{}, 1)}
	w.mu.Lock()
	w.subscriptions = append(w.subscriptions, sub)
	w.mu.Unlock()

	for {
		if w.events != nil {
			for _, dir := range dirs {
				_ = w.events.Add(dir) // A missing folder is added in a later round.
			}
		}
		// All subscriptions wake on the same beat, which costs an idle process least.
		select {
		case <-time.After(interval - time.Duration(time.Now().UnixNano())%interval):
		case <-sub.poke:
			time.Sleep(settleTime)
		case <-ctx.Done():
			return
		}
		onChange()
	}
}

func (w *Watcher) dispatch(ctx context.Context) {
	defer w.events.Close()
	for {
		select {
		case event := <-w.events.Events:
			w.poke(event.Name)
		case <-w.events.Errors: //nolint:errcheck // Lost events are made up for by the next poll.
		case <-ctx.Done():
			return
		}
	}
}

func (w *Watcher) poke(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, sub := range w.subscriptions {
		if slices.Contains(sub.dirs, path) || slices.Contains(sub.dirs, filepath.Dir(path)) {
			select {
			case sub.poke <- struct{}{}:
			default:
			}
		}
	}
}
