package cli

import (
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestATableIsAlignedByWhatATerminalShows(t *testing.T) {
	lines := new(session).tableLines([]string{"TASK", "PID", "NOTE"}, [][]string{{"日本語", "7", "a\nb"}, {"x", "12345", "c"}})
	check.Equal(t, strings.Join(lines, "\n"), "TASK      PID  NOTE\n日本語      7  a b\nx       12345  c")
}

func TestOnlyAWellServicesReasonIsEverCutShort(t *testing.T) {
	const reason = "it exited with code 3"
	check.Equal(t, placeReason(reason, false, false, -70), reason)
	check.Equal(t, placeReason(reason, true, true, 21), reason)
	check.Equal(t, placeReason(reason, false, true, 10), "it exited…")
	check.Equal(t, placeReason(reason, false, true, -3), "")
	check.Equal(t, placeReason(reason, true, true, 10), "\n  └ "+reason)
}
