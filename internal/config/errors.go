package config

import (
	"fmt"
	"strings"
)

// maxProblems is how many mistakes are reported at once.
const maxProblems = 20

// Error lists what is wrong with a configuration, each problem starting with its file and line.
type Error struct{ Problems []string }

func (e *Error) Error() string { return strings.Join(e.Problems, "\n") }

// place is a line of a file.
type place struct {
	file string
	line int
}

func (p place) String() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d", p.file, p.line)
}

// problems collects mistakes, so that one run reports them all.
type problems struct{ list []string }

func (p *problems) fail(at place, format string, args ...any) {
	if !p.full() {
		p.list = append(p.list, at.String()+": "+fmt.Sprintf(format, args...))
	}
}

func (p *problems) full() bool { return len(p.list) >= maxProblems }

func (p *problems) err() error {
	if len(p.list) == 0 {
		return nil
	}
	return &Error{Problems: p.list}
}
