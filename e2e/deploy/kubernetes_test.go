//go:build e2e

// Package deploy runs what is in deploy/.
package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
)

// pod is what deploy/manifest prints.
type pod struct {
	Flags                        []string
	FSGroup                      int
	Claims, EmptyDirs, Secrets   []string
	Startup, Liveness, Readiness []string
}

// podOptions returns the manifest's pod, and how to run it on a new claim with these files as its Secret.
func podOptions(t *testing.T, secret map[string]string) (pod, harness.Options) {
	t.Helper()
	module := filepath.Join(harness.Root(), "deploy", "manifest")
	p := harness.JSON[pod](harness.Command(t, nil, "go", "run", "-C", module, ".", "../kubernetes.yaml").Exits(0))

	o := harness.Options{NoData: true, ImageDropIns: true, Files: make(map[string]string), Flags: p.Flags}
	// The kubelet leaves root as a volume's owner, and makes it writable by the pod's group. It outlives a
	// container.
	mount := func(path string, mode os.FileMode) string {
		dir := t.TempDir()
		harness.Must(t, os.Chown(dir, 0, p.FSGroup))
		harness.Must(t, os.Chmod(dir, os.ModeSetgid|mode))
		o.Flags = append(o.Flags, "-v", dir+":"+path)
		return dir
	}
	harness.Must(t, os.Mkdir(filepath.Join(mount(p.Claims[0], 0o775), "lost+found"), 0o700))
	for _, path := range p.EmptyDirs {
		mount(path, 0o777)
	}
	for name, text := range secret {
		o.Files[filepath.Join(p.Secrets[0], name)] = text
	}
	return p, o
}

func TestThePodKeepsItsGatewaysUnderTheManifestsRestrictions(t *testing.T) {
	t.Parallel()
	p, options := podOptions(t, nil)
	c := harness.Start(t, options)
	c.Exec(t, p.Startup...).OK()
	c.Exec(t, "cat", "/proc/1/status").Says("Uid:\t10000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	c.Exec(t, "touch", "/var/tmp/x").Exits(1).Says("Read-only")

	c.Hermes(t, "profile", "create", "coder").OK()
	c.Hermes(t, "-p", "coder", "gateway", "start").OK()
	c.Kill(t)
	c.Start(t)
	c.WaitState(t, "gateway-coder", "running")
	harness.Eventually(t, "the pod is ready", func() bool { return c.Exec(t, p.Readiness...).Code == 0 })

	// A gateway that keeps dying is no reason to restart the others.
	harness.Eventually(t, "the pod is not ready", func() bool {
		if pid := c.Service(t, "gateway-coder").PID; pid != 0 {
			c.Sh(t, fmt.Sprint("kill -KILL ", pid))
		}
		return c.Exec(t, p.Readiness...).Code != 0
	})
	c.Exec(t, p.Liveness...).OK()
	if code := c.Stop(t); code != 0 {
		t.Errorf("it ended with %d, not in order within the grace period", code)
	}
}

func TestCommandsFindASupervisorThatCouldNotWriteTheMountedRunFolder(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Data: harness.VolumeData(t), Flags: []string{"--user", "10000", "--tmpfs", "/run/hermes:mode=755"}})
	c.WaitState(t, "gateway-default", "running")
	c.Exec(t, "ls", "/dev/shm/hermes").Says("control.sock")
}

func TestThePodRunsSandboxesOnAnEngineElsewhere(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	flags, certificates := secondengine.TLS(t, "192.0.2.1")
	engine, image := secondengine.Start(t, append(flags, "--iptables=false")...), harness.BusyboxImage(t)
	engine.Load(t, image)

	_, options := podOptions(t, certificates)
	options.Env = []string{"DOCKER_HOST=tcp://192.0.2.1:2376", "TERMINAL_DOCKER_IMAGE=" + image}
	c := harness.Start(t, options)
	pid, err := strconv.Atoi(c.Inspect(t, "{{.State.Pid}}"))
	harness.Must(t, err)
	engine.Link(t, "192.0.2.1/30", pid, "192.0.2.2/30")

	c.WaitState(t, "gateway-default", "running")
	c.Hermes(t, "sandbox", "exec", "--", "echo hi > f; cat /workspace/f").Prints("hi")
	engine.Docker(t, "ps", "--format", `{{.Label "hermes-profile"}}`).Prints("default")
}
