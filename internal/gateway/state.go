package gateway

import (
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/profiles"
)

// part is something that can make the gateway degraded.
type part int

const (
	sandboxPart part = iota
	listenerPart
	parts
)

// state is what the server says of itself: on /health, in its log and, as a gateway, in gateway_state.json.
type state struct {
	profile profiles.Profile
	role    string
	log     zerolog.Logger
	// record writes gateway_state.json. It is nil where that file is the agent's.
	record func(phase string, pid int, reason string) error
	// problem is read without the lock, which is held while the disk is written.
	problem atomic.Pointer[string]

	mu             sync.Mutex
	phase, failure string
	problems       [parts]string
	// saved is the state and reason in the file, and unsaved why the last write failed.
	saved   [2]string
	unsaved string
}

func (s *state) health() httpapi.Health {
	if problem := s.problem.Load(); problem != nil && *problem != "" {
		return httpapi.Health{Status: httpapi.StatusDegraded, Reason: *problem, Profile: s.profile.Name}
	}
	return httpapi.Health{Status: httpapi.StatusOK, Profile: s.profile.Name}
}

// enter starts a phase of the gateway's life. Running shows as degraded while there is a problem.
func (s *state) enter(phase, failure string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phase, s.failure = phase, failure
	s.save()
}

// report records what is wrong with one part, or with nil that nothing is.
func (s *state) report(p part, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problems[p] = ""
	if err != nil {
		s.problems[p] = oneLine(err.Error())
	}
	all := slices.DeleteFunc(slices.Clone(s.problems[:]), func(problem string) bool { return problem == "" })
	problem := strings.Join(slices.Compact(all), "; also, ")
	switch problem {
	case s.health().Reason:
	case "":
		s.log.Info().Msg(s.role + " is no longer degraded")
	default:
		s.log.Warn().Msg(s.role + " is degraded: " + problem)
	}
	s.problem.Store(&problem)
	s.save()
}

// save writes the file if it is behind. A failure stops nothing: the next report tries again.
func (s *state) save() {
	phase, reason, pid := s.phase, s.failure, os.Getpid()
	switch problem := s.health().Reason; {
	case phase == profiles.Running && problem != "":
		phase, reason = profiles.Degraded, problem
	case phase == profiles.Stopped, phase == profiles.StartupFailed:
		pid = 0
	}
	if s.record == nil || s.saved == [2]string{phase, reason} {
		return
	}
	if err := s.record(phase, pid, reason); err != nil {
		if err.Error() != s.unsaved {
			s.log.Warn().Err(err).Msg("cannot record that the gateway is " + phase)
		}
		s.unsaved = err.Error()
		return
	}
	s.saved, s.unsaved = [2]string{phase, reason}, ""
}
