//go:build e2e

package soak_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
)

// faults returns one round of faults, except those that end PID 1. A toggle is listed twice, to turn it on
// and off.
func (s *soak) faults() []func() {
	return slices.Concat(
		slices.Repeat([]func(){s.commandGateway}, 12),
		slices.Repeat([]func(){s.killGateway, s.churn}, 3),
		slices.Repeat([]func(){s.toggleDisk, s.toggleReader, s.hitSandbox, s.editConfig, s.plantLink, s.wakeSleeper}, 2),
		[]func(){s.killBusyGateway, s.breakConfig, s.editSettings, s.reap, s.editRules},
		[]func(){s.togglePauseOfBusyProfile, s.togglePauseOfAnyProfile, s.killSleepersGateway, s.reapSleeper},
	)
}

func (s *soak) killGateway()     { s.kill(s.quietProfile()) }
func (s *soak) killBusyGateway() { s.kill(pick(s.random, s.boxes).profile) }

// quietProfile picks one of the permanent profiles that have no sandbox.
func (s *soak) quietProfile() string {
	return profileName(firstQuiet + s.random.IntN(profileCount-firstQuiet))
}

func (s *soak) kill(profile string) {
	s.note("kill -9 the gateway of %s", profile)
	if _, err := s.containerRun.control.Signal(s.requestContext(), paths.GatewayService(profile), "KILL"); !refused(err, control.CodeNotRunning) {
		harness.Must(s.t, err)
	}
}

func refused(err error, code string) bool {
	refusal, ok := errors.AsType[*control.Error](err)
	return ok && refusal.Code == code
}

func (s *soak) toggleReader() {
	if s.containerRun.stdout.stuck {
		s.note("the reader of stdout goes on")
		s.containerRun.stdout.resume()
		return
	}
	s.note("the reader of stdout is stuck")
	s.containerRun.stdout.pause()
	harness.Must(s.t, s.containerRun.feed.send(burst))
}

// disk is a data volume that is a small file system of its own, so that it can be filled.
type disk struct {
	*harness.Data
	full bool
}

const ballast = "ballast"

func newDisk(t *testing.T) *disk {
	data := harness.BindData(t)
	harness.Must(t, syscall.Mount("soak", data.Dir, "tmpfs", 0, fmt.Sprintf("size=64m,mode=755,uid=%d,gid=%[1]d", serviceUID)))
	t.Cleanup(func() { harness.Must(t, syscall.Unmount(data.Dir, syscall.MNT_DETACH)) })
	return &disk{Data: data}
}

func (s *soak) toggleDisk() {
	if s.disk.full {
		s.makeRoom()
		return
	}
	s.note("the disk is full")
	s.disk.full = true
	s.Data.Write(s.t, ballast, "")
	file, err := os.OpenFile(s.Data.Path(ballast), os.O_WRONLY, 0)
	harness.Must(s.t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		s.t.Fatal(err)
	}
	harness.Must(s.t, s.containerRun.feed.send(burst))
}

func (s *soak) makeRoom() {
	if s.disk.full {
		s.note("the disk has room")
		harness.Must(s.t, os.Remove(s.Data.Path(ballast)))
		s.disk.full = false
		s.checkIntentsGetSaved()
	}
}

// config is the drop-in file in force.
type config struct {
	// extras has a bit for each extra service.
	extras int
	// A new revision restarts the extra services, and a new template every gateway.
	revision, template int
	noSchedule         bool
}

const maxExtras = 4

func (c config) extraNames() (names []string) {
	for i := range maxExtras {
		if c.extras&(1<<i) != 0 {
			names = append(names, fmt.Sprint("extra-", i))
		}
	}
	return names
}

// text returns the file. Only the counter logs to stdout, so every line lost there is the counter's.
func (c config) text() string {
	text := fmt.Sprintf(`logs: {console: false}
gateway: {env: {TEMPLATE: "%d"}}
services:
  dashboard: null
  %s: {command: "exec cat 0<>/feed", logs: {console: true, keep: 100}}
`, c.template, counter)
	if !c.noSchedule {
		text += scheduledService
	}
	for _, name := range c.extraNames() {
		text += fmt.Sprintf("  %s: {command: \"echo revision %d; sleep infinity & wait\"}\n", name, c.revision)
	}
	return text
}

func (s *soak) editConfig() {
	next := config{extras: s.random.IntN(1 << maxExtras), revision: s.config.revision + 1, template: s.config.template}
	if s.random.IntN(8) == 0 {
		next.template++
	}
	s.applyConfig(next)
}

func (s *soak) applyConfig(next config) {
	s.note("edit the configuration: %+v", next)
	s.config = next
	s.WriteConfig(s.t, next.text())
	if s.random.IntN(2) == 0 { // Otherwise the supervisor must notice the change by itself.
		_, err := s.containerRun.control.Reload(s.requestContext())
		harness.Must(s.t, err)
	}
}

// breakConfig leaves a mistake in the file until the next edit or boot. The services must stay as they are.
func (s *soak) breakConfig() {
	mistake := pick(s.random, []string{"services: [", "services: {new: {comand: x}}", "services: {new: {command: x, needs: [new]}}", "data_dir: /tmp"})
	s.note("break the configuration: %s", mistake)
	_, err := s.containerRun.control.Reload(s.requestContext()) // The last edit may not have been noticed yet.
	if !refused(err, control.CodeBadConfig) {
		harness.Must(s.t, err)
	}
	s.WriteConfig(s.t, mistake)
	if _, err := s.containerRun.control.Reload(s.requestContext()); !refused(err, control.CodeBadConfig) || s.status().ConfigError == "" {
		s.t.Errorf("the mistake was not refused and shown in the status: %v", err)
	}
}

// guest is a temporary profile. Each one has new names, so that any state kept by name shows up as a leak.
type guest struct{ number, step int }

// churn takes the guest profile through its next step. A step that fails on a full disk must have changed
// nothing.
func (s *soak) churn() {
	first, second := fmt.Sprint("guest-", s.guest.number), fmt.Sprint("renamed-", s.guest.number)
	// The guest's name before and after each step, if it has one.
	steps := []struct{ command, before, after string }{
		{"profile create " + first + " --clone-from " + s.boxes[undoBox].profile, "", first},
		{"-p " + first + " sandbox exec -- 'echo work > work'", first, first},
		{"profile rename " + first + " " + second, first, second},
		{"profile delete " + second, second, ""},
		{"profile restore " + second, "", second},
		{"profile delete --purge " + second, second, ""},
	}
	step, action := steps[s.guest.step], s.anyAction()
	if step.before != "" {
		s.command(step.before, action)
	}
	s.note("hermes %s", step.command)
	result := s.Sh(s.t, "hermes "+step.command)
	noSecret(s.t, "a command's output", result.Stdout+result.Stderr)
	// Stopping a gateway also ends its commands.
	if result.Code != 0 && s.disk.full || result.Code == sandbox.ExitSandbox {
		s.note("it failed: %s", result.Stderr)
		return
	}
	result.OK()
	if step.after != step.before {
		if step.after != "" {
			s.wanted[step.after] = s.wanted[step.before] // A created or restored profile is stopped.
		}
		delete(s.wanted, step.before)
		delete(s.unsaved, step.before)
	}
	if s.guest.step++; s.guest.step == len(steps) {
		s.guest = guest{number: s.guest.number + 1}
	}
}
