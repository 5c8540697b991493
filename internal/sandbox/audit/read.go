package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// All is the Query.Last that leaves nothing out.
const All = -1

const (
	followEvery = 100 * time.Millisecond
	// followHold is how long a follower holds back a pending record, so that a quick command shows once.
	followHold = time.Second
)

// Query chooses records.
type Query struct {
	// Since is inclusive and Until is not. Zero is no bound.
	Since, Until time.Time
	Task         string
	Kinds        []Kind
	Denied       bool
	// Grep is tried on each text of a record, after Mask.
	Grep *regexp.Regexp
	// Last keeps only the latest matches, or All.
	Last   int
	Follow bool
	// Mask, if set, hides what became a secret after it was recorded.
	Mask func(string) string
	// CaughtUp, if set, is told what is missing, once the existing records have been given.
	CaughtUp func(Gaps)
}

// Gaps counts what is missing from the part of the record that was read.
type Gaps struct {
	// Lost lines were never written, and Damaged ones cannot be read.
	Lost, Damaged int64
}

func (q Query) covers(at time.Time) bool {
	return !at.Before(q.Since) && (q.Until.IsZero() || at.Before(q.Until))
}

// keeps masks the record, and reports whether it matches.
func (q Query) keeps(r *Record) bool {
	if !q.covers(r.Time) || q.Task != "" && r.Task != q.Task || q.Denied && !r.Denied() || len(q.Kinds) > 0 && !slices.Contains(q.Kinds, r.Kind) {
		return false
	}
	found := q.Grep == nil
	for _, text := range append(r.texts(), &r.Command) {
		if *text != "" && q.Mask != nil {
			*text = q.Mask(*text)
		}
		found = found || *text != "" && q.Grep.MatchString(*text)
	}
	return found || r.Port != 0 && q.Grep.MatchString(r.Address())
}

// Read gives the matching records to emit, in batches, oldest first. The two lines of one ID are one
// record, which is Pending if the second is missing. A follower may get both, if the first has been
// pending for a while. Read holds one file in memory at a time, and the Last matches.
func Read(ctx context.Context, dir string, q Query, emit func([]Record) error) error {
	r := &reader{dir: dir, Query: q, offsets: map[string]int64{}, finishedLater: map[string]bool{}}
	files, err := listFiles(dir)
	if err != nil {
		return fmt.Errorf("cannot read the audit record: %w", err)
	}
	for _, file := range files {
		r.offsets[file.Name()] = file.Size()
	}
	// A file's time can lag behind the clock by a tick.
	files = slices.DeleteFunc(files, func(f fs.FileInfo) bool { return writtenBy(f).Add(time.Second).Before(q.Since) })
	if q.Last == All {
		err = r.readAll(ctx, files, emit)
	} else {
		err = r.readLast(ctx, files, emit)
	}
	if err != nil {
		return err
	}
	if q.CaughtUp != nil {
		r.gaps.Lost += Unrecorded(dir)
		q.CaughtUp(r.gaps)
	}
	if q.Follow {
		return r.follow(ctx, emit)
	}
	return nil
}

type reader struct {
	Query
	dir string
	// offsets says how far each file has been read.
	offsets map[string]int64
	// finishedLater has the IDs whose second line is not in the file of their first.
	finishedLater map[string]bool
	gaps          Gaps
}

