//go:build e2e

package soak_test

import (
	"maps"
	"slices"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
)

func (s *soak) isPaused(profile string) bool {
	_, is := s.paused[profile]
	return is
}

func (s *soak) togglePauseOfBusyProfile() { s.togglePause(pick(s.random, s.boxes).profile) }

// togglePauseOfAnyProfile may hit a gateway that is stopped, which a resume must then leave stopped.
func (s *soak) togglePauseOfAnyProfile() { s.togglePause(profileName(s.random.IntN(profileCount))) }

func (s *soak) togglePause(profile string) {
	if s.isPaused(profile) {
		s.resume(profile)
		return
	}
	s.note("pause %s", profile)
	s.Hermes(s.t, "profile", "pause", profile).Exits(0)
	s.paused[profile] = time.Now()
	s.checkHalted(profile)
}

func (s *soak) resume(profile string) {
	s.checkHalted(profile)
	s.note("resume %s", profile)
	// The command would wait for the gateway, and the next fault should hit it while it starts.
	harness.Must(s.t, s.containerRun.control.ResumeProfile(s.requestContext(), profile))
	delete(s.paused, profile)
}

func (s *soak) resumeAll() {
	for _, profile := range slices.Sorted(maps.Keys(s.paused)) {
		s.resume(profile)
	}
}

// checkHalted requires that nothing of a paused profile runs or has been started since the pause.
func (s *soak) checkHalted(profile string) {
	s.Hermes(s.t, "-p", profile, "sandbox", "exec", "--", "true").Exits(sandbox.ExitSandbox).Says("is paused")
	if gateway := s.service(paths.GatewayService(profile)); !gateway.ProfilePaused || gateway.PID != 0 {
		s.t.Errorf("%s is paused, and its gateway is %+v", profile, gateway)
	}
	for _, container := range s.Sandboxes(s.t) {
		if container.Profile == profile && (container.State == "running" || container.State == "paused") {
			s.t.Errorf("%s is paused, and the sandbox of its task %s is %s", profile, container.Task, container.State)
		}
	}
	s.checkNoRunSince(profile, s.paused[profile])
}
