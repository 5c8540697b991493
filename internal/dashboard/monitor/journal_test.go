package monitor

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/control"
)

func TestExitsAreToldApartAndCountedOnce(t *testing.T) {
	now := time.Now()
	term := &control.Exit{Code: 143}
	events := []control.Event{
		{Kind: "exit", Reason: "long ago", Exit: term, Time: now.Add(-30 * time.Hour)},
		{Kind: "exit", Reason: "crashed", Exit: term, Time: now.Add(-2 * time.Hour)},
		{Kind: "stop", Time: now}, {Kind: "exit", Reason: "ended", Exit: term, Time: now},
		{Kind: "unhealthy", Reason: "hung", Time: now}, {Kind: "stop", Time: now}, {Kind: "exit", Reason: "ended", Exit: term, Time: now},
	}
	var j journal
	for range 2 { // A new connection replays the history.
		for i, event := range events {
			event.Seq, event.Service = uint64(i+1), "web"
			j.add(event)
		}
	}
	want := []Exit{
		{events[0].Time, "long ago", true}, {events[1].Time, "crashed", true},
		{now, "was asked to stop, and ended", false}, {now, "hung, and ended", true},
	}
	if diff := cmp.Diff(want, j.exits("web").Recent); diff != "" {
		t.Error(diff)
	}
	var hours [Hours]Tally
	hours[Hours-3], hours[Hours-1] = Tally{hourOf(now) - 2, 1, 0}, Tally{hourOf(now), 1, 1}
	if got := j.exits("web").ByHour(now); got != hours {
		t.Errorf("got %v, want %v", got, hours)
	}
}

func TestACrashLoopTakesBoundedMemoryAndIsForgottenWithItsService(t *testing.T) {
	var j journal
	now := time.Now()
	for i := range uint64(5000) {
		j.add(control.Event{Seq: i + 1, Time: now, Service: "web", Kind: "exit", Exit: &control.Exit{Code: 1}})
	}
	exits := j.exits("web")
	if len(exits.Recent) != keptExits || len(j.recent()) != 1 || exits.ByHour(now)[Hours-1].Crashes != 5000 {
		t.Errorf("got %+v and %d events", exits, len(j.recent()))
	}
	j.add(control.Event{Seq: 5001, Time: now, Service: "web", Kind: "removed"})
	if len(j.byService) != 0 {
		t.Errorf("got %+v", j.byService)
	}
}
