package monitor

import (
	"slices"
	"sync"
	"time"

	"hermes-supervisor/internal/control"
)

// Hours is how far back exits are counted.
const Hours = 24

const keptExits, keptEvents = 8, 12

// Exit is one end of a service's process.
type Exit struct {
	At time.Time
	// Description says how the process ended, in the supervisor's words.
	Description string
	// Crash is set for a failure that was not caused by a requested stop.
	Crash bool
}

// Tally counts the exits of one hour.
type Tally struct {
	hour            int32
	Crashes, Others int32
}

// Exits is a service's exit history. Its size is fixed, however long a crash loop lasts.
type Exits struct {
	// Recent is oldest first.
	Recent []Exit
	hours  [Hours]Tally
	// stopRequested and healthFailure say why the current process is being stopped, if it is.
	stopRequested bool
	healthFailure string
}

func hourOf(t time.Time) int32 { return int32(t.Unix() / 3600) }

// ByHour returns the tally of each of the last hours, ending with the present one.
func (e Exits) ByHour(now time.Time) (tallies [Hours]Tally) {
	for _, tally := range e.hours {
		if age := hourOf(now) - tally.hour; age >= 0 && age < Hours {
			tallies[Hours-1-age] = tally
		}
	}
	return tallies
}

func (e *Exits) record(event control.Event) {
	switch event.Kind {
	case "start":
		e.stopRequested, e.healthFailure = false, ""
	case "stop":
		e.stopRequested = true
	case "unhealthy":
		e.healthFailure = event.Reason
	case "exit":
		exit := Exit{At: event.Time, Description: event.Reason, Crash: !e.stopRequested && event.Exit != nil && event.Exit.Code != 0}
		if e.healthFailure != "" {
			exit.Description, exit.Crash = e.healthFailure+", and "+exit.Description, true
		} else if e.stopRequested {
			exit.Description = "was asked to stop, and " + exit.Description
		}
		e.stopRequested, e.healthFailure = false, ""
		e.add(exit)
	}
}

func (e *Exits) add(exit Exit) {
	e.Recent = keepLast(append(e.Recent, exit), keptExits)
	hour := hourOf(exit.At)
	tally := &e.hours[uint32(hour)%Hours]
	if tally.hour != hour {
		*tally = Tally{hour: hour}
	}
	if exit.Crash {
		tally.Crashes++
	} else {
		tally.Others++
	}
}

// journal summarises the supervisor's events.
type journal struct {
	mu        sync.Mutex
	last      control.Event
	events    []control.Event
	byService map[string]Exits
}

func (j *journal) add(event control.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// Skip events already seen: each new connection replays the history. The time is compared too, because a
	// new supervisor counts from 1 again.
	if event.Seq <= j.last.Seq && !event.Time.After(j.last.Time) {
		return
	}
	j.last = event
	switch event.Kind {
	case "removed":
		delete(j.byService, event.Service)
	case "start", "stop", "unhealthy", "exit":
		if j.byService == nil {
			j.byService = map[string]Exits{}
		}
		exits := j.byService[event.Service]
		exits.record(event)
		j.byService[event.Service] = exits
	}
	// These three kinds are left out of the list, because another event says more about the same change.
	if event.Kind != "ready" && event.Kind != "stop" && event.Kind != "restart" {
		// Only the latest of a repeated event is kept; otherwise one crash loop would push out all the rest.
		others := slices.DeleteFunc(slices.Clone(j.events), func(e control.Event) bool { return e.Service == event.Service && e.Reason == event.Reason })
		j.events = keepLast(append(others, event), keptEvents)
	}
}

func (j *journal) exits(service string) Exits {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.byService[service]
}

func (j *journal) recent() []control.Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.events
}
