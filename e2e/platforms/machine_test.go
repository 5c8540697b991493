//go:build e2e

// Package platforms tests on what the local engine is not: current Docker and Podman, cgroup v2, systemd,
// arm64 and Kubernetes. `make test-platforms` runs it, and scripts/platform makes its machines.
package platforms

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
)

func TestPlatform(t *testing.T) {
	platforms := map[string]func(*testing.T){
		"apptainer":      testApptainer,
		"docker-current": testDockerCurrent,
		"podman":         testPodman,
		"arm64":          testArm64,
		"kubernetes":     testKubernetes,
		"vm":             testVM,
	}
	names := slices.Sorted(maps.Keys(platforms))
	switch chosen := os.Getenv("E2E_PLATFORM"); {
	case chosen == "":
		t.Skip("make test-platforms runs it")
	case platforms[chosen] != nil:
		names = []string{chosen}
	case chosen != "all":
		t.Fatalf("there is no platform %q; set PLATFORM to one of %s", chosen, strings.Join(names, ", "))
	}
	for _, name := range names {
		t.Run(name, platforms[name])
	}
}

// stepTimeout allows for making a machine's image, and for a VM on a busy host.
const stepTimeout = 30 * time.Minute

// run runs a program on the host, in the top folder of the repository.
func run(t *testing.T, argv ...string) harness.Result {
	t.Helper()
	p := harness.Spawn(t, "env", append([]string{"-C", harness.Root()}, argv...)...)
	p.CloseInput()
	return p.WaitUpTo(stepTimeout)
}

// account is a user on a machine. The machine has root, alice in the group docker, and bob for a rootless engine.
type account struct{ machine, name string }

// startMachine runs `scripts/platform VERB` and returns root there. The machine is removed when the test ends.
func startMachine(t *testing.T, verb string, switches ...string) account {
	t.Helper()
	root := account{machine: harness.Name(), name: "root"}
	t.Cleanup(func() { run(t, "scripts/platform", "down", root.machine) })
	run(t, append([]string{"scripts/platform", verb, root.machine}, switches...)...).OK()
	return root
}

func (a account) as(name string) account { return account{machine: a.machine, name: name} }

// sh runs a script, which ends at the first command that fails.
func (a account) sh(t *testing.T, script string) harness.Result {
	t.Helper()
	return run(t, "scripts/platform", "sh", a.machine, a.name, "set -e; "+script)
}

// waitFor repeats a script until it succeeds.
func (a account) waitFor(t *testing.T, script string) {
	t.Helper()
	harness.Eventually(t, "this succeeds: "+script, func() bool { return a.sh(t, script).Code == 0 })
}

// copyIn copies a file from the host into /tmp, and returns its path there.
func (a account) copyIn(t *testing.T, file string) string {
	t.Helper()
	path := "/tmp/" + filepath.Base(file)
	run(t, "sh", "-c", `scripts/platform sh "$0" "$1" "cat >$2" <"$3"`, a.machine, a.name, path, file).OK()
	return path
}

// load copies an image from the host to this user's engine, and gives it a tag there.
func (a account) load(t *testing.T, image, tag string) {
	t.Helper()
	run(t, "scripts/platform", "load", a.machine, a.name, image).OK()
	a.sh(t, "docker tag "+image+" "+tag).OK()
}

// e2e runs the tests of a folder of e2e/ on the machine.
func (a account) e2e(t *testing.T, folder string, flags ...string) {
	t.Helper()
	result := run(t, append([]string{"scripts/platform", "e2e", a.machine, folder, "-test.v"}, flags...)...)
	if result.Code != 0 || !strings.Contains(result.Stdout, "--- PASS") {
		t.Fatalf("e2e/%s failed, or ran no test:\n%s%s", folder, result.Stdout, result.Stderr)
	}
	t.Logf("e2e/%s: %d passed, %d skipped", folder, strings.Count(result.Stdout, "\n--- PASS"), strings.Count(result.Stdout, "\n--- SKIP"))
}
