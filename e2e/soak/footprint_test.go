//go:build e2e

package soak_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/paths"
)

// These margins allow for the Go runtime, which never ends threads and returns memory lazily.
const (
	spareThreads = 4
	spareKiB     = 3 << 10
	// idleProcesses are the gateways, the counter and PID 1.
	idleProcesses = profileCount + 2
	// idleContainers are the busy sandboxes, the one for checkpoints and the sleeper's.
	idleContainers = boxCount + 2
)

// footprint is the install's resource use. All fields but the last two are PID 1's.
type footprint struct{ memoryKiB, threads, descriptors, processes, containers int }

// rest brings the install to a known state: only the permanent profiles, all running.
func (s *soak) rest() {
	s.await(func() error {
		if s.guest.step == 0 {
			return nil
		}
		s.churn()
		return fmt.Errorf("the guest is at step %d", s.guest.step)
	})
	s.resumeAll()
	s.applyConfig(config{template: s.config.template, noSchedule: true})
	for i := range profileCount {
		if name := profileName(i); !s.wanted[name] {
			s.command(name, control.Start)
		}
	}
	s.checkRecovery()
}

// idleFootprint takes the lowest descriptor count of several samples, since each request briefly holds one.
func (s *soak) idleFootprint() footprint {
	s.rest()
	least := s.measure()
	for range 5 {
		least.descriptors = min(least.descriptors, s.measure().descriptors)
	}
	s.note("at rest: %+v", least)
	return least
}

func (s *soak) checkFootprint(before footprint) {
	s.rest()
	var now footprint
	s.await(func() error {
		now = s.measure()
		if now.memoryKiB > before.memoryKiB+spareKiB || now.threads > before.threads+spareThreads ||
			now.descriptors > before.descriptors || now.processes != idleProcesses || now.containers != idleContainers {
			return fmt.Errorf("the install began with %+v and ends with %+v", before, now)
		}
		return nil
	})
	s.note("at rest: %+v, after %+v", now, before)
}

func (s *soak) measure() footprint {
	f := footprint{descriptors: s.descriptors(), containers: len(s.Sandboxes(s.t))}
	status, err := os.ReadFile(s.containerRun.proc + "/status")
	harness.Must(s.t, err)
	for name, value := range map[string]*int{"RssAnon:": &f.memoryKiB, "Threads:": &f.threads} {
		_, rest, _ := strings.Cut(string(status), name)
		_, err := fmt.Sscan(rest, value)
		harness.Must(s.t, err)
	}
	processes, _ := filepath.Glob(s.containerRun.proc + "/root/proc/[0-9]*") // The pattern is well formed.
	f.processes = len(processes)
	return f
}

// descriptors leaves out one open log file for each service, because a log is opened only by its first line.
func (s *soak) descriptors() (count int) {
	logs := map[string]bool{paths.SupervisorLogs("/opt/data"): true, paths.ServiceLogs("/opt/data", counter): true}
	for profile := range s.wanted {
		logs[paths.GatewayLogs("/opt/data", profile)] = true
	}
	open, err := os.ReadDir(s.containerRun.proc + "/fd")
	harness.Must(s.t, err)
	for _, fd := range open {
		target, err := os.Readlink(s.containerRun.proc + "/fd/" + fd.Name())
		if dir := filepath.Dir(target); logs[dir] {
			delete(logs, dir)
		} else if err == nil {
			count++
		}
	}
	return count
}
