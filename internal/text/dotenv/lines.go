package dotenv

import (
	"regexp"
	"strings"
	"sync"

	"hermes-supervisor/internal/sys/safefile"
)

// Assignment is one NAME=value of a file.
type Assignment struct {
	Name, Value string
	Line        int
	// Doubt, if set, says why the value may not be what was meant, and what to write. It quotes nothing.
	Doubt string
}

// Assignments lists what a file's bytes set, in order.
func Assignments(data []byte) ([]Assignment, error) {
	text := string(safefile.Text(data))
	entries, err := scan(text)
	all := make([]Assignment, len(entries))
	line, counted := 1, 0
	for i, e := range entries {
		line, counted = line+strings.Count(text[counted:e.start], "\n"), e.start
		all[i] = Assignment{Name: e.name, Value: e.value, Line: line, Doubt: doubt(strings.TrimLeft(text[e.valueStart:e.valueEnd], blanks))}
	}
	return all, err
}

func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	secondAssignment = pattern(`[ \t;][A-Za-z_]\w*=`)
	gluedAssignment  = pattern(`[A-Z][A-Z0-9_]+=`)
	reference        = pattern(`(^|[^\\])\$(\{[A-Za-z_]\w*[-:}]|\(\w+[ )])|(^|[\s"':/=])\$[A-Z_][A-Z0-9_]*($|[\s"':/])|^"?\$[a-z_]+"?$`)
)

func doubt(written string) string {
	switch {
	case strings.HasPrefix(written, "'"):
	case !strings.HasPrefix(written, `"`) && strings.Contains(written, "=") && secondAssignment().MatchString(written):
		return "all that follows the first = is one value; put each NAME=value on a line of its own, or the value in quotes if it is one"
	case HasReference(written):
		return "nothing is expanded, so the value holds its $ as written; write the value itself, or put it in single quotes if the $ is meant"
	}
	return ""
}

// HasReference reports whether text holds $NAME, ${NAME} or $(command), which a shell would expand.
func HasReference(text string) bool {
	return strings.Contains(text, "$") && reference().MatchString(text)
}

// Glued reports whether a value that should be a name, a path or an address has another NAME=value
// in it, as after `echo >>` onto a file whose last line has no end. Such a value holds a secret.
func Glued(value string) bool {
	return strings.Contains(value, "=") && gluedAssignment().MatchString(value)
}

// GluedProblem says what is wrong with a Glued value.
const GluedProblem = "another NAME=value is joined to its value; put each on a line of its own"
