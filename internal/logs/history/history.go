// Package history reads logs: across archives and rotations, filtered, and merged by time. It needs only the
// files, not the supervisor.
package history

import (
	"context"
	"regexp"
	"time"
)

// All is the Query.Last that asks for every line.
const All = -1

const (
	// batchLines is the most lines in a batch. It also bounds how long a busy log delays the others.
	batchLines = 1024
	// Follow mode polls, because Docker Desktop and network mounts deliver no file events.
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
	// Last is how many of the existing lines to return, counted after filtering, or All.
	Last int
	// Follow goes on with new lines, and waits for a log that does not exist yet.
	Follow bool
	// Discover, if set, is called periodically in follow mode to find new sources.
	Discover func() []Source
	// Warn, if set, is told of lines that were rotated away before they were read. When it is set, one
	// unreadable log among several is also only a warning.
	Warn func(error)
}

// Read passes the lines to emit, oldest first, in batches that are valid during the call.
// With Follow it ends only with ctx or an error.
func Read(ctx context.Context, q Query, emit func([]Line) error) error {
	m := &merger{ctx: ctx, query: q, emit: emit, known: map[string]bool{}}
	defer m.close()
	started := time.Now()
	if err := m.emitExisting(); err != nil || !q.Follow {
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

// GapError says that rotation removed a log's files before they were read.
type GapError struct{ Path string }

func (e *GapError) Error() string {
	return "lines of " + e.Path + " may be missing: it was rotated faster than it was read; raise logs.keep or logs.max_size"
}
