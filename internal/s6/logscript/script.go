// Package logscript carries out the directives of s6-log, but for status files. It
// keeps s6-log's file names, so that whatever reads an image's log folders goes on working.
package logscript

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
	"time"
)

// Script is a list of directives.
type Script struct {
	mu    sync.Mutex
	steps []*step
}

// step is a choice of lines, with a pattern, or else an action on those chosen.
type step struct {
	pattern *regexp.Regexp
	chooses bool
	// unhandled chooses the lines that no action has taken yet, and only those.
	unhandled bool
	// alert marks each line as a message of s6-log's.
	alert bool

	format
	// The lines go to folder, or without one to stream.
	folder *folder
	stream *os.File
	batch  []byte
}

// format is what goes before a line.
type format struct {
	tai, iso bool
	prefix   string
}

// Parse reads directives. warn hears of trouble with a folder, which is then tried again.
func Parse(directives []string, warn func(error)) (*Script, error) {
	s := new(Script)
	next, limits := format{}, folder{keep: 10, size: 99999, warn: warn}
	act := func(action *step) {
		action.format, next = next, format{prefix: next.prefix}
		s.steps = append(s.steps, action)
	}
	for _, word := range directives {
		if word == "" {
			return nil, errors.New("a directive is empty")
		}
		var err error
		switch kind, value := word[0], word[1:]; {
		case kind == '+' || kind == '-':
			choice := &step{chooses: kind == '+'}
			choice.pattern, err = regexp.CompilePOSIX(value)
			s.steps = append(s.steps, choice)
		case kind == '/' || kind == '.':
			limits.dir = word
			act(&step{folder: new(limits)})
		case kind == '!' || kind == '?':
			limits.processor, err = processorCommand(kind, value)
		case word == "f":
			s.steps = append(s.steps, &step{unhandled: true})
		case word == "2":
			act(&step{stream: os.Stderr, alert: true})
		case word == "1":
			act(&step{stream: os.Stdout})
		case word == "t" || word == "T":
			next.tai, next.iso = next.tai || word == "t", next.iso || word == "T"
		case kind == 'p':
			next.prefix = value
		default:
			err = limits.set(kind, value)
		}
		if err != nil {
			return nil, fmt.Errorf("the directive %q: %w", word, err)
		}
	}
	return s, nil
}

func (f *folder) set(kind byte, value string) error {
	number, err := strconv.ParseUint(value, 10, 62)
	switch kind {
	case 'n':
		f.keep = int(min(number, 1<<30))
	case 's':
		f.size = max(int64(number), 4096)
	case 'S':
		f.total = int64(number)
	case 'l', 'r', 'E': // They tune what is exact, or fixed, here.
	default:
		return errors.New("it is not supported; install the s6 package, whose s6-log is then used")
	}
	if err != nil {
		return errors.New("a number must follow the letter; a folder starts with / or ./")
	}
	return nil
}

// Open opens the folders.
func (s *Script) Open() error {
	var err error
	s.eachFolder(func(f *folder) { err = errors.Join(err, f.open()) })
	return err
}

// Rotate archives the present file of each folder.
func (s *Script) Rotate() { s.eachFolder((*folder).rotate) }

// Close closes the folders.
func (s *Script) Close() { s.eachFolder((*folder).close) }

func (s *Script) eachFolder(do func(*folder)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range s.steps {
		if one.folder != nil {
			do(one.folder)
		}
	}
}

// Write logs lines. One that is longer than longest is split.
func (s *Script) Write(text []byte, longest int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	tai, iso := TAI64N(now)+" ", now.Format("2006-01-02 15:04:05.000000000  ")
	for line := range bytes.Lines(text) {
		line = bytes.TrimSuffix(line, []byte("\n"))
		for ; len(line) > longest; line = line[longest:] {
			s.line(line[:longest], tai, iso)
		}
		s.line(line, tai, iso)
	}
	for _, one := range s.steps {
		if one.folder != nil {
			one.folder.write(one.batch)
		} else if len(one.batch) > 0 {
			_, _ = one.stream.Write(one.batch) // A reader that has gone must not stop the files.
		}
		one.batch = one.batch[:0]
	}
}

func (s *Script) line(line []byte, tai, iso string) {
	chosen, handled := true, false
	for _, one := range s.steps {
		switch {
		case one.unhandled:
			chosen = !handled
		case one.pattern != nil && chosen != one.chooses && one.pattern.Match(line):
			chosen = one.chooses
		case one.pattern == nil && chosen:
			if handled = true; one.alert {
				one.batch = append(one.batch, "s6-log: alert: "...)
			}
			if one.tai {
				one.batch = append(one.batch, tai...)
			}
			if one.iso {
				one.batch = append(one.batch, iso...)
			}
			if one.prefix != "" {
				one.batch = append(append(one.batch, one.prefix...), ' ')
			}
			one.batch = append(append(one.batch, line...), '\n')
		}
	}
}

// TAI64N returns a time as s6 labels it, on a clock that is 37 leap seconds ahead of Unix's.
func TAI64N(t time.Time) string { return fmt.Sprintf("@%016x%08x", 1<<62+37+t.Unix(), t.Nanosecond()) }
