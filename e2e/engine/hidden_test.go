//go:build e2e

package engine

import (
	"net/http"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// furnished has files under every mount of ours, and more in /big and /root than a tmpfs starts with.
const furnished = `
RUN mkdir -p /root/.cargo/bin /workspace/repo /home/app /run/app /var/tmp /data /big && echo app:x:1500:1500::/home/app:/bin/sh >>/etc/passwd \
 && printf '#!/bin/sh\necho cargo\n' >/root/.cargo/bin/cargo && chmod 755 /root/.cargo/bin/cargo && ln /root/.cargo/bin/cargo /root/hard && ln -s .cargo /root/soft \
 && echo 'export PATH=$PATH:/root/.cargo/bin' >/root/.profile && head -c 100000 /dev/zero >/root/filler && head -c 17000000 /dev/zero >/big/filler \
 && for d in /workspace/repo /home/app /run/app /tmp /var/tmp /data /big; do echo $d >$d/f; done && chown -R 1500:1500 /workspace/repo /home/app /run/app /data
VOLUME /data /big
`

const (
	readFurnished = `echo $(cat repo/f /home/app/f /run/app/f /tmp/f /var/tmp/f /data/f /big/f; stat -c %u repo/f /run/app /data)`
	allFurnished  = "/workspace/repo /home/app /run/app /tmp /var/tmp /data /big 1500 1500 1500"
)

func TestNoMountHidesTheImagesFiles(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	from := "FROM " + harness.BusyboxImage(t) + furnished
	image := "docker_image: " + harness.Build(t, from, nil)
	in := start(t, harness.Options{NoSandboxImage: true}, image)
	in.mkdir(t, workspace, "sandboxes/docker/default/home/.hermes/skills")
	in.run(t, readFurnished+"; cargo; ~/hard; ~/soft/bin/cargo").Prints(allFurnished + "\ncargo\ncargo\ncargo")

	in.run(t, "rm -r /workspace/* ~/* ~/.cargo ~/.profile /tmp/f").OK()
	harness.Docker(t, "restart", "-t", "1", in.id(t)).OK()
	in.run(t, "cat /tmp/f").Prints("/tmp")
	in.Hermes(t, "sandbox", "reset").OK()
	in.run(t, "ls -A /workspace ~ | xargs").Prints("/root: .hermes /workspace:")

	in.mkdir(t, "sandboxes/docker/used/workspace")
	in.Data.Write(t, "sandboxes/docker/used/workspace/mine", "")
	in.run(t, "ls -A . ~ | xargs", "--task", "used").Says("hide", "/root/.cargo").Prints(".: mine /root: .hermes")

	// A kill has left one folder in place, and the other staged.
	in.mkdir(t, "sandboxes/docker/cut/workspace/moved", "sandboxes/docker/cut/.seed-ready/home/staged")
	in.run(t, "ls . ~ | xargs", "--task", "cut").Prints(".: moved /root: staged")

	in.mkdir(t, "mine")
	in.set(t, image, "container_persistent: false", "docker_volumes: ['./mine:/root/.cargo/bin']")
	in.run(t, readFurnished+"; ls ~/.cargo/bin; stat -f -c %T ~ /data").Prints(allFurnished + "\ntmpfs\ntmpfs")

	in.set(t, "docker_image: "+harness.Build(t, from+"USER app", nil), "container_persistent: false")
	in.run(t, readFurnished+"; touch ~/g /data/g /run/app/g repo/g; echo $HOME", "--task", "app").Prints(allFurnished + "\n/home/app")
}

func TestSeedingThatIsCutOffLeavesNothing(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	p := startProxy(t)
	in := start(t, harness.Options{Socket: p.Socket, NoSandboxImage: true, Command: withoutGateway},
		"docker_image: "+harness.Build(t, "FROM "+harness.BusyboxImage(t)+furnished, nil))
	reached, copies := make(chan struct{}), 0
	p.Answer.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.RawQuery, "mnt") {
			return false
		}
		if copies++; copies != 2 { // The workspace has been copied, and the home has not.
			return false
		}
		close(reached)
		<-t.Context().Done()
		return true
	}))
	harness.Spawn(t, "docker", "exec", in.Name, "hermes", "sandbox", "exec", "--", "true")
	harness.Eventually(t, "the second folder is being copied", func() bool {
		select {
		case <-reached:
			return true
		default:
			return false
		}
	})
	harness.Docker(t, "kill", in.Name).OK()
	same(t, "a part of the seed in the workspace", in.Data.Exists(workspace+"repo"), false)
	in.Start(t)
	in.run(t, readFurnished+"; cargo").Prints(allFurnished + "\ncargo")
}

func TestRealProgramsWorkAsUnderDockerRun(t *testing.T) {
	t.Parallel()
	image := "docker_image: " + harness.StandIn(t, "tools")
	in := start(t, harness.Options{NoSandboxImage: true}, image)
	in.run(t, "git init -q proj && chown -R 1000:1000 proj && chmod -R a+w proj && python3 -m venv --without-pip venv && . venv/bin/activate").OK()
	in.run(t, "command -v python3; deactivate").Prints("/workspace/venv/bin/python3")
	in.run(t, "command -v python3").Prints("/usr/bin/python3")
	timedOut := in.run(t, `python3 -c "print('partial'); import time; time.sleep(600)"`, "--timeout", "3").Exits(124)
	same(t, "the output before the timeout", timedOut.Stdout, "partial\n")
	const git = "git -C proj status --short && git clone -q proj /tmp/clone 2>/dev/null && echo trusted"
	in.run(t, git).Prints("trusted")

	in.set(t, image, "docker_run_as_host_user: true")
	in.run(t, "whoami; id -gn; ssh -G localhost 2>/dev/null | grep '^user '; "+git).Prints("hermes\nhermes\nuser hermes\ntrusted")
}
