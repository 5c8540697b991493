package services

import (
	"testing"
	"time"

	"hermes-supervisor/internal/config/calendar"
)

const day = 24 * time.Hour

func every(interval time.Duration) func(*Spec) {
	return func(s *Spec) {
		oneshot(s)
		s.Schedule = &Schedule{Text: "@every " + interval.String(), Every: interval}
	}
}

// nightly runs at 02:30 in Berlin.
func nightly(t *testing.T) func(*Spec) {
	t.Helper()
	zone, err := calendar.Zone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	times, err := calendar.Parse("30 2 * * *", zone)
	if err != nil {
		t.Fatal(err)
	}
	return func(s *Spec) {
		oneshot(s)
		s.Schedule = &Schedule{Text: "nightly", Calendar: times}
	}
}

func catchUp(s *Spec) { s.Schedule.CatchUp = true }

func bootAt(t *testing.T, at string, records map[string]Record, specs ...*Spec) *world {
	t.Helper()
	w := newWorld(t)
	var err error
	if w.now, err = time.Parse(time.RFC3339, at); err != nil {
		t.Fatal(err)
	}
	w.send(Apply{Specs: specs})
	w.send(Recall{Records: records})
	return w
}

// runs lets time pass, ends each run of "job" with this code, and requires so many of them.
func (w *world) runs(d time.Duration, code, want int) {
	w.t.Helper()
	count := 0
	for end := w.now.Add(d); ; w.pass(time.Minute) {
		if w.procs["job"] != nil {
			count++
			w.exit("job", code)
		}
		if !w.now.Before(end) {
			break
		}
	}
	if count != want {
		w.t.Fatalf("job ran %d times in the %s up to %s, want %d", count, d, w.now, want)
	}
}

// jump sets the wall clock. Timers do not notice, since they follow the monotonic one.
func (w *world) jump(d time.Duration) {
	w.now = w.now.Add(d)
	for _, s := range w.machine.deadlines {
		s.deadline = s.deadline.Add(d)
	}
	w.send(ClockSet{})
}

func TestAWaitingScheduleWantsNoTickBeforeItsRun(t *testing.T) {
	w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("job", nightly(t)))
	for _, jump := range []time.Duration{0, 5 * time.Hour, -9 * time.Hour} {
		w.jump(jump)
		if deadline, _ := w.machine.Deadline(); !deadline.Equal(w.status("job").NextRun) {
			t.Errorf("after a jump of %s it wakes at %s, for a run at %s", jump, deadline, w.status("job").NextRun)
		}
	}
}

func TestANightlyJobRunsOnceAcrossDaylightSaving(t *testing.T) {
	for _, noon := range []string{"2027-03-26T12:00:00Z", "2027-10-29T12:00:00Z"} {
		w := bootAt(t, noon, nil, longrun("job", nightly(t)))
		w.is("job", Scheduled, "next run at", "02:30:00")
		for range 4 {
			w.runs(day, 0, 1)
		}
	}
}

func TestAJumpOfTheClockMakesOneRun(t *testing.T) {
	w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("job", nightly(t)))
	w.jump(3 * day)
	w.runs(time.Minute, 0, 1)
	w.runs(14*time.Hour, 0, 1)

	w.jump(-2 * time.Hour)
	w.runs(20*time.Hour, 0, 0)
	w.runs(6*time.Hour, 0, 1)

	w.jump(-400 * day)
	w.runs(day, 0, 1)
}

func TestRunsNeverOverlap(t *testing.T) {
	w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("job", every(10*time.Minute)))
	w.pass(35 * time.Minute)
	w.did("job run")
	w.exit("job", 0)
	w.is("job", Scheduled, "12:40:00")
	w.runs(time.Hour, 0, 6)
}

func TestAFailedRunIsShownAndTheScheduleGoesOn(t *testing.T) {
	for _, code := range []int{1, 75, 78, 137} {
		w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("job", every(time.Hour)))
		w.runs(4*time.Hour, code, 4)
		if status := w.status("job"); !status.LastRun.Failed || status.LastRun.Code != code || status.CrashLoop || !status.Up() {
			t.Fatalf("after exit %d: %+v", code, status)
		}
		w.runs(time.Hour, 0, 1)
		if last := w.status("job").LastRun; last.Failed {
			t.Fatalf("after a success: %+v", last)
		}
	}
}

