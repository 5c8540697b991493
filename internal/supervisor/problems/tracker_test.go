package problems

import (
	"testing"
	"time"

	"hermes-supervisor/internal/control"
)

func TestAProblemBeginsOnceAndEndsOnce(t *testing.T) {
	// Each character is a look, 20 s after the last: x sees the problem. Below it, B and E mark a beginning and an end.
	for _, test := range []struct{ kind, seen, want string }{
		{control.DiskLow, ".xxx..", ".B..E."},
		{control.LogsDropped, "x..x.....", "B......E."},
		{control.CrashLoop, "x.x.x..x.................", "BEB....................E."},
		{control.ScheduleFailed, "x.x.", "BEBE"},
	} {
		tracker, now, got := newTracker(), time.Unix(0, 0), ""
		for _, look := range test.seen {
			var found []control.Problem
			if look == 'x' {
				found = append(found, control.Problem{Kind: test.kind, Service: "web"})
			}
			now = now.Add(20 * time.Second)
			switch began, ended := tracker.update(now, found); {
			case len(began) > 0:
				got += "B"
			case len(ended) > 0:
				got += "E"
			default:
				got += "."
			}
		}
		if got != test.want || len(tracker.list()) > 0 {
			t.Errorf("%s, seen %s: got %s, want %s; still open: %v", test.kind, test.seen, got, test.want, tracker.list())
		}
	}
}
