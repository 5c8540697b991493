//go:build e2e

package ssh

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func TestAnEngineIsReachedOverSSH(t *testing.T) {
	t.Parallel()
	cli, err := exec.LookPath("docker")
	harness.Must(t, err)
	m := startMachine(t, "-v", harness.EngineSocket+":"+harness.EngineSocket, "-v", cli+":/opt/docker:ro")
	terminal := fmt.Sprintf("docker_network: false, docker_image: '%s', docker_extra_args: ['--label=%s=ssh']", harness.BusyboxImage(t), harness.Label)
	in := startInstall(t, m, terminal, harness.Options{Env: []string{fmt.Sprint("DOCKER_HOST=ssh://kim@127.0.0.1:", m.port())}})
	t.Cleanup(func() {
		for _, box := range in.Sandboxes(t) {
			harness.Docker(t, "rm", "--force", box.ID)
		}
	})
	// The engine is really this machine's. With no socket folder, the stream too must go over SSH, as from another.
	in.Data.Write(t, paths.SocketsFolder, "")
	in.run(t, "echo hi >f; cat /proc/self/status").Exits(0).Says("NoNewPrivs:\t1")
	status := harness.JSON[sandbox.Status](in.Hermes(t, "sandbox", "status", "--json"))
	check.Equal(t, status.Transport, "exec")

	job := in.run(t, "until test -e go; do sleep 0.05; done; exit 7", "--background").OK()
	m.drop()
	in.ExecInput(t, strings.NewReader("more\n"), "hermes", "sandbox", "exec", "-i", "--", "touch go; cat f -").Prints("hi\nmore")
	in.Hermes(t, "sandbox", "job", "wait", job).Exits(7)

	m.sh(t, "echo DisableForwarding yes >/etc/ssh/sshd_config.d/closed.conf").OK()
	m.restart(t)
	in.run(t, "true").Exits(125).Says("sshd does not open /var/run/docker.sock for kim")
	m.sh(t, "ln -s /opt/docker /usr/local/bin/").OK()
	in.run(t, "cat f").Prints("hi")

	m.sh(t, "rm /etc/ssh/ssh_host_*; ssh-keygen -A").OK()
	m.restart(t)
	in.run(t, "true").Exits(125).Says("host key has changed")
	in.Data.Write(t, "known_hosts", "")
	in.Hermes(t, "sandbox", "reset", "--purge").OK()
	harness.Docker(t, "inspect", status.ContainerID).Exits(1)
}
