package docker

import (
	"context"
	"sync"
	"time"
)

const (
	// countWait is how long a caller waits for a count of files, which goes on for up to countTimeout.
	countWait, countTimeout = time.Second, time.Minute
	// A count that took more than quickCount is not repeated for countRest times as long, so that counting
	// takes a small share of the time however often it is asked for.
	quickCount, countRest = 250 * time.Millisecond, 30
	// countLife is how long the count of a container that nobody asks about is remembered.
	countLife = time.Hour
)

type diskCount struct {
	bytes   int64
	partial bool
}

// diskCounts runs counts in the background, one at a time, and remembers the last of each container.
type diskCounts struct {
	counting sync.Mutex
	// mu guards the fields of each tally.
	mu      sync.Mutex
	tallies readings[*tally]
}

type tally struct {
	last    diskCount
	running bool
	due     time.Time
}

// start begins a count if one is due. result waits a little for that, and returns the last one that has ended.
func (d *diskCounts) start(ctx context.Context, id string, count func(context.Context) diskCount) (result func() diskCount) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t, known := d.tallies.get(id)
	if !known {
		t = &tally{last: diskCount{partial: true}}
	}
	d.tallies.put(id, t, countLife)
	waiting, done := context.WithTimeout(ctx, countWait)
	if t.running || time.Now().Before(t.due) {
		done()
	} else {
		t.running = true
		go func() {
			defer done()
			d.run(context.WithoutCancel(ctx), t, count)
		}()
	}
	return func() diskCount {
		<-waiting.Done()
		d.mu.Lock()
		defer d.mu.Unlock()
		return t.last
	}
}

func (d *diskCounts) run(ctx context.Context, t *tally, count func(context.Context) diskCount) {
	d.counting.Lock()
	defer d.counting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	began := time.Now()
	counted := count(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	t.last, t.running = counted, false
	if took := time.Since(began); took > quickCount {
		t.due = time.Now().Add(countRest * took)
	}
}
