package gateway

import "sync"

// tally counts what is under way, until it is closed to newcomers.
type tally struct {
	mu    sync.Mutex
	count int
	idle  chan struct{} // Nil while it is open.
}

func (t *tally) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle == nil {
		t.count++
	}
	return t.idle == nil
}

func (t *tally) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count--; t.count == 0 && t.idle != nil {
		close(t.idle)
	}
}

// close returns a channel that is closed when the last one has left.
func (t *tally) close() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle = make(chan struct{}); t.count == 0 {
		close(t.idle)
	}
	return t.idle
}
