//go:build e2e

package platforms

import (
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
)

// testApptainer installs the product for bob, who is not root, on a machine with no Docker.
func testApptainer(t *testing.T) {
	root := startMachine(t, "apptainer")
	bob := root.as("bob")
	dir, source := t.TempDir(), harness.Create(t, harness.Options{NoData: true}).Name
	run(t, "sh", "-ec", `docker cp "$0:/opt/hermes/libexec" "$1/programs"; docker cp "$0:/init" "$1/programs/supervisor"
		tar -C "$1" -cf "$1/programs.tar" programs; docker save -o "$1/busybox.tar" "$2"`, source, dir, harness.BusyboxImage(t)).OK()
	run(t, "go", "test", "-C", "e2e", "-c", "-vet=off", "-tags", "e2e", "-o", filepath.Join(dir, "suite"), "./platforms/conformance").OK()
	for _, name := range []string{"programs.tar", "busybox.tar", "suite"} {
		bob.copyIn(t, filepath.Join(dir, name))
	}
	bob.sh(t, `tar -C /tmp -xf /tmp/programs.tar; chmod +x /tmp/suite; /src/scripts/install-tree /tmp/programs ~/.local
		apptainer build box.sif docker-archive:/tmp/busybox.tar; apptainer build --sandbox box box.sif`).OK()
	t.Log(bob.sh(t, "apptainer --version").OK())

	t.Run("conformance", func(t *testing.T) {
		suite := "E2E_SANDBOXD=/tmp/programs/sandboxd E2E_APPTAINER_IMAGE=~/box.sif /tmp/suite -test.run=Apptainer -test.v -test.parallel=3"
		t.Log(bob.sh(t, suite).Exits(0).Says("--- PASS: TestApptainer (").Stdout)
		bob.sh(t, "apptainer instance list | tail -n +2").Prints("")
	})

	const start = "HIDDEN=from-the-gateway APPTAINER_BIND=/home APPTAINER_NO_HTTPS=1 setsid .local/bin/hermes-supervisor >>log 2>&1 </dev/null & echo $! >pid"
	in := install{bob, ".local/bin/hermes"}
	bob.sh(t, start).OK()
	in.waitFor(t, in.command+" status")
	in.sh(t, in.command+" profile create coder").OK()
	set := func(t *testing.T, key, value string) { in.coder(t, "config set terminal."+key+" "+value).OK() }
	status := func(t *testing.T) sandbox.Status {
		return harness.JSON[sandbox.Status](in.coder(t, "sandbox status --json"))
	}
	set(t, "backend", "apptainer")
	// Doctor judges the default profile too, and there is no Docker for it.
	in.sh(t, in.command+" config set terminal.backend apptainer").OK()
	in.coder(t, "gateway start").OK()

	t.Run("an image that is missing", func(t *testing.T) {
		set(t, "singularity_image", "/home/bob/none.sif")
		in.exec(t, "true").Exits(125).Says("terminal.singularity_image", "none.sif")
		in.coder(t, "doctor").Exits(1).Says("none.sif")
		set(t, "singularity_image", "/home/bob/log")
		in.exec(t, "true").Exits(125).Says("cannot start an Apptainer instance", "format")
	})
	t.Run("a folder", func(t *testing.T) {
		set(t, "singularity_image", "/home/bob/box")
		in.exec(t, "mkdir app && cd app && echo hi >f").OK()
		in.exec(t, "pwd; cat f; echo $HOME").Prints("/workspace/app\nhi\n/root")
		in.sh(t, "cat .local/var/lib/hermes/profiles/coder/sandboxes/singularity/default/workspace/app/f").Prints("hi")
		in.exec(t, `ls -d /home/bob/pid /tmp/suite; for f in /bin/new /.hermes/sandboxd; do touch $f && echo $f; done; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline |
			grep -c -e 'from-the-gatewa[y]' -e 'hermesct[l]'; grep NoNewPrivs /proc/self/status`).Prints("0\nNoNewPrivs:\t1")
		in.coder(t, "sandbox status").Exits(0).Says("singularity", "terminal.container_memory", "terminal.container_disk")
		in.coder(t, "doctor --sandbox").Exits(0).Says("apptainer 1.", "arrived in")
	})
	t.Run("found again, started again, and reaped", func(t *testing.T) {
		job := in.coder(t, "sandbox exec --background -- 'sleep 600'").OK()
		in.sh(t, "kill $(cat pid); while kill -0 $(cat pid); do sleep 0.1; done; "+start).OK()
		in.waitFor(t, in.command+" -p coder gateway status")
		in.coder(t, "sandbox jobs").Exits(0).Says(job, "running")
		in.coder(t, "sandbox exec --task other -- true").OK()
		in.sh(t, "apptainer instance stop --force --all").OK()
		in.exec(t, "cat f").Exits(0).Says("hi", "started again", job)
		in.coder(t, "sandbox reap --older-than 0s").Exits(0).Says("other")
		in.coder(t, "sandbox list | tail -n +2 | wc -l").Prints("1")
	})
	t.Run("pause and sleep", func(t *testing.T) {
		const instances = "apptainer instance list | tail -n +2"
		job := in.coder(t, "sandbox exec --background -- 'sleep 600'").OK()
		in.sh(t, in.command+" profile pause coder").Exits(0).Says(job)
		in.sh(t, instances).Prints("")
		in.sh(t, in.command+" profile resume coder").OK()
		in.waitFor(t, in.command+" -p coder gateway status")
		in.exec(t, "cat f").Exits(0).Says("hi", "its profile was paused", job)

		set(t, "idle_stop", "2s")
		in.exec(t, "true").OK()
		harness.Eventually(t, "the sandbox sleeps", func() bool { return status(t).Sleeping })
		in.sh(t, instances).Prints("")
		in.coder(t, "config unset terminal.idle_stop").OK()
		in.exec(t, "cat f").Exits(0).Says("hi", "while it was idle")
	})
	t.Run("mounts and the network", func(t *testing.T) {
		const namespace = "readlink /proc/self/ns/net"
		in.exec(t, namespace).Prints(in.sh(t, namespace+"; mkdir 'a,b'; echo shared >'a,b/f'").OK())
		set(t, "docker_network", "false")
		set(t, "docker_volumes", `'["/home/bob/a,b:/data:ro", "cache:/cache"]'`)
		in.exec(t, "cat /data/f; ! touch /data/new").Exits(0).Says("shared", "replaced", "cache:/cache")
		if in.exec(t, namespace).OK() == in.sh(t, namespace).OK() {
			t.Error("the sandbox has the machine's network")
		}
		set(t, "docker_volumes", `'["/home/bob:/data"]'`)
		in.exec(t, "true").Exits(125).Says("contains a profile's home")
		set(t, "docker_volumes", "[]")
		set(t, "egress_allow", "[example.com]")
		in.exec(t, "true").Exits(125).Says("cannot enforce egress rules")
		in.coder(t, "config unset terminal.egress_allow").OK()
	})
	t.Run("an image in a registry", func(t *testing.T) {
		const image = "docker://127.0.0.1:5000/box"
		in.sh(t, `echo '{version: 0.1, storage: {filesystem: {rootdirectory: /tmp/registry}}, http: {addr: "127.0.0.1:5000"}}' >registry.yml
			setsid docker-registry serve registry.yml >/dev/null 2>&1 </dev/null & echo $! >registry.pid`).OK()
		in.waitFor(t, "skopeo --insecure-policy copy --dest-tls-verify=false docker-archive:/tmp/busybox.tar "+image)
		in.exec(t, "mkdir -p ~/closed/in; chmod 500 ~/closed").OK()
		set(t, "singularity_image", image+":none")
		if notices := strings.Join(status(t).Notices, "\n"); !strings.Contains(notices, "still runs /home/bob/box") {
			t.Errorf("no word of the new image: %s", notices)
		}
		in.coder(t, "sandbox reset --purge").OK()
		in.exec(t, "true").Exits(125).Says("cannot pull", "manifest unknown")
		set(t, "singularity_image", image)
		in.exec(t, "ls -A /workspace ~ | xargs").Prints("/root: /workspace:")
		in.sh(t, "kill $(cat registry.pid); apptainer instance stop --force "+status(t).Name).OK()
		in.exec(t, "true").Exits(0).Says("started again")
	})
	t.Run("a profile that has left the backend", func(t *testing.T) {
		in.exec(t, "true").OK()
		in.sh(t, "apptainer instance list").Exits(0).Says(status(t).Name)
		set(t, "backend", "docker")
		in.sh(t, in.command+" profile delete coder --purge --yes").OK()
		in.sh(t, "apptainer instance list | tail -n +2").Prints("")
	})
}
