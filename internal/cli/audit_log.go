package cli

import (
	"fmt"
	"io"

	"hermes-supervisor/internal/admin/auditlog"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/audit"
)

// openAudit returns a profile's audit log, which warns on w when it starts to lose records.
func openAudit(volume profiles.Volume, profile profiles.Profile, w io.Writer) *audit.Log {
	return auditlog.Open(volume, profile, func(err error) {
		fmt.Fprintf(w, "WARNING audit records are being lost, and commands go on: %v; `hermesctl -p %s audit` says how many\n", err, profile.Name)
	})
}
