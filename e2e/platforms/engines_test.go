//go:build e2e

package platforms

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

const (
	withData   = " -v ~/.hermes:/opt/data "
	withSocket = " -v /var/run/docker.sock:/var/run/docker.sock "
)

func runContainer(t *testing.T, user account, flags string) install {
	t.Helper()
	user.sh(t, "mkdir -p ~/.hermes; docker run --detach --name hermes"+withData+flags+" "+image).OK()
	return inContainer(user)
}

func testRemap(t *testing.T) {
	alice := startMachine(t, "up", "userns-remap").as("alice")
	alice.load(t, harness.Image(), image)
	alice.sh(t, "mkdir ~/.hermes; docker run --rm"+withData+image+" status").Exits(78).Says("userns-remap", "--userns=host")
	alice.sh(t, "docker run --rm"+withSocket+image+" doctor").Exits(1).Says("userns-remap", "--userns=host")

	in := runContainer(t, alice, withSocket+"--userns=host")
	in.firstCommands(t)
	in.coder(t, "doctor --sandbox").Exits(0).Says("Docker 2", "userns-remap")
	in.exec(t, "echo >>~/.bashrc && xargs </proc/self/uid_map").Prints("0 100000 65536")
	in.purges(t)

	t.Run("mounts behind the image's links", func(t *testing.T) {
		alice.sh(t, "echo mounted >/tmp/file").OK()
		in.coder(t, `config set terminal.docker_volumes '["/tmp/file:/var/run/a/file:ro", "/tmp/file:/etc/localtime:ro"]'`).OK()
		in.exec(t, "cat /var/run/a/file /etc/localtime").Prints("mounted\nmounted")
	})
	t.Run("as the user", func(t *testing.T) {
		in.coder(t, "config set terminal.docker_run_as_host_user true").OK()
		in.exec(t, "true").Exits(0).Says("--userns=host")
		in.coder(t, `config set terminal.docker_extra_args '["--userns=host"]'`).OK()
		in.writesAsTheUser(t, "~/.hermes")
	})
}

func testRootlessRun(t *testing.T) {
	const socket = "/run/user/1001/docker.sock"
	bob := startMachine(t, "up", "rootless").as("bob")
	bob.load(t, harness.Image(), image)
	in := runContainer(t, bob, "-v "+socket+":/var/run/docker.sock")
	in.firstCommands(t)
	in.coder(t, "doctor").Exits(0).Says("rootless)")
	in.purges(t)
	bob.sh(t, "find ~/.hermes ! -user bob; docker rm --force hermes >&2; rm -r ~/.hermes").Prints("")

	t.Run("on the host", func(t *testing.T) {
		bob.sh(t, "mkdir ~/data; docker cp $(docker create "+image+"):/opt/hermes/libexec ~/programs").OK()
		in := install{bob, "HERMES_HOME=~/data DOCKER_HOST=unix://" + socket + " ~/programs/hermesctl"}
		in.sh(t, in.command+" profile create coder").OK()
		in.writesAsTheUser(t, "~/data")
		in.purges(t)
	})
}

// testStoreAndRestore has no sandbox image, so nothing but the supervisor's own can serve a purge.
func testStoreAndRestore(t *testing.T) {
	root := startMachine(t, "up", "containerd", "live-restore")
	alice := root.as("alice")
	alice.load(t, harness.Image(), image)
	in := runContainer(t, alice, withSocket)
	in.waitFor(t, in.command+" status")
	in.sh(t, in.command+" profile create coder").OK()
	in.coder(t, "doctor").Exits(0).Says("containerd image store, live-restore", "-v /var/run:/host/run:ro", "ignores the size")

	t.Run("a private image", func(t *testing.T) {
		const password, bcrypt = "sandbox-test-password", "$2b$04$abcdefghijklmnopqrstuuUU2rtgZxoSribJcJIJJop.Pm1GL1HLi"
		const private = "127.0.0.1:5000/private"
		alice.sh(t, `echo 'tester:`+bcrypt+`' >/tmp/htpasswd
			echo '{version: "0.1", http: {addr: "127.0.0.1:5000"}, storage: {inmemory: {}}, auth: {htpasswd: {realm: test, path: /tmp/htpasswd}}}' >~/registry.yml
			setsid docker-registry serve ~/registry.yml >~/registry.log 2>&1 </dev/null &`).OK()
		alice.waitFor(t, "grep 'listening on' ~/registry.log")
		alice.load(t, harness.BusyboxImage(t), private)
		alice.sh(t, "echo "+password+" | docker login 127.0.0.1:5000 -u tester --password-stdin; docker push "+private+"; docker rmi "+private).OK()

		in.coder(t, "config set terminal.docker_image "+private).OK()
		in.exec(t, "true").Exits(125).Says("without a login", "hermes -p coder registry login 127.0.0.1:5000")
		const logIn = " | docker exec -i hermes hermes -p coder registry login 127.0.0.1:5000 -u tester"
		alice.sh(t, "echo wrong"+logIn).Exits(1).Says("nothing was saved")
		alice.sh(t, "echo "+password+logIn).OK()
		in.exec(t, "echo ran").Says("pulling " + private).Prints("ran")
		in.sh(t, in.command+" profile export coder").OK()
		if names := alice.sh(t, "tar -tf ~/.hermes/profile-exports/*.tar.gz").OK(); strings.Contains(names, ".docker/") {
			t.Errorf("the export holds the login:\n%s", names)
		}
	})
	t.Run("a purge after a rebuild", func(t *testing.T) {
		in.exec(t, "mkdir -m 700 /workspace/private; touch /workspace/private/f").OK()
		in.coder(t, "config set terminal.docker_image 127.0.0.1:5000/absent").OK()
		if harness.Image() != image {
			alice.sh(t, "docker rmi "+harness.Image()).OK() // A second tag would keep the old image.
		}
		alice.sh(t, "printf 'FROM "+image+"\\nLABEL rebuilt=1' | docker build --tag "+image+" -").OK()
		alice.sh(t, "docker image inspect $(docker inspect -f '{{.Image}}' hermes)").Exits(1)
		in.sh(t, in.command+" profile export coder").OK()
		in.coder(t, "sandbox reset --purge").OK()
	})
	t.Run("a dead socket", func(t *testing.T) {
		root.sh(t, "engine restart").OK()
		in.exec(t, "true").Exits(125).Says("live-restore", "-v /var/run:/host/run:ro")
	})
}
