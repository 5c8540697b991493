//go:build e2e

package engine

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
)

func TestARemoteEngineOverTLSThatIsRestartedAndPruned(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	flags, certificates := secondengine.TLS(t, "192.0.2.1")
	remote := secondengine.Start(t, append(flags, "--iptables=false")...)
	image := harness.Build(t, "FROM "+harness.BusyboxImage(t)+"\nRUN echo home >/root/given && echo tmp >/tmp/given", nil)
	remote.Load(t, image)

	in := install{harness.Start(t, harness.Options{Env: []string{
		"DOCKER_HOST=tcp://192.0.2.1:2376", "DOCKER_TLS_VERIFY=1", "DOCKER_CERT_PATH=/opt/data/certs", "TERMINAL_DOCKER_IMAGE=" + image,
	}})}
	pid, err := strconv.Atoi(in.Inspect(t, "{{.State.Pid}}"))
	harness.Must(t, err)
	remote.Link(t, "192.0.2.1/30", pid, "192.0.2.2/30")
	in.WaitState(t, "gateway-default", "running")
	in.run(t, "true").Exits(125).Says("DOCKER_CERT_PATH")
	for name, text := range certificates {
		in.Data.Write(t, "certs/"+name, text)
	}

	in.run(t, "echo work > f; touch /installed; cat ~/given /tmp/given; rm ~/given").Prints("home\ntmp")
	contains(t, in.status(t).Workspace, "remote engine")
	same(t, "a workspace on this disk", in.Data.Exists(workspace), false)

	remote.Stop()
	in.run(t, "echo never >> f").Exits(125).Says("cannot reach Docker at tcp://192.0.2.1:2376")
	remote.Start(t)
	in.run(t, "cat f /installed").Says("had stopped").Prints("work")

	in.Hermes(t, "sandbox", "checkpoint", "create", "--files-only", "saved").OK()
	in.run(t, "rm f; touch ~/later").OK()
	in.Hermes(t, "sandbox", "checkpoint", "restore", "saved").OK()

	remote.Docker(t, "stop", in.id(t)).OK()
	remote.Docker(t, "system", "prune", "--force").OK()
	in.run(t, "cat f; ls ~").Says("was removed").Prints("work")

	in.set(t, "credential_files: [certs/ca.pem]")
	in.run(t, "true").Exits(125).Says("credential_files", "remote")
	in.set(t, "docker_run_as_host_user: true")
	in.run(t, "touch g ~/g; cat f").Prints("work")

	in.Hermes(t, "sandbox", "reset", "--purge").OK()
	same(t, "left on the engine", remote.Docker(t, "ps", "-aq").OK()+remote.Docker(t, "volume", "ls", "-q").OK(), "")
}

// installOn runs the image on another engine, with that engine's socket, and returns a way to run a command in its sandbox.
func installOn(t *testing.T, docker func(args ...string) harness.Result, socket, data string, flags ...string) func(line string) harness.Result {
	t.Helper()
	docker(slices.Concat([]string{"run", "--detach", "--name", "hermes", "--network", "none", "--no-healthcheck", "--pull", "never",
		"-v", data + ":/opt/data", "-v", socket + ":" + harness.EngineSocket,
		"-e", "TERMINAL_DOCKER_IMAGE=" + harness.Image(), "-e", "TERMINAL_DOCKER_NETWORK=false"}, flags, []string{harness.Image()})...).OK()
	return func(line string) harness.Result {
		t.Helper()
		harness.Eventually(t, "the gateway runs", func() bool {
			return strings.Contains(docker("exec", "hermes", "hermes", "status", "--json").Stdout, `"running"`)
		})
		return docker("exec", "hermes", "hermes", "sandbox", "exec", "--", line)
	}
}

func TestARestartOfTheEngineThatRunsUsLosesNothing(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	engine, data := secondengine.Start(t, "--iptables=false"), harness.BindData(t)
	engine.Load(t, harness.Image())
	docker := func(args ...string) harness.Result { return engine.Docker(t, args...) }
	run := installOn(t, docker, engine.Socket, data.Dir, "--restart", "unless-stopped")
	run("echo work > f; touch /installed").OK()
	engine.Stop()
	engine.Start(t)
	run("cat f /installed").Says("had stopped").Prints("work")
	same(t, "the file in the profile", data.Read(t, workspace+"f"), "work\n")
}

func TestPodmansSocketWorksTheSameWay(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	harness.Command(t, nil, filepath.Join(harness.Root(), "scripts", "install-packages"), "podman", "catatonit", "procps").OK()
	dir, data := secondengine.ShortTempDir(t), harness.BindData(t)
	socket, namespace := dir+"/podman.sock", secondengine.NewNamespace(t)
	// By default Podman asks for higher ulimits than a test machine may have, and each exec
	// leaves a process behind for five minutes.
	harness.WriteFile(t, dir+"/containers.conf", `[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
exit_command_delay = 1
`)
	t.Cleanup(func() {
		harness.Eventually(t, "Podman's processes end", func() bool {
			return harness.Command(t, nil, "pgrep", "--full", dir+"/").Code == 1
		})
	})
	podman := func(args ...string) []string {
		return namespace.Enter(append([]string{"env", "CONTAINERS_CONF=" + dir + "/containers.conf",
			"podman", "--root", dir + "/root", "--runroot", dir + "/run", "--tmpdir", dir + "/tmp",
			"--network-config-dir", dir + "/net", "--cgroup-manager", "cgroupfs", "--events-backend", "none", "--runtime", "runc"}, args...)...)
	}
	docker := func(args ...string) harness.Result { return harness.Command(t, nil, "nsenter", podman(args...)...) }
	harness.Spawn(t, "nsenter", podman("system", "service", "--time", "0", "unix://"+socket)...)
	t.Cleanup(func() { docker("rm", "--all", "--force", "--time", "0") })
	harness.Docker(t, "save", "--output", dir+"/image.tar", harness.Image()).OK()
	docker("load", "--input", dir+"/image.tar").OK()
	harness.Eventually(t, "Podman answers", func() bool { return harness.Docker(t, "--host", "unix://"+socket, "version").Code == 0 })
	harness.Must(t, os.Chmod(socket, 0o660))

	run := installOn(t, docker, socket, data.Dir)
	sandboxID := func() string { return docker("ps", "--all", "--quiet", "--filter", "label=hermes-agent=1").OK() }
	run("echo work > f; touch /installed; grep CapBnd /proc/self/status | xargs").Prints("CapBnd: 00000000000000eb")
	same(t, "the file in the profile", data.Read(t, workspace+"f"), "work\n")
	docker("pause", sandboxID()).OK()
	run("cat f").Says("was paused").Prints("work")
	docker("stop", sandboxID()).OK()
	run("cat f /installed").Says("had stopped").Prints("work")
	same(t, "anything waiting for a reset", strings.Contains(docker("exec", "hermes", "hermes", "sandbox", "status").OK(), "sandbox reset"), false)
	data.Write(t, "config.yaml", "terminal: {container_pids: 100}")
	if r := run("cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null; true"); r.OK() != "100" {
		r.Says("terminal.container_pids", "sandbox reset") // Older versions have no call that updates a limit.
		t.Log("this Podman cannot update limits")
	}
	docker("rm", "--force", sandboxID()).OK()
	run("cat f; mkdir -m 700 private; touch private/f").Says("was removed").Prints("work")
	docker("exec", "hermes", "hermes", "sandbox", "reset", "--purge").OK()
	same(t, "left behind", []bool{sandboxID() != "", data.Exists(workspace)}, []bool{false, false})
}
