package gateway

import "sync"

// inFlight counts the requests under way. Once it is closed, it refuses new ones.
type inFlight struct {
	mu    sync.Mutex
	count int
	idle  chan struct{} // Nil while it is open.
}

func (f *inFlight) add() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idle == nil {
		f.count++
	}
	return f.idle == nil
}

func (f *inFlight) done() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count--; f.count == 0 && f.idle != nil {
		close(f.idle)
	}
}

// close returns a channel that is closed when the last one is done.
func (f *inFlight) close() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idle = make(chan struct{}); f.count == 0 {
		close(f.idle)
	}
	return f.idle
}