func TestARunIsRetriedUntilItGivesUp(t *testing.T) {
	retry := func(s *Spec) { s.Restart.Policy, s.Restart.GiveUpAfter = OnFailure, 3 }
	w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("job", nightly(t), retry))
	w.runs(2*day, 1, 6)
	w.is("job", Scheduled, "exited with code 1")
}

func TestCatchUp(t *testing.T) {
	for name, test := range map[string]struct {
		spec *Spec
		at   string
		want int
	}{
		"one of several missed runs": {longrun("job", nightly(t), catchUp), "2027-01-15T12:00:00Z", 1},
		"none was missed":            {longrun("job", nightly(t), catchUp), "2027-01-11T13:00:00Z", 0},
		"not asked for":              {longrun("job", nightly(t)), "2027-01-15T12:00:00Z", 0},
		"the clock was set back":     {longrun("job", nightly(t)), "2027-01-11T01:00:00Z", 0},
		"an interval that is over":   {longrun("job", every(day), catchUp), "2027-01-12T12:01:00Z", 1},
		"an interval that is not":    {longrun("job", every(day), catchUp), "2027-01-12T09:00:00Z", 0},
	} {
		t.Run(name, func(t *testing.T) {
			before := bootAt(t, "2027-01-10T12:00:00Z", nil, test.spec)
			before.runs(day, 3, 1)
			w := bootAt(t, test.at, before.records, test.spec)
			if last := w.status("job").LastRun; last == nil || last.Code != 3 {
				t.Fatalf("the last run is %+v after a restart", last)
			}
			w.runs(2*time.Hour, 0, test.want)
		})
	}
}

func TestARunThatWasCutOffIsNotRepeated(t *testing.T) {
	spec := longrun("job", nightly(t), catchUp)
	before := bootAt(t, "2027-01-10T12:00:00Z", nil, spec)
	before.pass(14 * time.Hour)
	before.did("job run")
	bootAt(t, "2027-01-11T02:05:00Z", before.records, spec).is("job", Scheduled, "was cut off")
}

func TestNothingRunsBeforeTheRecall(t *testing.T) {
	w := newWorld(t, longrun("job", every(time.Minute)))
	w.runs(time.Hour, 0, 0)
	w.send(Recall{})
	w.runs(0, 0, 1)
}

func TestAnOperatorAndASchedule(t *testing.T) {
	w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("job", nightly(t)))
	w.ask("job", ActionUp)
	w.runs(0, 0, 1)
	w.runs(day, 0, 1)

	w.ask("job", ActionDown)
	w.runs(2*day, 0, 0)
	w.ask("job", ActionUp)
	w.runs(time.Hour, 0, 0)

	w.ask("job", ActionRestart)
	w.ask("job", ActionDown)
	w.exit("job", 143)
	w.ask("job", ActionUp)
	w.is("job", Scheduled, "the last run was stopped")
}

func TestAnEditLeavesARunAlone(t *testing.T) {
	w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("job", every(time.Hour)))
	w.pass(time.Hour)
	w.send(Apply{Specs: []*Spec{longrun("job", every(time.Minute), func(s *Spec) { s.Process.Command = []string{"other"} })}})
	w.did("job run")
	w.exit("job", 0)
	w.pass(time.Minute)
	w.did("job other")
}

func TestARunWhoseNeedIsDownFails(t *testing.T) {
	w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("db"), longrun("job", every(time.Hour), needs("db")))
	w.exit("db", 78)
	w.runs(time.Hour, 0, 0)
	w.is("job", Scheduled, "could not start: it needs db, which failed")
	w.ask("db", ActionUp)
	w.runs(time.Hour, 0, 1)
}

func TestAPausedProfilesRunsAreSkipped(t *testing.T) {
	w := bootAt(t, "2027-01-10T12:00:00Z", nil, longrun("job", every(time.Hour), func(s *Spec) { s.Process.Profile = "coder" }))
	w.pass(time.Hour)
	w.send(PauseProfile{Profile: "coder", Paused: true})
	w.exit("job", 125)
	w.runs(5*time.Hour, 0, 0)
	if last := w.status("job").LastRun; last.Failed {
		t.Fatalf("the pause failed a run: %+v", last)
	}
	w.send(PauseProfile{Profile: "coder"})
	w.runs(time.Hour, 0, 1)
}
