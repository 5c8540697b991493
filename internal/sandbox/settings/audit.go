package settings

import (
	"math"
	"strings"

	"github.com/docker/go-units"
)

// The defaults for keeping the audit record.
const (
	DefaultAuditDays    = 30
	DefaultAuditMaxSize = 256 * units.MiB
)

const (
	maxAuditDays = 36500
	minAuditSize = 64 * units.KiB
)

type auditDays struct{ to *int64 }

func (f auditDays) wants() string { return "a whole number of days, or 0 to keep no audit record" }
func (f auditDays) get() any      { return *f.to }
func (f auditDays) set(in input) bool {
	n, ok := number(in)
	*f.to = int64(n)
	return ok && n == math.Trunc(n) && n <= maxAuditDays
}

// auditSize is a number of bytes. Without a unit it is written in MB, as the container's limits are.
type auditSize struct{ to *int64 }

func (f auditSize) wants() string {
	return "a whole number of MB, a size from 64k up such as 2g, or 0 for no limit"
}

func (f auditSize) get() any {
	if *f.to%units.MiB == 0 {
		return *f.to / units.MiB
	}
	return size(f).get()
}

func (f auditSize) set(in input) bool {
	if n, ok := number(in); ok {
		*f.to = int64(n) * units.MiB
		return n == math.Trunc(n)
	}
	text, _ := in.scalar()
	return strings.ContainsAny(text, "kKmMgGtT") && size(f).set(in) && (*f.to == 0 || *f.to >= minAuditSize)
}
