package settings

import (
	"math"
	"time"
)

// interval is how often something is done.
type interval struct{ seconds }

func (interval) wants() string { return "a duration of a second or more, such as 10m, or 0 for never" }
func (f interval) set(in input) bool {
	return f.seconds.set(in) && (*f.to == 0 || *f.to >= time.Second)
}

type amount struct{ to *int }

func (amount) wants() string { return "a whole number, or 0 for no limit" }
func (f amount) get() any    { return *f.to }
func (f amount) set(in input) bool {
	n, ok := number(in)
	*f.to = int(n)
	return ok && n == math.Trunc(n)
}

// sizeLimit is in whole kB. A bare number is MB, as for the other limits.
type sizeLimit struct{ size }

func (sizeLimit) wants() string {
	return "a size such as 512m or 20g, a number of MB, or 0 for no limit"
}
func (f sizeLimit) set(in input) bool {
	ok := f.size.set(in)
	if n, bare := number(in); bare {
		*f.to, ok = int64(n*(1<<20)), true
	}
	*f.to = (*f.to + 1023) &^ 1023
	return ok
}
