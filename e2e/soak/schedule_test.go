//go:build e2e

package soak_test

import (
	"fmt"
	"time"

	"hermes-supervisor/internal/profiles"
)

const (
	scheduled        = "tick"
	scheduledProfile = profiles.Default
	overlapMark      = "overlap"
	// A run outlasts the period, so every other one is due while the lock is held.
	scheduledService = "  " + scheduled + ": {schedule: '@every 1s', profile: " + scheduledProfile +
		", command: 'flock -n -E 7 /tmp/tick sleep 1.3 || [ $? != 7 ] || : >/opt/data/" + overlapMark + "'}\n"
)

// checkSchedule requires that runs go on, and that no two have overlapped.
func (s *soak) checkSchedule() {
	if s.config.noSchedule {
		return
	}
	since := time.Now()
	s.await(func() error {
		for _, service := range s.status().Services {
			if run := service.LastRun; service.Name == scheduled && run != nil && run.Ended.After(since) && !run.Failed {
				return nil
			}
		}
		return fmt.Errorf("no run of %s succeeds", scheduled)
	})
	if s.Data.Exists(overlapMark) {
		s.t.Errorf("two runs of %s overlapped", scheduled)
	}
}

func (s *soak) checkNoRunSince(profile string, paused time.Time) {
	for _, service := range s.status().Services {
		if run := service.LastRun; service.Name == scheduled && profile == scheduledProfile && run != nil && run.Started.After(paused) {
			s.t.Errorf("%s was paused at %v, and %s ran at %v", profile, paused, scheduled, run.Started)
		}
	}
}
