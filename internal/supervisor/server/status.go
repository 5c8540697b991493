package server

import (
	"fmt"
	"net/http"
	"os"
	"slices"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/version"
)

func (s *Server) getStatus(w http.ResponseWriter, r *http.Request) {
	all := slices.DeleteFunc(s.Loop.Statuses(), func(one services.Status) bool { return !s.mayControl(peer(r), one.Spec.Name) })
	status := control.Status{
		Manager: control.Manager, Version: version.Version, PID: os.Getpid(), Since: s.Since.UTC(),
		Services: make([]control.Service, len(all)),
	}
	for i, one := range all {
		status.Services[i] = s.describe(one)
	}
	if err := s.ConfigError(); err != nil && s.isOperator(peer(r)) {
		status.ConfigError = err.Error()
	}
	if s.Isolation != nil {
		status.Isolation, status.IsolationProblem = true, s.Isolation.Problem()
	}
	if s.Gateways != nil {
		status.Restoring = s.Gateways.Restoring()
		if err := s.Gateways.Standby(); err != nil {
			status.Standby = err.Error()
		}
	}
	answer(w, status)
}

func (s *Server) getService(w http.ResponseWriter, r *http.Request) {
	status, err := services.Status{}, s.find(r)
	if err == nil {
		status, err = s.Loop.Status(r.PathValue("name"))
	}
	s.answerStatus(w, status, err)
}

func (s *Server) getHealth(w http.ResponseWriter, r *http.Request) {
	problems := []string{}
	if s.Gateways != nil && s.Gateways.Restoring() {
		problems = append(problems, "the gateways are still being restored")
	}
	if s.S6.Booting() {
		problems = append(problems, "the s6 folders are still being started")
	}
	for _, one := range s.Loop.Statuses() {
		if one.WantedUp && one.Spec.Schedule == nil && (!one.Up() || !one.Healthy || one.CrashLoop) && !s.ServedByDefault(one) && s.mayControl(peer(r), one.Spec.Name) {
			problems = append(problems, fmt.Sprintf("%s is %s: %s", one.Spec.Name, one.State, one.Reason))
		}
	}
	answer(w, control.Health{Healthy: len(problems) == 0, Problems: problems})
}

func (s *Server) getProblems(w http.ResponseWriter, _ *http.Request) {
	answer(w, control.Problems{Since: s.Since.UTC(), Problems: append([]control.Problem{}, s.Problems.List()...)})
}

func (s *Server) getEvents(w http.ResponseWriter, r *http.Request) {
	follow, ok := option(w, r, "follow", false)
	if !ok {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if http.NewResponseController(w).Flush() != nil {
		return
	}
	for seq := uint64(0); ; {
		events, more := s.Journal.After(seq)
		for _, event := range events {
			if seq = event.Seq; s.mayControl(peer(r), event.Service) && send(w, event) != nil {
				return
			}
		}
		if !follow {
			return
		}
		select {
		case <-more:
		case <-r.Context().Done():
			return
		}
	}
}

// profileOf returns the profile whose gateway a service's name stands for.
func (s *Server) profileOf(name string) (string, bool) {
	if profile, ok := paths.GatewayProfile(name); ok && s.Gateways != nil {
		return profile, true
	}
	return "", false
}

// find gives the reason why a request's gateway has no service, which says more than "unknown".
func (s *Server) find(r *http.Request) error {
	if profile, ok := s.profileOf(r.PathValue("name")); ok {
		return s.Gateways.Find(r.Context(), profile)
	}
	return nil
}

func (s *Server) describe(status services.Status) control.Service {
	spec := status.Spec
	stats := s.Outputs.Stats(spec.Name)
	service := control.Service{
		Name: spec.Name, Type: "longrun", State: string(status.State), Wanted: "down", Enabled: spec.Enabled,
		PID: status.PID, Restarts: status.Restarts, Since: status.Since.UTC(), Started: status.Started.UTC(),
		LastExit: journal.Exit(status.LastExit), Reason: status.Reason,
		Healthy: status.Healthy, CrashLoop: status.CrashLoop, Paused: status.Paused,
		Once: status.Once, Finishing: status.Finishing, ReadyCheck: spec.Ready.Awaited(), Workdir: spec.Process.Dir,
		LogBytes: stats.Bytes, DroppedLines: stats.DroppedLines,
	}
	if profile, is := s.profileOf(spec.Name); is {
		service.Profile, service.IntentUnsaved = profile, s.Gateways.Unsaved(profile)
	}
	service.ProfilePaused = s.Gateways != nil && s.Gateways.Paused(spec.Process.Profile)
	if s.ServedByDefault(status) {
		service.State, service.Reason, service.ServedBy = string(services.Done), servedReason, profiles.Default
	}
	if spec.Schedule != nil {
		service.Schedule, service.NextRun, service.LastRun = spec.Schedule.Text, status.NextRun.UTC(), lastRun(status.LastRun)
	}
	if spec.Oneshot {
		service.Type = "oneshot"
	}
	if status.WantedUp {
		service.Wanted = "up"
	}
	return service
}

func lastRun(r *services.Result) *control.Run {
	if r == nil {
		return nil
	}
	return &control.Run{Started: r.Started.UTC(), Ended: r.Ended.UTC(), Code: r.Code, Failed: r.Failed, Outcome: r.Outcome}
}
