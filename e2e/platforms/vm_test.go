//go:build e2e

package platforms

import (
	"path/filepath"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func testVM(t *testing.T) {
	checkout := harness.Clone(t, "v1.2.3")
	run(t, "env", "-u", "VERSION", "-u", "MAKEFLAGS", "make", "-C", checkout, "dist", "ARCHES=amd64").OK()
	release := filepath.Join(checkout, "dist", "hermes-supervisor-v1.2.3-linux-amd64")

	root := startMachine(t, "vm")
	root.sh(t, "stat -f -c %T /sys/fs/cgroup").Prints("cgroup2fs")
	t.Run("deb", func(t *testing.T) { testDeb(t, root, release+".deb") })
	t.Run("rootless", func(t *testing.T) { testRootless(t, root, release+".tar.gz") })
	t.Run("userns-remap", func(t *testing.T) {
		root.sh(t, "engine start userns-remap").OK()
		readmeUnderRemap(t, root.as("alice"))
		root.sh(t, "engine stop").OK()
	})
	t.Run("podman", func(t *testing.T) {
		root.sh(t, "engine start podman").OK()
		startOnPodman(t, root).exec(t, "cat /sys/fs/cgroup/cpu.max").Prints("100000 100000")
	})
}

func testDeb(t *testing.T, root account, deb string) {
	root.sh(t, "engine start; dpkg --install "+root.copyIn(t, deb)).OK()
	root.sh(t, "systemctl is-enabled hermes-supervisor; systemctl is-active hermes-supervisor").Prints("enabled\nactive")
	in := install{root, "hermes"}
	in.firstCommands(t)

	t.Run("systemd reloads it, restarts it, and has its output", func(t *testing.T) {
		root.sh(t, "systemctl reload hermes-supervisor; systemctl kill --kill-whom main --signal KILL hermes-supervisor").OK()
		root.waitFor(t, "systemctl show --property NRestarts hermes-supervisor | grep =1; hermes -p coder gateway status")
		in.exec(t, "pwd").Prints("/workspace/app")
		root.sh(t, "journalctl --unit hermes-supervisor").Says("gateway-coder")
	})
	t.Run("cgroup v2 has the limits", func(t *testing.T) {
		in.coder(t, "config set terminal.container_memory 512").OK()
		in.exec(t, "cd /sys/fs/cgroup; cat cpu.max memory.max; cd /workspace").Prints("100000 100000\n536870912")
	})
	t.Run("a memory limit below what is in use kills no job", func(t *testing.T) {
		in.exec(t, "dd if=/dev/zero bs=150M count=1 2>/dev/null | { head -c 1 >/tmp/full; sleep infinity; } >/dev/null 2>&1 &").OK()
		root.waitFor(t, "hermes -p coder sandbox exec -- test -s /tmp/full")
		in.coder(t, "config set terminal.container_memory 64").OK()
		in.exec(t, "grep -w oom_kill /sys/fs/cgroup/memory.events").Says("container_memory").Prints("oom_kill 0")
		in.coder(t, "config set terminal.container_memory 512").OK()
	})
	t.Run("the disk quota holds", func(t *testing.T) {
		in.coder(t, "config set terminal.container_disk 20").OK()
		in.coder(t, "sandbox reset").OK()
		in.exec(t, "fallocate -l 10M /small").OK()
		in.exec(t, "fallocate -l 30M /large").Exits(1).Says("No space left")
	})

	in.coder(t, "sandbox reset --purge").OK()
	root.sh(t, "dpkg --purge hermes-supervisor >&2; pgrep --uid hermes || ls /var/lib/hermes/profiles").Prints("coder")
	root.sh(t, "engine stop").OK()
}

func testRootless(t *testing.T, root account, archive string) {
	root.sh(t, "engine start rootless").OK()
	bob := root.as("bob")
	t.Run("the README", func(t *testing.T) { readmeRootless(t, bob) })
	t.Run("the archive", func(t *testing.T) {
		const env = "DOCKER_HOST=unix://$XDG_RUNTIME_DIR/docker.sock "
		bob.sh(t, "mkdir -p ~/.local; tar -C ~/.local --strip-components=1 -xf "+bob.copyIn(t, archive)).OK()
		bob.sh(t, "systemd-run --user --unit hermes -E "+env+"~/.local/bin/hermes-supervisor").OK()
		in := install{bob, env + "~/.local/bin/hermes"}
		in.firstCommands(t)
		in.writesAsTheUser(t, "~/.local/var/lib/hermes")
		in.purges(t)
	})
	bob.sh(t, "systemctl --user stop hermes docker").OK()
}
