package folders

import (
	"fmt"
	"slices"
)

// Severity says what a problem does to a boot.
type Severity int

// The severities. Under s6-overlay too, only the last ends the boot.
const (
	// Notice is something that works otherwise here, or not at all.
	Notice Severity = iota
	// Broken is a mistake that concerns one service.
	Broken
	// Fatal leaves no way to tell what to start.
	Fatal
)

// Problem is something wrong, with its fix.
type Problem struct {
	Severity Severity
	// Place is a path, or a variable's name.
	Place string
	Text  string
}

func (p Problem) String() string { return p.Place + ": " + p.Text }

// Problems collects what is wrong, so that one run reports it all.
type Problems []Problem

func (p *Problems) add(severity Severity, place, format string, args ...any) {
	*p = append(*p, Problem{severity, place, fmt.Sprintf(format, args...)})
}

// Reach reports whether any problem is at least this severe.
func (p Problems) Reach(severity Severity) bool {
	return slices.ContainsFunc(p, func(one Problem) bool { return one.Severity >= severity })
}

// Distinct returns each problem once, with the highest severity that it was given.
func (p Problems) Distinct() (distinct Problems) {
	index := make(map[string]int)
	for _, one := range p {
		if i, seen := index[one.String()]; seen {
			distinct[i].Severity = max(distinct[i].Severity, one.Severity)
		} else {
			index[one.String()], distinct = len(distinct), append(distinct, one)
		}
	}
	return distinct
}
