//go:build e2e

package platforms

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// Each case has a machine of its own, so they run side by side.
func testDockerCurrent(t *testing.T) {
	// The two that are left out start engines of their own.
	beside(t, "the engine's tests", func(t *testing.T) {
		startMachine(t, "up").e2e(t, "engine", "-test.skip=TestARestartOfTheEngineThatRunsUs|TestPodmansSocket")
	})
	beside(t, "overlay2", func(t *testing.T) {
		alice := startMachine(t, "up").as("alice")
		t.Log(alice.sh(t, "docker --version; docker compose version; docker buildx version").OK())
		alice.sh(t, "docker info --format '{{.Driver}}'").Prints("overlay2")

		t.Run("a failed pull gives its reason", func(t *testing.T) { failedPull(t, alice) })
		t.Run("the README, built by BuildKit with no Go", func(t *testing.T) {
			alice.load(t, harness.StandIn(t, "go"), dockerfileDefault(t, "GO_IMAGE"))
			alice.load(t, harness.DebianImage(t), dockerfileDefault(t, "BASE_IMAGE"))
			in := followReadme(t, alice, "make up")
			in.purges(t)
			in.leavesNothing(t)
		})
	})

	beside(t, "containerd store", func(t *testing.T) {
		root := startMachine(t, "up", "containerd")
		alice := root.as("alice")
		alice.sh(t, "docker info --format '{{.DriverStatus}}'").Says("io.containerd.snapshotter")
		alice.load(t, harness.Image(), image)
		in := followReadme(t, alice, makeUpLoaded)

		t.Run("a disk limit is reported", func(t *testing.T) {
			in.coder(t, "config set terminal.container_disk 100").OK()
			in.coder(t, "sandbox reset").OK()
			in.exec(t, "true").OK()
			in.coder(t, "sandbox status").Exits(0).Says("container_disk")
		})
		t.Run("export and purge work after a rebuild", func(t *testing.T) {
			alice.sh(t, "docker rmi "+harness.Image()+" >&2 || true; printf 'FROM "+image+"\\nLABEL rebuilt=1' | docker build --tag "+image+" -").OK()
			in.exec(t, "mkdir -m 700 /workspace/private; touch /workspace/private/f").OK()
			in.sh(t, in.command+" profile export coder").OK()
			in.purges(t)
		})
		in.leavesNothing(t)
	})

	beside(t, "rootless", func(t *testing.T) { readmeRootless(t, startMachine(t, "up", "rootless").as("bob")) })
	beside(t, "userns-remap", func(t *testing.T) { readmeUnderRemap(t, startMachine(t, "up", "userns-remap").as("alice")) })
	// These follow docs/engines.md with `docker run`.
	beside(t, "docker run under userns-remap", testRemap)
	beside(t, "docker run, rootless", testRootlessRun)
	beside(t, "docker run with containerd and live-restore", testStoreAndRestore)

	beside(t, "live-restore", func(t *testing.T) {
		root := startMachine(t, "up", "live-restore")
		alice := root.as("alice")
		alice.load(t, harness.Image(), image)
		alice.sh(t, "mkdir ~/.hermes; docker run --detach --name hermes -v ~/.hermes:/opt/data "+
			"-v /var/run:/host/run:ro -e DOCKER_HOST=unix:///host/run/docker.sock "+image).OK()
		in := inContainer(alice)
		in.firstCommands(t)
		root.sh(t, "engine restart").OK()
		in.exec(t, "cat /workspace/app/f").Prints("hi")
		in.purges(t)
	})
}

func beside(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func readmeRootless(t *testing.T, user account) {
	user.sh(t, "docker info --format '{{.SecurityOptions}}'").Exits(0).Says("name=rootless")
	user.load(t, harness.Image(), image)
	in := followReadme(t, user, makeUpLoaded)
	in.writesAsTheUser(t, "~/.hermes")
	in.purges(t)
	in.leavesNothing(t)
}

func readmeUnderRemap(t *testing.T, user account) {
	user.sh(t, "docker info --format '{{.SecurityOptions}}'").Exits(0).Says("name=userns")
	user.load(t, harness.Image(), image)
	in := followReadme(t, user, makeUpLoaded)
	in.purges(t)
	in.leavesNothing(t)
}

func dockerfileDefault(t *testing.T, argument string) string {
	t.Helper()
	return run(t, "sed", "-n", "s/^ARG "+argument+"=//p", "Dockerfile").OK()
}

// failedPull asks an empty registry on the machine's loopback for a base.
func failedPull(t *testing.T, user account) {
	user.sh(t, `echo '{version: "0.1", http: {addr: "127.0.0.1:5000"}, storage: {inmemory: {}}}' >~/registry.yml
		setsid docker-registry serve ~/registry.yml >~/registry.log 2>&1 </dev/null &`).OK()
	user.waitFor(t, "grep 'listening on' ~/registry.log")
	result := user.sh(t, "cd /src; make up GO_IMAGE=127.0.0.1:5000/go").Exits(2).Says("cannot pull 127.0.0.1:5000/go", "manifest unknown", "needs Go")
	if strings.Contains(result.Stderr, "sudo") {
		t.Errorf("it went on to sudo: %v", result)
	}
}
