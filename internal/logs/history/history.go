// Package history reads logs back: across their archives, through rotation, filtered, and merged by time.
// It needs only the files, not the supervisor.
package history

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"sort"
	"time"
)

// All is the Query.Last that asks for every line.
const All = -1

const (
	// batchLines bounds a batch, and how long a busy log keeps the others from being looked at.
	batchLines = 1024
	// Following polls, because Docker Desktop and network mounts deliver no file events.
	minPause, maxPause = time.Millisecond, 200 * time.Millisecond
	rediscoverEvery    = time.Second
)

// Line is one line of a log, without its newline.
type Line struct {
	Source string `json:"source"`
	// Time and Level are the line's own, or those of the line that it continues.
	Time  time.Time `json:"time,omitzero"`
	Level Level     `json:"level,omitzero"`
	// Text is what the service wrote; Raw has the supervisor's timestamp before it.
	Text string `json:"text"`
	Raw  string `json:"-"`
}

// Filter keeps the lines that pass all of its tests. The zero Filter keeps everything.
type Filter struct {
	Since time.Time
	// Level keeps lines of this level or above, with their tracebacks.
	Level Level
	// Grep is matched against Text.
	Grep *regexp.Regexp
	// Session keeps lines that carry this id, with their tracebacks.
	Session string
}

// Query says what to read.
type Query struct {
	Sources []Source
	Filter
	// Last is how many of the lines so far are wanted, counted after filtering, or All.
	Last int
	// Follow goes on with new lines, and waits for a log that does not exist yet.
	Follow bool
	// Discover, if set, is asked now and then while following for sources that may be new.
	Discover func() []Source
	// Warn, if set, hears of lines that were rotated away unread. With it, one unreadable log among
	// several is a warning too, and not an error.
	Warn func(error)
}

// Read passes the lines to emit, oldest first, in batches that are valid during the call.
// With Follow it ends only with ctx or an error.
func Read(ctx context.Context, q Query, emit func([]Line) error) error {
	m := &merger{ctx: ctx, query: q, emit: emit, known: map[string]bool{}}
	defer m.close()
	started := time.Now()
	if err := m.past(); err != nil || !q.Follow {
		return err
	}
	pause, discovered := minPause, started
	for {
		if q.Discover != nil && time.Since(discovered) > rediscoverEvery {
			m.discover(started)
			discovered = time.Now()
		}
		count, err := m.round()
		if err != nil {
			return err
		}
		if count > 0 {
			pause = minPause
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
			pause = min(2*pause, maxPause)
		}
	}
}

// merger interleaves the lines of its readers by time.
type merger struct {
	ctx     context.Context
	query   Query
	emit    func([]Line) error
	readers []*reader
	known   map[string]bool
	batch   []Line
}

func (m *merger) add(source Source, filter Filter) *reader {
	r := &reader{ctx: m.ctx, source: source, filter: filter}
	r.cursor = cursor{chain: source.chain(), follow: m.query.Follow, stamped: source.stamped, fellBehind: func() {
		if m.query.Warn != nil {
			m.query.Warn(&GapError{Path: source.Path})
		}
	}}
	m.readers, m.known[source.Path] = append(m.readers, r), true
	return r
}

// discover adds new sources. One may be an old log under a new name, so its past is left out.
func (m *merger) discover(since time.Time) {
	filter := m.query.Filter
	if since.After(filter.Since) {
		filter.Since = since
	}
	for _, source := range m.query.Discover() {
		if !m.known[source.Path] {
			r := m.add(source, filter)
			_ = m.tolerate(r, r.start(All)) // A lasting error comes back in the next round.
		}
	}
}

// tolerate returns err unless the other logs can be read without this one.
func (m *merger) tolerate(r *reader, err error) error {
	if err == nil || m.ctx.Err() != nil || m.query.Warn == nil || len(m.readers) == 1 && m.query.Discover == nil {
		return err
	}
	if !r.warned {
		r.warned = true
		m.query.Warn(err)
	}
	return nil
}

// past emits the lines that were written before the call.
func (m *merger) past() error {
	for _, source := range m.query.Sources {
		m.add(source, m.query.Filter)
	}
	total := 0
	for _, r := range m.readers {
		if err := m.tolerate(r, r.start(m.query.Last)); err != nil {
			return err
		}
		total += len(r.ahead)
	}
	if m.query.Last >= 0 {
		for queue := m.queue(); total > m.query.Last; total-- {
			r := queue[0]
			r.ahead = r.ahead[1:]
			queue = requeue(queue[1:], r)
		}
	}
	for {
		if count, err := m.round(); count == 0 || err != nil || m.query.Follow {
			return err
		}
	}
}

// round emits one batch of the lines that can be read now, and returns their number.
func (m *merger) round() (int, error) {
	for _, r := range m.readers {
		if err := m.tolerate(r, r.fill()); err != nil {
			return 0, err
		}
	}
	m.batch = m.batch[:0]
	for queue := m.queue(); len(queue) > 0 && len(m.batch) < batchLines; {
		r := queue[0]
		m.batch, r.ahead = append(m.batch, r.ahead[0]), r.ahead[1:]
		if err := m.tolerate(r, r.fill()); err != nil {
			return 0, errors.Join(err, m.emit(m.batch))
		}
		queue = requeue(queue[1:], r)
	}
	if len(m.batch) == 0 {
		return 0, m.ctx.Err()
	}
	return len(m.batch), m.emit(m.batch)
}

// queue returns the readers that have a line ahead, the earliest first.
func (m *merger) queue() []*reader {
	queue := slices.DeleteFunc(slices.Clone(m.readers), func(r *reader) bool { return len(r.ahead) == 0 })
	slices.SortStableFunc(queue, func(a, b *reader) int { return a.ahead[0].Time.Compare(b.ahead[0].Time) })
	return queue
}

// requeue puts r before others of the same time, so that lines written together stay together.
func requeue(queue []*reader, r *reader) []*reader {
	if len(r.ahead) == 0 {
		return queue
	}
	at := sort.Search(len(queue), func(i int) bool { return !queue[i].ahead[0].Time.Before(r.ahead[0].Time) })
	return slices.Insert(queue, at, r)
}

func (m *merger) close() {
	for _, r := range m.readers {
		r.cursor.close()
	}
}

// GapError says that rotation removed a log's files before they were read.
type GapError struct{ Path string }

func (e *GapError) Error() string {
	return "lines of " + e.Path + " may be missing: it was rotated faster than it was read; raise logs.keep or logs.max_size"
}
