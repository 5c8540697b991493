package services

import (
	"fmt"
	"time"
)

const (
	// After the clock is set back, the times that have had their run get no second one. A setback of more
	// than maxSetback corrects a wrong date instead, and waiting that out could take years.
	maxSetback = 25 * time.Hour
)

// Schedule says when a oneshot runs.
type Schedule struct {
	// Text is the schedule as written, with its time zone. Two with the same text name the same times.
	Text string
	// Every is the time between runs, if there is no Calendar.
	Every    time.Duration
	Calendar Calendar
	// CatchUp makes up one run that was missed while no supervisor ran.
	CatchUp bool
}

// A Calendar names times by the wall clock.
type Calendar interface {
	// Next returns the first one after this time.
	Next(after time.Time) time.Time
}

// Result is how a scheduled run went.
type Result struct {
	Started time.Time `json:"started"`
	// Ended is zero for a run that goes on, or was cut off.
	Ended  time.Time `json:"ended,omitzero"`
	Code   int       `json:"code"`
	Failed bool      `json:"failed"`
	// Outcome completes "the run …".
	Outcome string `json:"outcome"`
}

// Record is what a schedule needs to know after a restart.
type Record struct {
	Schedule string `json:"schedule"`
	// Through is a time up to which every run has been started or skipped.
	Through time.Time `json:"through"`
	Last    *Result   `json:"last,omitempty"`
}

// plan is a scheduled service's place in its schedule.
type plan struct {
	through time.Time
	// next is zero while the service is not wanted. It has a monotonic reading only for an interval.
	next time.Time
	// due is set from when a run should start until it has ended, retries included.
	due     bool
	started time.Time
	last    *Result
}

// awaitRun starts a run whose time has come, or waits for the next.
func (m *Machine) awaitRun(s *service) {
	p := &s.plan
	if p.through.Sub(m.now) > maxSetback && s.spec.Schedule.Calendar != nil {
		p.through, p.next = time.Time{}, time.Time{}
	}
	if p.next.IsZero() {
		m.advance(s)
	}
	if m.recalled && !m.now.Before(p.next) {
		m.advance(s)
		if !m.paused[s.spec.Process.Profile] {
			m.beginRun(s, "its schedule says so")
			return
		}
		m.note(s, KindSkipped, false, "skipped a run: the profile "+s.spec.Process.Profile+" is paused")
	}
	reason := "next run at " + p.next.Format("2006-01-02 15:04:05 MST")
	if p.last != nil {
		reason = "the last run " + p.last.Outcome + "; " + reason
	}
	m.enter(s, Scheduled, reason)
	if m.recalled {
		m.deadlines.set(s, m.now.Add(p.next.Sub(m.now))) // By the monotonic clock, until the next ClockSet.
	}
}

// advance moves past every time up to now, so that many missed times make one run.
func (m *Machine) advance(s *service) {
	p, schedule := &s.plan, s.spec.Schedule
	switch wall := m.now.Round(0); {
	case schedule.Calendar != nil:
		if wall.After(p.through) {
			p.through = wall
		}
		p.next = schedule.Calendar.Next(p.through)
	case p.next.IsZero():
		p.through, p.next = wall, m.now.Add(schedule.Every)
	default:
		p.through, p.next = wall, m.now.Add(schedule.Every-m.now.Sub(p.next)%schedule.Every)
	}
	m.saveRecord(s, p.last)
}

func (m *Machine) beginRun(s *service, why string) {
	s.plan.due, s.plan.started = true, m.now
	s.why, s.pace, s.failuresInRow = why, pace{}, 0
	m.saveRecord(s, &Result{Started: m.now, Outcome: "was cut off"}) // What the next boot finds, if this one ends first.
	if s.state == Scheduled {
		m.enter(s, Stopped, why)
	}
	m.touch(s)
}

// endRun records a run's result. Whatever that is, the service goes on to wait for its next run.
func (m *Machine) endRun(s *service, outcome string, code int, failed bool) {
	p := &s.plan
	failed = failed && !m.paused[s.spec.Process.Profile] // A pause ends the run's commands.
	p.due, p.last = false, &Result{Started: p.started, Ended: m.now, Code: code, Failed: failed, Outcome: outcome}
	s.pace = pace{}
	m.rest(s, Stopped, outcome)
	m.touch(s)
	if failed {
		m.note(s, KindScheduleFailed, true, "its run "+outcome)
	}
	if !p.next.IsZero() && !m.now.Before(p.next) {
		m.note(s, KindSkipped, true, fmt.Sprintf("skipped the run at %s: the one before had not ended", p.next.Format(time.TimeOnly)))
		m.advance(s)
	} else {
		m.saveRecord(s, p.last)
	}
}

// dropPlan is for a service that has stopped. When it is started again, the times in between are not made up.
func (m *Machine) dropPlan(s *service) {
	p := &s.plan
	if p.due && !m.closing && s.spec.Schedule != nil {
		p.last = &Result{Started: p.started, Ended: m.now, Outcome: "was stopped"}
		m.saveRecord(s, p.last)
	}
	p.due, p.next = false, time.Time{}
}

// recall takes in the records of the last boot.
func (m *Machine) recall(records map[string]Record) {
	m.recalled = true
	for _, name := range m.Names() {
		s := m.services[name]
		p, schedule, record := &s.plan, s.spec.Schedule, records[name]
		if schedule == nil {
			continue
		}
		if p.last == nil {
			p.last = record.Last
		}
		known := record.Schedule == schedule.Text && !p.next.IsZero()
		switch {
		case known && schedule.Calendar != nil && (schedule.CatchUp || record.Through.After(p.through)):
			p.through, p.next = record.Through, schedule.Calendar.Next(record.Through)
		case known && schedule.CatchUp:
			p.through, p.next = record.Through, m.now.Add(min(schedule.Every, record.Through.Add(schedule.Every).Sub(m.now)))
		}
		m.saveRecord(s, p.last)
		m.touch(s)
	}
}

func (m *Machine) saveRecord(s *service, last *Result) {
	if m.recalled {
		m.emit(SaveRecord{Name: s.spec.Name, Record: Record{Schedule: s.spec.Schedule.Text, Through: s.plan.through, Last: last}})
	}
}
