//go:build e2e

package soak_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
)

const (
	profileCount = 50
	// The first few profiles have busy sandboxes. One of those also takes checkpoints, and one has egress rules.
	boxCount, undoBox, egressBox = 3, 1, 2
	// After them comes the sleeper, and then the profiles that have no sandbox.
	firstQuiet = boxCount + 1
	serviceUID = 10000
	// answerLimit is the timeout for a request to PID 1. It is generous, for a busy machine.
	answerLimit = 30 * time.Second
)

func profileName(i int) string {
	if i == 0 {
		return profiles.Default
	}
	return fmt.Sprintf("p%02d", i)
}

// inProfile is the path of a profile's file, from the top of the volume.
func inProfile(profile, file string) string {
	return filepath.Join(profiles.Volume(".").At(profile).Home, file)
}

// install makes the volume, the container and the bystander, and does not boot.
func install(t *testing.T, random *rand.Rand) *soak {
	s := &soak{
		t: t, random: random, disk: newDisk(t), victim: newVictim(t), bystander: newBystander(t),
		feedPath: newFIFO(t), stdoutPath: newFIFO(t), wanted: map[string]bool{}, unsaved: map[string]bool{},
		paused: map[string]time.Time{}, site: newSite(t, profileName(egressBox)),
		undoer: &undoer{profile: profileName(undoBox), random: rand.New(rand.NewPCG(random.Uint64(), 0))},
	}
	s.Container = harness.Create(t, harness.Options{
		Docker: true, Network: true, Data: s.disk.Data, Config: s.config.text(),
		// Docker itself always reads, so stdout goes to a pipe whose reader the test can stop.
		Flags: []string{
			"--entrypoint", "/bin/sh", "--network", s.site.network,
			"-v", s.feedPath + ":/feed", "-v", s.stdoutPath + ":/stdout", "-v", s.victim.dir + ":" + victimDir,
		},
		Command: []string{"-c", "exec /init gateway run >/stdout"},
	})
	for i := range profileCount {
		name := profileName(i)
		s.wanted[name] = i < firstQuiet || random.IntN(2) == 0
		s.Data.Write(t, inProfile(name, "gateway_state.json"), fmt.Sprintf(`{"desired_state": %q}`, either(s.wanted[name], "running", "stopped")))
		if i < boxCount {
			s.boxes = append(s.boxes, s.newBox(name))
		}
	}
	s.Data.Write(t, inProfile(sleeper, "config.yaml"), sleeperSettings)
	t.Cleanup(func() {
		if s.containerRun != nil {
			s.containerRun.release()
		}
	})
	s.began = time.Now()
	return s
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func newFIFO(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "fifo")
	harness.Must(t, errors.Join(syscall.Mkfifo(path, 0o666), os.Chmod(path, 0o666)))
	return path
}

// containerRun is one run of the container, from boot to exit, with the steady load that it is under.
type containerRun struct {
	// proc is PID 1's folder in the host's /proc.
	proc    string
	since   string
	runDir  paths.RunDir
	control *control.Client

	feed   *feed
	stdout *reader
	file   logFile

	// ending is cancelled just before the container is stopped or killed.
	ending  context.Context
	end     context.CancelFunc
	load    sync.WaitGroup
	slowest time.Duration
}

// boot starts the container, checks that it follows every intent, and puts it under load.
func (s *soak) boot() {
	s.tally.boots++
	s.WriteConfig(s.t, s.config.text()) // An invalid configuration would fail the boot.
	l := &containerRun{feed: openFeed(s.t, s.feedPath), stdout: openReader(s.t, s.stdoutPath), file: logFile{dir: s.Data.Path(counterLogs)}}
	l.ending, l.end = context.WithCancel(context.Background())
	s.containerRun = l
	harness.Docker(s.t, "start", s.Name).OK()
	inspected := s.Inspect(s.t, "{{.State.Pid}} {{.State.StartedAt}}")
	_, err := fmt.Sscan(inspected, &l.proc, &l.since)
	harness.Must(s.t, err)
	l.proc = "/proc/" + l.proc
	l.runDir = paths.RunDir(l.proc + "/root" + paths.UsualRunDir)
	l.control = control.NewClient(l.runDir.ControlSocket())
	harness.Eventually(s.t, "the supervisor answers", func() bool {
		if _, err := os.Stat(l.proc); err != nil {
			s.t.Fatalf("the container did not stay up: %s", s.Inspect(s.t, "{{.State.Status}} with {{.State.ExitCode}}"))
		}
		_, err := l.control.Status(s.requestContext())
		return err == nil
	})
	s.checkBoot()

	l.load.Go(func() { l.every(200*time.Millisecond, func() { l.probe(s.t) }) })
	l.load.Go(func() { l.every(100*time.Millisecond, func() { _ = l.feed.send(40) }) }) // A feed that stays blocked fails the next burst.
	for _, b := range s.boxes {
		l.load.Go(func() { l.every(50*time.Millisecond, func() { b.run(s.t, l) }) })
	}
	l.load.Go(func() { l.every(200*time.Millisecond, func() { s.undoer.run(s.t, l) }) })
	l.load.Go(func() { l.every(300*time.Millisecond, func() { s.site.run(s.t, l) }) })
}

// every repeats work, with a pause between, until the container's run ends.
func (l *containerRun) every(pause time.Duration, work func()) {
	for l.ending.Err() == nil {
		work()
		select {
		case <-time.After(pause):
		case <-l.ending.Done():
		}
	}
}

// probe checks the second promise: PID 1 stays up and answers.
func (l *containerRun) probe(t *testing.T) {
	ctx, cancel := context.WithTimeout(l.ending, answerLimit)
	defer cancel()
	asked := time.Now()
	if _, err := l.control.Status(ctx); err != nil && l.ending.Err() == nil {
		t.Errorf("PID 1 did not answer: %v", err)
	}
	l.slowest = max(l.slowest, time.Since(asked))
}

// release stops the load and closes the pipes, which empties them for the next run.
func (l *containerRun) release() {
	l.end()
	l.feed.pipe.Close()
	l.load.Wait()
	l.stdout.close()
}

func (s *soak) killContainer() {
	s.commandGateway() // PID 1 is killed right after it responds.
	s.note("docker kill")
	s.containerRun.end()
	s.Kill(s.t)
	s.checkAfterStop(false)
	s.boot()
}

func (s *soak) restartContainer() {
	s.shutDown()
	s.boot()
}

func (s *soak) shutDown() {
	s.note("docker stop")
	s.containerRun.end()
	// Lines that the counter has not yet printed when it is stopped must not count as lost.
	sent := s.containerRun.feed.finish()
	harness.Eventually(s.t, "the supervisor has read every line", func() bool { return s.service(counter).LogBytes == uint64(sent*lineSize) })
	if code := s.Stop(s.t); code != 0 {
		s.t.Errorf("docker stop: exit code %d", code)
	}
	s.checkAfterStop(true)
}

// checkAfterStop checks what a run of the container left behind.
func (s *soak) checkAfterStop(orderly bool) {
	s.containerRun.release()
	s.tally.slowestAnswer = max(s.tally.slowestAnswer, s.containerRun.slowest)
	messages := harness.Docker(s.t, "logs", "--since", s.containerRun.since, s.Name).Exits(0).Stderr
	noSecret(s.t, "the supervisor's messages", messages)
	s.checkLastLines(orderly, messages)
	s.checkCommands()
}

// requestContext returns the context for one request.
func (s *soak) requestContext() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *soak) status() control.Status {
	s.t.Helper()
	status, err := s.containerRun.control.Status(s.requestContext())
	harness.Must(s.t, err)
	return status
}

func (s *soak) service(name string) control.Service {
	s.t.Helper()
	service, err := s.containerRun.control.Service(s.requestContext(), name)
	harness.Must(s.t, err)
	return service
}

// await waits until look returns nil, and otherwise fails with its last error.
func (s *soak) await(look func() error) {
	s.t.Helper()
	deadline := time.Now().Add(harness.Timeout)
	for err := look(); err != nil; err = look() {
		s.stopIfBroken()
		if time.Now().After(deadline) {
			s.t.Fatalf("still, after %v: %v", harness.Timeout, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
