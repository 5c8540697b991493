package search

import (
	"bytes"

	"hermes-supervisor/internal/text/plaintext"
)

const (
	// lineWidth is how many bytes of a line are shown.
	lineWidth = 500
	// A line over maxLine is searched in pieces, which share overlap bytes.
	maxLine = 1 << 20
	overlap = 64 << 10
)

// scanner is a writer that takes a file's text, and emits the matching lines with their context.
type scanner struct {
	pattern pattern
	context int
	emit    func(Line) error
	stopped func() error

	path string
	// number counts the lines that have been dealt with.
	number int
	// before has the last lines that were not emitted, and after is how many more to emit for the last match.
	before []Line
	after  int
	// partial is the line that has not ended yet. If it is too long to hold, long stands for what was dropped.
	partial []byte
	long    *Line
}

func (s *scanner) reset(path string) {
	s.path, s.number, s.before, s.after, s.partial, s.long = path, 0, s.before[:0], 0, s.partial[:0], nil
}

func (s *scanner) Write(p []byte) (int, error) {
	if err := s.stopped(); err != nil {
		return 0, err
	}
	rest := p
	if end := bytes.IndexByte(rest, '\n'); end >= 0 && len(s.partial) > 0 {
		s.partial, rest = append(s.partial, rest[:end]...), rest[end+1:]
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	whole := bytes.LastIndexByte(rest, '\n') + 1
	if err := s.scanLines(rest[:whole]); err != nil {
		return 0, err
	}
	if s.partial = append(s.partial, rest[whole:]...); len(s.partial) > maxLine {
		// A NUL on each side of the cut keeps ^ and $ from matching there.
		s.scanPiece(append(s.partial, 0))
		s.partial = append(append(s.partial[:0], 0), s.partial[len(s.partial)-overlap:]...)
	}
	return len(p), nil
}

// flush ends the partial line.
func (s *scanner) flush() error {
	line := s.partial
	s.partial = s.partial[:0]
	switch {
	case len(line) == 0:
		return nil
	case s.long == nil:
		return s.scanLines(append(line, '\n'))
	}
	s.scanPiece(line)
	long := *s.long
	s.long = nil
	return s.pass(long.Text, !long.Context)
}

// scanPiece looks at a part of a long line, unless an earlier part has matched.
func (s *scanner) scanPiece(piece []byte) {
	if s.long != nil && !s.long.Context {
		return
	}
	text, at := piece, -1
	if s.pattern.filter.load(piece); s.pattern.filter.candidate(0) < len(piece) {
		text, at = s.pattern.find(piece)
	}
	if s.long == nil || at >= 0 {
		start := max(0, at-lineWidth/4)
		part := bytes.Trim(text[start:min(len(text), start+lineWidth)], "\x00")
		s.long = &Line{Text: "[part of a line over 1 MB]" + plaintext.Valid(part), Context: at < 0}
	}
}

// scanLines takes whole lines, each with its newline.
func (s *scanner) scanLines(text []byte) error {
	s.pattern.filter.load(text)
	for start := 0; start < len(text); {
		if s.after == 0 {
			skipped := text[start:s.pattern.filter.candidate(start)]
			skipped = skipped[:bytes.LastIndexByte(skipped, '\n')+1]
			s.skip(skipped)
			if start += len(skipped); start == len(text) {
				break
			}
		}
		end := start + bytes.IndexByte(text[start:], '\n')
		if line, at := s.pattern.find(text[start:end]); at < 0 && s.context == 0 {
			s.number++
		} else if err := s.pass(plaintext.Clip(line, at, lineWidth), at >= 0); err != nil {
			return err
		}
		start = end + 1
	}
	return nil
}

// skip passes over whole lines that do not match. Only the last few can become context.
func (s *scanner) skip(text []byte) {
	tail := len(text)
	for n := 0; n < s.context && tail > 0; n++ {
		tail = bytes.LastIndexByte(text[:tail-1], '\n') + 1
	}
	s.number += bytes.Count(text[:tail], []byte{'\n'})
	for line := range bytes.Lines(text[tail:]) {
		_ = s.pass(plaintext.Clip(trimCR(line[:len(line)-1]), 0, lineWidth), false) // With after zero, nothing is emitted.
	}
}

// pass deals with the next line.
func (s *scanner) pass(text string, matched bool) error {
	s.number++
	line := Line{Path: s.path, Number: s.number, Text: text, Context: !matched}
	switch {
	case matched:
		for _, earlier := range s.before {
			if err := s.emit(earlier); err != nil {
				return err
			}
		}
		s.before, s.after = s.before[:0], s.context
	case s.after > 0:
		s.after--
	default:
		s.before = append(s.before, line)
		s.before = s.before[max(0, len(s.before)-s.context):]
		return nil
	}
	return s.emit(line)
}
