package history

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"
)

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

// discover adds new sources. One may be an old log that was renamed, so lines from before since are skipped.
func (m *merger) discover(since time.Time) {
	filter := m.query.Filter
	if since.After(filter.Since) {
		filter.Since = since
	}
	for _, source := range m.query.Discover() {
		if !m.known[source.Path] {
			r := m.add(source, filter)
			_ = m.tolerate(r, r.start(All)) // A persistent error is reported in the next round.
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

// emitExisting emits the lines that were written before the call.
func (m *merger) emitExisting() error {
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

func (m *merger) close() {
	for _, r := range m.readers {
		r.cursor.close()
	}
}

// requeue puts r before others of the same time, so that lines written together stay together.
func requeue(queue []*reader, r *reader) []*reader {
	if len(r.ahead) == 0 {
		return queue
	}
	at := sort.Search(len(queue), func(i int) bool { return !queue[i].ahead[0].Time.Before(r.ahead[0].Time) })
	return slices.Insert(queue, at, r)
}
