package auditlog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/text/suggest"
)

// Filter is a choice of records, as the operator typed it.
type Filter struct {
	Since, Until, Task, Grep string
	Kinds                    []string
	Denied                   bool
}

// KindNames lists what Filter.Kinds may hold.
func KindNames() (names []string) {
	for _, kind := range audit.Kinds() {
		names = append(names, string(kind))
	}
	return names
}

// Query returns the query for all the records that match. An error begins with the name of the field.
func (f Filter) Query(now time.Time) (q audit.Query, err error) {
	q = audit.Query{Task: strings.TrimSpace(f.Task), Denied: f.Denied, Last: audit.All}
	if q.Since, err = history.ParseMoment(f.Since, now); err != nil {
		return q, fmt.Errorf("since %w", err)
	}
	if q.Until, err = history.ParseMoment(f.Until, now); err != nil {
		return q, fmt.Errorf("until %w", err)
	}
	if !q.Until.IsZero() && q.Until.Before(q.Since) {
		return q, fmt.Errorf("since %q is later than until %q; a duration counts back from now", f.Since, f.Until)
	}
	for _, typed := range f.Kinds {
		kind := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(typed)), "-", "_")
		if !slices.Contains(KindNames(), kind) {
			return q, fmt.Errorf("kind %.80q is none of %s%s", typed, strings.Join(KindNames(), ", "), suggest.Hint(kind, KindNames()))
		}
		q.Kinds = append(q.Kinds, audit.Kind(kind))
	}
	if f.Grep != "" {
		if q.Grep, err = regexp.Compile(f.Grep); err != nil {
			return q, fmt.Errorf("grep: %w; put a backslash before a character that is meant as it is", err)
		}
	}
	return q, nil
}
