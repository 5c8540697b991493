// Package journal keeps the supervisor's recent events for those who ask, and logs each one.
package journal

import (
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/text/parse"
)

// Size is how many events are kept.
const Size = 1000

// Journal is a ring of events. Adding to it never waits for a reader.
type Journal struct {
	log zerolog.Logger

	mu     sync.Mutex
	events []control.Event
	count  uint64
	// more is closed at the next event. It is nil while nobody waits.
	more chan struct{}
	// closing ends the writer that Keep starts, which then closes closed.
	closing, closed chan struct{}
}

// New returns a journal that begins with the events of earlier boots.
func New(log zerolog.Logger, earlier ...control.Event) *Journal {
	j := &Journal{log: log}
	for _, event := range earlier {
		j.store(event)
	}
	return j
}

// Problem adds the beginning of a problem.
func (j *Journal) Problem(p control.Problem) {
	j.add(control.Event{Time: p.Since, Service: p.Service, Kind: p.Kind, Reason: p.Kind + ": " + p.Reason}, true)
}

// Recovery adds the end of a problem.
func (j *Journal) Recovery(p control.Problem) {
	j.add(control.Event{Time: time.Now(), Service: p.Service, Kind: control.Recovered, Reason: p.Kind + " has ended"}, false)
}

// Note adds news from the state machine.
func (j *Journal) Note(n services.Note) {
	j.add(control.Event{Time: n.At, Service: n.Name, Kind: string(n.Kind), Reason: n.Message, PID: n.PID, Exit: Exit(n.Exit)}, n.Trouble)
}

// Reload adds the outcome of reading the configuration again.
func (j *Journal) Reload(message string, trouble bool) {
	j.add(control.Event{Time: time.Now(), Kind: "reload", Reason: message}, trouble)
}

// Exit returns an exit as the control API gives it.
func Exit(e *services.Exit) *control.Exit {
	if e == nil {
		return nil
	}
	exit := &control.Exit{Code: e.Code, At: e.At.UTC()}
	if e.Signal != 0 {
		exit.Signal = parse.SignalName(e.Signal)
	}
	return exit
}

func (j *Journal) add(event control.Event, trouble bool) {
	level := zerolog.InfoLevel
	if trouble {
		level = zerolog.WarnLevel
	}
	line := j.log.WithLevel(level)
	if event.Service != "" {
		line.Str("service", event.Service)
	}
	if event.PID != 0 {
		line.Int("pid", event.PID)
	}
	line.Msg(event.Reason)
	j.store(event)
}

func (j *Journal) store(event control.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	event.Seq, event.Time = j.count+1, event.Time.UTC()
	if len(j.events) < Size {
		j.events = append(j.events, event)
	} else {
		j.events[j.count%Size] = event
	}
	j.count++
	if j.more != nil {
		close(j.more)
		j.more = nil
	}
}

// After returns the kept events whose Seq is above seq, and a channel that is closed at the next one.
func (j *Journal) After(seq uint64) ([]control.Event, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.more == nil {
		j.more = make(chan struct{})
	}
	first := max(seq, j.count-uint64(len(j.events)))
	var events []control.Event
	for i := first; i < j.count; i++ {
		events = append(events, j.events[i%Size])
	}
	return events, j.more
}