func (r *reader) readAll(ctx context.Context, files []fs.FileInfo, emit func([]Record) error) error {
	for _, file := range files[min(1, len(files)):] {
		lines, err := r.load(ctx, file.Name(), 0, r.offsets[file.Name()])
		if err != nil {
			return err
		}
		r.merge(lines)
	}
	for _, file := range files {
		lines, err := r.load(ctx, file.Name(), 0, r.offsets[file.Name()])
		if err == nil {
			err = emit(r.decode(r.merge(lines)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readLast(ctx context.Context, files []fs.FileInfo, emit func([]Record) error) error {
	var last []Record
	for _, file := range slices.Backward(files) {
		lines, err := r.load(ctx, file.Name(), 0, r.offsets[file.Name()])
		if err != nil {
			return err
		}
		if last = append(r.decode(r.merge(lines)), last...); len(last) >= r.Last {
			break
		}
	}
	sortByTime(last)
	return emit(last[max(0, len(last)-r.Last):])
}

func (r *reader) follow(ctx context.Context, emit func([]Record) error) error {
	var held []Record
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followEvery):
		}
		lines, err := r.loadNew(ctx)
		if err != nil {
			return err
		}
		records := slices.Concat(held, r.decode(r.merge(lines)))
		var due []Record
		held = nil
		for _, record := range records {
			switch {
			case record.Pending && r.finishedLater[record.ID]:
			case record.Pending && time.Since(record.Time).Abs() < followHold:
				held = append(held, record)
			default:
				due = append(due, record)
			}
		}
		clear(r.finishedLater)
		if err := emit(due); err != nil {
			return err
		}
		if !r.Until.IsZero() && time.Since(r.Until) > followHold+followEvery {
			return nil
		}
	}
}

// loadNew returns the lines that were added since the last read.
func (r *reader) loadNew(ctx context.Context) (lines []byte, err error) {
	files, err := listFiles(r.dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the audit record: %w", err)
	}
	before := r.offsets
	r.offsets = map[string]int64{}
	for _, file := range files {
		from := before[file.Name()]
		if from > file.Size() { // Another file has taken its name.
			from = 0
		}
		if r.offsets[file.Name()] = from; from < file.Size() {
			more, err := r.load(ctx, file.Name(), from, file.Size())
			if err != nil {
				return nil, err
			}
			lines = append(lines, more...)
		}
	}
	return lines, nil
}

// load returns the whole lines in a part of a file, and notes where they end.
func (r *reader) load(ctx context.Context, name string, from, to int64) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := safefile.Open(filepath.Join(r.dir, name), os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) { // It has expired meanwhile.
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the audit record: %w", err)
	}
	defer file.Close()
	data := make([]byte, to-from)
	n, err := file.ReadAt(data, from)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot read the audit record: %w", err)
	}
	data = data[:bytes.LastIndexByte(data[:n], '\n')+1]
	r.offsets[name] = from + int64(len(data))
	return data, nil
}

// merge splits lines, and puts each second line in the place of its first.
func (r *reader) merge(data []byte) (lines [][]byte) {
	places := map[string]int{}
	for line := range bytes.Lines(data) {
		id, pending := idOf(line)
		place, begun := places[id]
		switch {
		case id == "":
		case pending && r.finishedLater[id]:
			continue
		case pending:
			places[id] = len(lines)
		case begun:
			lines[place] = line
			delete(places, id)
			continue
		default:
			r.finishedLater[id] = true
		}
		lines = append(lines, line)
	}
	return lines
}

// idOf reads a line's ID without decoding the line. Inside a JSON string the quotes would be escaped.
// A line that was cut short has none, and so cannot displace a whole one.
func idOf(line []byte) (id string, pending bool) {
	_, rest, found := bytes.Cut(line, []byte(`,"id":"`))
	if !found || !bytes.HasSuffix(line, []byte("}\n")) {
		return "", false
	}
	value, rest, _ := bytes.Cut(rest, []byte(`"`))
	return string(value), bytes.HasPrefix(rest, []byte(`,"pending":true`))
}

// decode returns the matching records, by time.
func (r *reader) decode(lines [][]byte) (records []Record) {
	for _, line := range lines {
		var record Record
		if json.Unmarshal(line, &record) != nil || record.Kind == "" {
			r.gaps.Damaged += int64(min(1, len(bytes.TrimSpace(line))))
			continue
		}
		if record.Kind == Lost && r.covers(record.Time) {
			r.gaps.Lost += record.Count
		}
		if r.keeps(&record) {
			records = append(records, record)
		}
	}
	sortByTime(records)
	return records
}

func sortByTime(records []Record) {
	slices.SortStableFunc(records, func(a, b Record) int { return a.Time.Compare(b.Time) })
}
