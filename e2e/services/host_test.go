//go:build e2e

package services

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// host runs the image's programs outside a container, as bin/supervisor is run.
type host struct{ dir string }

func newHost(t *testing.T, config string) host {
	t.Helper()
	h := host{dir: shortTempDir(t)}
	c := harness.Create(t, harness.Options{})
	harness.Docker(t, "cp", "-L", c.Name+":/init", h.path("supervisor")).OK()
	harness.Docker(t, "cp", "-L", c.Name+":/opt/hermes/libexec/hermesctl", h.path("hermesctl")).OK()
	harness.WriteFile(t, h.path("supervisor.yaml"), config)
	return h
}

func (h host) path(name string) string { return filepath.Join(h.dir, name) }

func (h host) spawn(t *testing.T, program string, args ...string) *harness.Process {
	t.Helper()
	return harness.Spawn(t, "env", append([]string{
		"SUPERVISOR_CONFIG=" + h.path("supervisor.yaml"), "SUPERVISOR_RUN_DIR=" + h.path("run"), h.path(program),
	}, args...)...)
}

func awaitGone(t *testing.T, pidText string) {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(pidText))
	harness.Must(t, err)
	harness.Eventually(t, fmt.Sprint("pid ", pid, " is gone"), func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestOutsideAContainerItEndsItsOwnTreeAndNothingElse(t *testing.T) {
	t.Parallel()
	h := newHost(t, `services: {daemon: {type: oneshot, command: "setsid -w sh -c 'sleep 600 & echo $!'"}}`)
	bystander, supervisor := harness.Spawn(t, "sleep", "600"), h.spawn(t, "supervisor")
	supervisor.Expect("\n")
	h.spawn(t, "hermesctl", "status").Wait().Exits(0).Says("daemon")
	h.spawn(t, "supervisor").Wait().Exits(1).Says("a supervisor is running already")
	supervisor.Signal(syscall.SIGTERM)
	awaitGone(t, supervisor.Wait().OK())
	if bystander.Ended() {
		t.Error("a process that it did not start was ended")
	}
	h.spawn(t, "hermesctl", "status").Wait().Exits(1).Says("the supervisor is not running")
}

func TestOutsideAContainerServicesDoNotOutliveAKilledSupervisor(t *testing.T) {
	t.Parallel()
	h := newHost(t, `services: {web: {command: "echo $$; exec sleep 600"}}`)
	for range 2 { // The second boot finds the first one's socket.
		supervisor := h.spawn(t, "supervisor")
		supervisor.Expect("\n")
		h.spawn(t, "hermesctl", "service", "start", "web").Wait().Exits(0)
		supervisor.Signal(syscall.SIGKILL)
		awaitGone(t, supervisor.Wait().Stdout)
	}
}

func TestTermAtAnyMomentOfTheBootEndsItInOrder(t *testing.T) {
	t.Parallel()
	config := "data_dir: data\ngateway: {command: [sleep, '600']}\nservices:\n"
	for i := range 200 {
		config += fmt.Sprintf("  s%d: {command: [sleep, '600']}\n", i)
	}
	h := newHost(t, config)
	for _, moment := range []string{"run/control.sock", "run/identity", "data/logs/container-boot.log"} {
		harness.Must(t, os.RemoveAll(h.path(moment)))
		supervisor := h.spawn(t, "supervisor")
		for !supervisor.Ended() { // No pause, so as to come as soon after the moment as can be.
			if _, err := os.Stat(h.path(moment)); err == nil {
				break
			}
		}
		supervisor.Signal(syscall.SIGTERM)
		logs := supervisor.Wait().Exits(0).Stderr
		if started, ended := strings.Count(logs, ": started"), strings.Count(logs, "was killed by signal TERM"); started != ended {
			t.Errorf("TERM at %s: %d started, and %d were stopped", moment, started, ended)
		}
	}
}
