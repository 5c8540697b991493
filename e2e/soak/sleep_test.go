//go:build e2e

package soak_test

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
)

// The sleeper is a profile whose sandbox is seldom used. No fault removes or replaces that container, so what is
// installed in it must last through every sleep, pause, reaping and boot.
var sleeper = profileName(boxCount)

const sleeperSettings = "terminal: {docker_network: false, container_disk: 0, idle_stop: 1s}\n"

func (s *soak) killSleepersGateway() { s.kill(sleeper) }

func (s *soak) reapSleeper() {
	s.note("reap the sandboxes of %s", sleeper)
	// This fails if another fault has hit the gateway. What matters is what it leaves alone.
	_, _ = s.containerRun.gateway(sleeper).Reap(s.requestContext(), sandbox.ReapOptions{All: true, OlderThan: new(time.Duration)})
}

// wakeSleeper may fail under another fault. checkSleep repeats it when there is none.
func (s *soak) wakeSleeper() {
	s.note("wake the sandbox of %s: %v", sleeper, s.wake())
}

func (s *soak) wake() error {
	line := "cat /usr/local/package"
	if s.tally.wakes == 0 {
		line = "echo installed | tee /usr/local/package"
	}
	var output strings.Builder
	_, err := s.containerRun.gateway(sleeper).Exec(s.requestContext(), sandbox.Command{Line: line}, sandbox.Streams{Stdout: &output, Stderr: &output})
	if err != nil {
		return err
	}
	s.tally.wakes++
	if output.String() != "installed\n" {
		s.t.Errorf("the sandbox of %s lost its package: %q", sleeper, output.String())
	}
	return nil
}

// checkSleep requires that the sandbox wakes with all that it had, and then falls asleep by itself.
func (s *soak) checkSleep() {
	s.await(s.wake)
	s.await(func() error {
		status, err := s.containerRun.gateway(sleeper).Status(s.requestContext(), "")
		if err != nil || !status.Sleeping {
			return errors.Join(fmt.Errorf("the sandbox of %s is %s and does not sleep", sleeper, status.State), err)
		}
		return nil
	})
}
