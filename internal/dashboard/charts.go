package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/dashboard/monitor"
)

// spark is a sparkline, drawn in a box of 100 by 30.
type spark struct {
	Line, Area string
	Now, Peak  string
}

func cpuSpark(s monitor.Service) spark {
	return newSpark(s.CPU, 0.1, s.PID != 0, func(cores float32) string { return fmt.Sprintf("%.0f%%", 100*cores) })
}

func memorySpark(s monitor.Service) spark {
	return newSpark(s.Memory, 32<<20, s.PID != 0, func(bytes float32) string {
		if bytes >= 1<<30 {
			return fmt.Sprintf("%.1f GB", bytes/(1<<30))
		}
		return fmt.Sprintf("%.0f MB", bytes/(1<<20))
	})
}

// newSpark scales to at least floor, so that noise does not look like load.
func newSpark(series []float32, floor float32, running bool, label func(float32) string) spark {
	if len(series) == 0 {
		return spark{Now: "–"}
	}
	peak := slices.Max(series)
	s := spark{Now: "–", Peak: label(peak)}
	if running {
		s.Now = label(series[len(series)-1])
	} else if peak == 0 {
		return spark{Now: "–"}
	}
	if len(series) == 1 {
		series = []float32{series[0], series[0]}
	}
	var points strings.Builder
	for i, value := range series {
		fmt.Fprintf(&points, " %.0f,%.0f", 100*float32(i)/float32(len(series)-1), 28-26*value/max(floor, peak))
	}
	s.Line = "M" + points.String()[1:]
	s.Area = s.Line + " 100,30 0,30z"
	return s
}

// timeline is a bar for each hour with an exit, drawn in a box of 96 by 20.
type timeline struct {
	Bars    []bar
	Summary string
}

type bar struct {
	X, Y, Height int
	Crash        bool
	Title        string
}

func newTimeline(exits monitor.Exits, now time.Time) timeline {
	var t timeline
	var all monitor.Tally
	for i, tally := range exits.ByHour(now) {
		n := int(tally.Crashes + tally.Others)
		if n == 0 {
			continue
		}
		all.Crashes, all.Others = all.Crashes+tally.Crashes, all.Others+tally.Others
		when := " this hour"
		if age := monitor.Hours - 1 - i; age > 0 {
			when = " about " + count(age, "hour", "hours") + " ago"
		}
		height := min(20, 8+3*n)
		t.Bars = append(t.Bars, bar{X: 4 * i, Y: 20 - height, Height: height, Crash: tally.Crashes > 0, Title: describeTally(tally) + when})
	}
	t.Summary = describeTally(all) + " in 24 hours"
	return t
}

func describeTally(t monitor.Tally) string {
	crashes, others := count(int(t.Crashes), "crash", "crashes"), count(int(t.Others), "orderly exit", "orderly exits")
	switch {
	case t.Crashes > 0 && t.Others > 0:
		return crashes + " and " + others
	case t.Crashes > 0:
		return crashes
	case t.Others > 0:
		return others
	}
	return "No exits"
}
