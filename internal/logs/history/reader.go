package history

import (
	"context"
	"math"
	"strings"
)

// firstWindow is how far from its end a log is read at first, to find its last lines.
const firstWindow = 32 << 10

// reader gives the lines of one source that pass a filter.
type reader struct {
	ctx    context.Context
	source Source
	filter Filter
	cursor cursor
	parser parser
	// inSession is set while the entry being read contains the filter's session id.
	inSession bool
	// ahead holds lines that have been read and not yet taken.
	ahead  []Line
	warned bool
}

// start moves to the first line that is wanted. It reads the end of the log first, and goes further back only
// as needed, so that the cost does not grow with the archives.
func (r *reader) start(last int) error {
	if r.cursor.follow {
		defer r.cursor.unbound()
	}
	window := int64(firstWindow)
	if last < 0 && r.filter.Since.IsZero() {
		window = math.MaxInt64
	}
	for ; ; window *= 8 {
		r.parser, r.inSession, r.ahead = parser{stamped: r.source.stamped}, false, nil
		whole, err := r.cursor.seek(window)
		if err != nil {
			return err
		}
		enough, err := r.scan(last, whole)
		if enough || whole || err != nil {
			return err
		}
	}
}

// scan reads forward from a seek, and reports whether the seek went back far enough.
func (r *reader) scan(last int, whole bool) (enough bool, err error) {
	if last < 0 && whole {
		return true, nil
	}
	for {
		line, keep, ok, err := r.next()
		if !ok {
			return enough || last >= 0 && len(r.ahead) >= last, err
		}
		if !line.Time.IsZero() {
			enough = enough || line.Time.Before(r.filter.Since)
			if last < 0 {
				return enough, nil
			}
		}
		if keep && last > 0 {
			r.ahead = append(r.ahead[max(0, len(r.ahead)-last+1):], line)
		}
	}
}

// fill reads until a line is ahead or there is none for now.
func (r *reader) fill() error {
	for len(r.ahead) == 0 {
		line, keep, ok, err := r.next()
		if !ok {
			return err
		}
		if keep {
			r.ahead = append(r.ahead, line)
		}
	}
	return nil
}

func (r *reader) next() (line Line, keep, ok bool, err error) {
	if len(r.cursor.unread) == 0 && r.ctx.Err() != nil {
		return line, false, false, r.ctx.Err()
	}
	raw, ok, err := r.cursor.line()
	if !ok {
		return line, false, false, err
	}
	line, continues := r.parser.parse(string(raw))
	line.Source = r.source.Name
	f := r.filter
	r.inSession = f.Session == "" || continues && r.inSession || containsWord(line.Text, f.Session)
	keep = r.inSession && line.Level >= f.Level && !line.Time.Before(f.Since) &&
		(f.Grep == nil || f.Grep.MatchString(strings.TrimSuffix(line.Text, "\r")))
	return line, keep, true, nil
}

// containsWord reports whether id is in text as a whole word.
func containsWord(text, id string) bool {
	for from := 0; ; {
		at := strings.Index(text[from:], id)
		if at < 0 {
			return false
		}
		start, end := from+at, from+at+len(id)
		if (start == 0 || !isWordByte(text[start-1])) && (end == len(text) || !isWordByte(text[end])) {
			return true
		}
		from = start + 1
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }
