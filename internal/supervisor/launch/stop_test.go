package launch_test

import (
	"cmp"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch/launchtest"
	"hermes-supervisor/internal/testutil/check"
)

// worker cleans up after TERM, with a child that a second signal would end. $1 replaces its trap.
const worker = `#!/bin/sh
trap "${1-sleep 0.2 && touch cleaned; exit}" TERM
echo $$ >pid.new; mv pid.new pid
while :; do sleep 0.05; done
`

// workerSpec returns a service whose shell line starts ./w, and a function that reports whether a file exists beside that.
func workerSpec(t *testing.T, line string) (spec *services.Spec, has func(name string) bool) {
	t.Helper()
	spec = launchtest.Spec("a", line)
	spec.Process.Dir = t.TempDir()
	syscall.ForkLock.RLock() // A child that is forked now would keep the script open for writing.
	defer syscall.ForkLock.RUnlock()
	check.Must(t, os.WriteFile(filepath.Join(spec.Process.Dir, "w"), []byte(worker), 0o755))
	return spec, func(name string) bool {
		_, err := os.Stat(filepath.Join(spec.Process.Dir, name))
		return err == nil
	}
}

func TestAStopReachesAndWaitsForWhatTheMainProcessStarted(t *testing.T) {
	down := services.Want{Name: "a", Action: services.ActionDown, Reason: "asked"}
	for name, c := range map[string]struct {
		line string
		keep bool
		stop services.Event
		// signal, if set, is the stop signal.
		signal syscall.Signal
	}{
		"after cd":                               {line: "cd . && ./w; true", stop: down},
		"in a pipeline":                          {line: "./w 2>/dev/null | cat", stop: down},
		"in the background":                      {line: "./w & wait", stop: down},
		"in another process group":               {line: "bash -c 'set -m; ./w & wait'; true", stop: down},
		"the stop signal by hand":                {line: "./w; true", stop: services.Send{Name: "a", Signal: syscall.SIGTERM}},
		"a kept group at shutdown":               {line: "./w; true", keep: true, stop: services.Shutdown{}},
		"a kept group, with another stop signal": {line: "./w; true", keep: true, stop: services.Shutdown{}, signal: syscall.SIGUSR1},
		"a job that ignores the stop signal":     {line: "./w & exec sleep 1000", stop: down, signal: syscall.SIGQUIT},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec, has := workerSpec(t, c.line)
			spec.Process.KeepGroup, spec.Stop.Signal = c.keep, cmp.Or(c.signal, syscall.SIGTERM)
			rig := launchtest.Start(t, nil)
			rig.Apply(spec)
			check.Eventually(t, "the worker", func() bool { return has("pid") })
			rig.Loop.Post(c.stop)
			rig.Await("a", func(s services.Status) bool { return s.LastExit != nil })
			check.Equal(t, has("cleaned"), true)
		})
	}
}

func TestWhatIgnoresTheSignalIsKilledAtTheTimeout(t *testing.T) {
	spec, has := workerSpec(t, `bash -c 'set -m; ./w "" & wait'; true`)
	spec.Stop.Timeout = 200 * time.Millisecond
	spec.Finish = &services.Finish{Command: []string{"sh", "-c", "kill -0 $(cat pid) || touch gone"}}
	rig := launchtest.Start(t, nil)
	rig.Apply(spec)
	check.Eventually(t, "the worker", func() bool { return has("pid") })
	rig.Loop.Post(services.Want{Name: "a", Action: services.ActionDown, Reason: "asked"})
	rig.AwaitState("a", services.Stopped)
	check.Equal(t, has("gone"), true)
}

func TestWhatAFinishCommandLeavesGetsTERMAndTime(t *testing.T) {
	spec, has := workerSpec(t, "true")
	spec.Finish = &services.Finish{Command: []string{"sh", "-c", "./w & until test -e pid; do sleep 0.02; done"}, Timeout: check.Timeout}
	rig := launchtest.Start(t, nil)
	rig.Apply(spec)
	rig.AwaitState("a", services.Done)
	check.Equal(t, has("cleaned"), true)
}

func TestAStopSparesAKeptGroupAndAnotherSession(t *testing.T) {
	for line, keep := range map[string]bool{"./w; true": true, "setsid ./w; true": false} {
		spec, has := workerSpec(t, line)
		spec.Process.KeepGroup = keep
		rig := launchtest.Start(t, nil)
		rig.Apply(spec)
		check.Eventually(t, "the worker", func() bool { return has("pid") })
		rig.Loop.Post(services.Want{Name: "a", Action: services.ActionDown, Reason: "asked"})
		rig.AwaitState("a", services.Stopped)
		check.Equal(t, has("cleaned"), false)

		end := launchtest.Spec("end", "kill $(cat pid)")
		end.Process.Dir = spec.Process.Dir
		rig.Apply(end)
		check.Eventually(t, "the worker to answer", func() bool { return has("cleaned") })
	}
}
