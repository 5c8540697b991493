//go:build e2e

// Package soak_test keeps one install busy under seeded random faults, and compares it with a model of what
// was asked of it. SOAK_TIME and SOAK_SEED choose the run.
package soak_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
)

// soak is the install under test and the model of it. Only the test's own goroutine changes the model.
type soak struct {
	*harness.Container
	t      *testing.T
	random *rand.Rand
	began  time.Time

	containerRun *containerRun
	disk         *disk
	victim       victim
	bystander    bystander
	boxes        []*box
	site         *site
	undoer       *undoer
	// These are the host's paths of the counter's input and of the container's stdout.
	feedPath, stdoutPath string

	// wanted is the last intent requested for each profile's gateway, and unsaved marks those that a full
	// disk rejected.
	wanted, unsaved map[string]bool
	// paused has the time of each pause that is in force.
	paused map[string]time.Time
	config config
	guest  guest

	tally tally
}

// tally counts what happened during a run.
type tally struct {
	rounds, faults, boots, wakes  int
	lines, lostInFile, lostOnPipe int
	slowestAnswer                 time.Duration
}

func TestThePromisesHoldUnderRandomFaults(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_TIME"), "30s"))
	harness.Must(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), "1"), 10, 64)
	harness.Must(t, err)
	t.Logf("to repeat this run: make soak SOAK_SEED=%d SOAK_TIME=%v", seed, length)

	s := install(t, rand.New(rand.NewPCG(seed, 0)))
	s.boot()
	s.checkRecovery()
	s.runRoundsUntil(length/2, slices.Concat(s.faults(), []func(){s.killContainer, s.restartContainer}))

	// A leak shows only within one run of PID 1, and only after its buffers have been used.
	s.random = rand.New(rand.NewPCG(seed, 1)) // Reseed, so that this half does not depend on how many rounds the first had.
	s.toggleDisk()
	s.toggleReader()
	s.makeRoom()
	before := s.idleFootprint()
	s.runRoundsUntil(length, s.faults())
	s.checkFootprint(before)
	s.shutDown()
	s.report()
}

// runRoundsUntil runs rounds until the soak is this old, and at least one. A round is every fault in a random
// order, so that faults overlap, and then a check of all promises.
func (s *soak) runRoundsUntil(age time.Duration, faults []func()) {
	for {
		for _, i := range s.random.Perm(len(faults)) {
			faults[i]()
			s.tally.faults++
			s.stopIfBroken()
		}
		s.checkRecovery()
		s.tally.rounds++
		if time.Since(s.began) >= age {
			return
		}
	}
}

// checkRecovery ends the lasting faults, and then requires that everything recovers without help.
func (s *soak) checkRecovery() {
	s.note("check")
	s.makeRoom()
	s.containerRun.stdout.resume()
	s.resumeAll()
	s.checkServices()
	s.checkSandboxesWork()
	s.checkEgress()
	s.checkSleep()
	s.checkCheckpoints()
	s.checkSchedule()
	s.checkCommands()
	s.checkLinesAddUp()
	s.checkNothingGainedRoot()
	s.checkSecrets()
	s.bystander.check(s.t)
	s.stopIfBroken()
}

func (s *soak) stopIfBroken() {
	if s.t.Failed() {
		s.t.FailNow()
	}
}

func (s *soak) note(format string, args ...any) {
	s.t.Helper()
	s.t.Logf("%6.1fs %s", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s *soak) report() {
	var succeeded, lost int
	for _, b := range s.boxes {
		succeeded, lost = succeeded+b.succeeded, lost+b.lost
	}
	n := s.tally
	s.note("%d faults in %d rounds, %d boots; the slowest status took %v", n.faults, n.rounds, n.boots, n.slowestAnswer.Round(time.Millisecond))
	s.note("%d commands succeeded and %d were cut off; of %d log lines, %d were lost to the file and %d to stdout",
		succeeded, lost, n.lines, n.lostInFile, n.lostOnPipe)
	restores, _ := s.undoer.progress()
	s.note("%d checkpoints were restored and a sandbox woken %d times; %d requests got the hidden secret and %d were refused",
		restores, n.wakes, s.site.served.Load(), s.site.refused.Load())
	if n.lostInFile == 0 || n.lostOnPipe == 0 {
		s.t.Error("the full disk or the stuck reader cost no line, so the count of losses was not tested")
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
