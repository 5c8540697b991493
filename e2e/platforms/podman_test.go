//go:build e2e

package platforms

import (
	"testing"

	"hermes-supervisor/e2e/harness"
)

func testPodman(t *testing.T) {
	root := startMachine(t, "up", "podman")
	t.Log(root.sh(t, "podman --version").OK())
	in := startOnPodman(t, root)
	const sandbox = " $(podman ps --all --quiet --filter label=hermes-agent=1)"

	t.Run("a sandbox recovers", func(t *testing.T) {
		for action, notice := range map[string]string{"pause": "was paused", "stop": "had stopped", "rm --force": "was removed"} {
			root.sh(t, "podman "+action+sandbox).OK()
			in.exec(t, "cat /workspace/app/f").Says(notice).Prints("hi")
		}
	})
	t.Run("a changed limit is applied", func(t *testing.T) {
		in.coder(t, "config set terminal.container_pids 100").OK()
		in.exec(t, "cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null; true").Prints("100")
	})
	t.Run("a changed CPU limit is applied", func(t *testing.T) {
		in.coder(t, "config set terminal.container_cpu 0.5").OK()
		in.exec(t, "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1").Prints("50000")
		in.coder(t, "sandbox status | grep -c container_cpu || true").Prints("0")
		in.coder(t, "doctor").Exits(0).Says("Podman 5")
	})
	t.Run("purge", in.purges)
	t.Run("as the user, with no workspace kept", func(t *testing.T) {
		in.coder(t, "config set terminal.docker_run_as_host_user true").OK()
		in.coder(t, "config set terminal.container_persistent false").OK()
		in.exec(t, "touch /workspace/f ~/f; id -u").Prints("10000")
	})
}

func startOnPodman(t *testing.T, root account) install {
	t.Helper()
	root.load(t, harness.Image(), image)
	root.sh(t, "podman run --detach --name hermes -v hermes:/opt/data -v /run/podman/podman.sock:/var/run/docker.sock "+image).OK()
	in := install{root, "podman exec hermes hermes"}
	in.firstCommands(t)
	return in
}
