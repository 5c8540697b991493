//go:build e2e

package soak_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
)

func (s *soak) commandGateway() {
	s.command(s.quietProfile(), s.anyAction())
}

func (s *soak) anyAction() control.Action {
	return pick(s.random, []control.Action{control.Start, control.Restart, control.Stop, control.Stop})
}

// command does not wait for the outcome, so that the next fault hits the gateway while it starts or stops.
func (s *soak) command(profile string, action control.Action) {
	s.note("%s the gateway of %s", action, profile)
	_, err := s.containerRun.control.Do(s.requestContext(), paths.GatewayService(profile), action, false)
	if s.isPaused(profile) && action != control.Stop {
		if !refused(err, control.CodeProfilePaused) {
			s.t.Errorf("%s is paused, and %s gave: %v", profile, action, err)
		}
		return
	}
	s.wanted[profile] = action != control.Stop
	if s.disk.full && refused(err, control.CodeIntentNotSaved) {
		s.unsaved[profile] = true
		return
	}
	harness.Must(s.t, err)
	delete(s.unsaved, profile)
}

// checkBoot checks the first promise: a boot does what was last asked of each gateway.
func (s *soak) checkBoot() {
	var found map[string]bool
	s.await(func() error {
		found = map[string]bool{}
		for _, service := range s.status().Services {
			if service.Profile != "" {
				found[service.Profile] = service.Wanted == "up"
			}
		}
		return sameNames(slices.Collect(maps.Keys(found)), slices.Collect(maps.Keys(s.wanted)))
	})
	for profile, up := range found {
		if gateway := s.service(paths.GatewayService(profile)); gateway.ProfilePaused != s.isPaused(profile) {
			s.t.Errorf("after the boot, %s is %s", profile, either(gateway.ProfilePaused, "paused", "no longer paused"))
		}
		if s.isPaused(profile) {
			// Its intent shows only after a resume, where the model still holds it.
			found[profile] = profiles.Volume(s.Data.Dir).At(profile).Plan(false).Start
			up = found[profile]
		}
		if up != s.wanted[profile] && !s.unsaved[profile] {
			s.t.Errorf("the boot wants the gateway of %s %s, against the last command", profile, either(up, "up", "down"))
		}
	}
	s.wanted = found
	clear(s.unsaved)
}

// checkIntentsGetSaved requires that an intent which a full disk rejected is saved once there is room.
func (s *soak) checkIntentsGetSaved() {
	for profile := range s.unsaved {
		s.await(func() error {
			if profiles.Volume(s.Data.Dir).At(profile).Plan(false).Start != s.wanted[profile] {
				return fmt.Errorf("the intent of %s is not saved", profile)
			}
			return nil
		})
	}
	clear(s.unsaved)
}

// checkServices waits until the services are those of the model, each running or stopped as it should be.
func (s *soak) checkServices() {
	want := map[string]string{counter: "running"}
	for _, name := range s.config.extraNames() {
		want[name] = "running"
	}
	if !s.config.noSchedule {
		want[scheduled] = "scheduled"
	}
	for profile, up := range s.wanted {
		want[paths.GatewayService(profile)] = either(up, "running", "stopped")
	}
	s.await(func() error {
		var names []string
		var problems []error
		for _, service := range s.status().Services {
			names = append(names, service.Name)
			if state, known := want[service.Name]; known && service.State != state {
				problems = append(problems, fmt.Errorf("%s is %s (%s), want %s", service.Name, service.State, service.Reason, state))
			}
		}
		return errors.Join(append(problems, sameNames(names, slices.Collect(maps.Keys(want))))...)
	})
}

func sameNames(got, want []string) error {
	without := func(these, those []string) []string {
		return slices.DeleteFunc(slices.Clone(these), func(name string) bool { return slices.Contains(those, name) })
	}
	if missing, extra := without(want, got), without(got, want); len(missing)+len(extra) > 0 {
		return fmt.Errorf("the supervisor lacks %v, and should not have %v", missing, extra)
	}
	return nil
}
