package overlay

import (
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/testutil/check"
)

func TestTheBootLogsAProblemOnce(t *testing.T) {
	var log strings.Builder
	o := New(Options{Alone: true, Log: zerolog.New(&log)})
	problem := folders.Problem{Severity: folders.Broken, Place: "/shared", Text: "it calls x"}
	for range 3 {
		check.Must(t, o.report(folders.Problems{problem, problem}))
	}
	if strings.Count(log.String(), problem.String()) != 1 {
		t.Error(log.String())
	}
}
