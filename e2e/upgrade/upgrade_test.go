//go:build e2e

// Package upgrade_test moves an install from the released image to the one under test.
package upgrade_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/testutil/check"
	"hermes-supervisor/internal/testutil/released"
)

// releasedImage builds the release from git history, with its own build script.
func releasedImage(t *testing.T) string {
	t.Helper()
	released.Require(t)
	source, tag := t.TempDir(), "hermes-e2e:"+harness.Name()
	harness.Must(t, released.Extract(t.Context(), source))
	t.Cleanup(func() { harness.Docker(t, "image", "rm", "--no-prune", tag) })
	// This is not a harness.Command, since a first build can outlast its timeout.
	build := exec.CommandContext(t.Context(), filepath.Join(source, "scripts", "build-image"), tag, "-q", "--label", harness.Label+"=upgrade")
	build.Env = append(os.Environ(), "OFFLINE=1", "VERSION="+released.Commit)
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("cannot build the released image: %v\n%s", err, said)
	}
	return tag
}

// install is a supervisor's container, and the profile whose sandbox the commands go to.
type install struct {
	*harness.Container
	t       *testing.T
	profile string
}

func (i install) hermes(args ...string) harness.Result {
	i.t.Helper()
	return i.Hermes(i.t, append([]string{"-p", i.profile}, args...)...)
}

// sh runs a line that must succeed with nothing on stderr, where a loss would be reported.
func (i install) sh(line string) string {
	i.t.Helper()
	result := i.hermes("sandbox", "exec", "--", line)
	check.Equal(i.t, result.Stderr, "")
	return result.OK()
}

func (i install) startJob(line string) string {
	i.t.Helper()
	return i.hermes("sandbox", "exec", "--background", "--", line).OK()
}

// before is what the release left in a profile's sandbox.
type before struct {
	container, server, running, finished string
}

const whichServer = "echo $PPID"

func useSandbox(i install) (b before) {
	i.t.Helper()
	i.sh("mkdir app && cd app && echo work >file && echo installed >/opt/package && export A=1")
	i.sh("(until [ -e print ]; do sleep 0.1; done; head -c 1000000 /dev/zero && touch survived) &")
	b.finished = i.startJob("echo finished; exit 3")
	i.hermes("sandbox", "job", "wait", b.finished).Exits(3)
	b.running = i.startJob("echo before; until [ -e end ]; do sleep 0.1; done; echo after; exit 7")
	b.container, b.server = i.sh("cat /etc/hostname"), i.sh(whichServer)
	return b
}

func checkSandbox(i install, b before) {
	t := i.t
	const state = "cat /etc/hostname file /opt/package; echo $PWD $A"
	want := b.container + "\nwork\ninstalled\n/workspace/app 1"

	// While the job runs, the released sandboxd serves.
	check.Equal(t, i.sh(state), want)
	i.hermes("sandbox", "status").Says("Transport: exec")
	i.hermes("sandbox", "jobs").Says(b.running, "running", b.finished)
	i.hermes("sandbox", "cp", ":file", "/tmp/"+i.profile).OK()
	i.hermes("sandbox", "cp", "/tmp/"+i.profile, ":copy").OK()
	check.Equal(t, i.sh("cat copy"), "work")
	i.hermes("sandbox", "job", "kill", i.startJob("sleep 1000")).OK()
	check.Equal(t, i.sh(whichServer), b.server)
	i.sh("touch end")
	i.hermes("sandbox", "job", "wait", b.running).Exits(7)

	harness.Eventually(t, "sandboxd is replaced", func() bool { return i.sh(whichServer) != b.server })
	today := i.Sh(t, "sha256sum </opt/hermes/libexec/sandboxd").OK()
	check.Equal(t, i.sh("sha256sum </proc/$PPID/exe"), today)
	check.Equal(t, i.sh(state), want)
	check.Equal(t, i.hermes("sandbox", "job", "logs", b.running).OK(), "before\nafter")
	i.hermes("sandbox", "job", "wait", b.finished).Exits(3)
	i.sh("touch print; until [ -e survived ]; do sleep 0.1; done")
}

func TestAnUpgradeKeepsEverything(t *testing.T) {
	harness.Slow(t)
	data := harness.BindData(t)
	const config = "terminal: {docker_network: false, container_disk: 0}\n"
	data.Write(t, "config.yaml", config)
	old := harness.Start(t, harness.Options{Image: releasedImage(t), Data: data, Docker: true})
	for _, name := range []string{"coder", "resting", "deleted"} {
		old.Hermes(t, "profile", "create", name).OK()
		data.Write(t, "profiles/"+name+"/config.yaml", config)
		data.Write(t, "profiles/"+name+"/notes.txt", "notes of "+name)
	}
	old.Hermes(t, "-p", "coder", "gateway", "start").OK()
	old.Hermes(t, "-p", "resting", "gateway", "start").OK()
	old.Hermes(t, "-p", "resting", "gateway", "stop").OK()
	// The first has a gateway. For the second, each command connects by itself.
	sandboxes := map[string]before{}
	for _, name := range []string{"coder", "resting"} {
		sandboxes[name] = useSandbox(install{old, t, name})
	}
	old.Hermes(t, "profile", "export", "coder", "-o", "/opt/data/coder.tar.gz").OK()
	old.Hermes(t, "profile", "delete", "deleted", "--yes").OK()
	check.Equal(t, old.Stop(t), 0)
	harness.Docker(t, "rm", old.Name).OK()

	now := harness.Start(t, harness.Options{Data: data, Docker: true, NoSandboxImage: true, Env: []string{"TERMINAL_DOCKER_IMAGE=" + old.SandboxImage}})
	t.Run("intent", func(t *testing.T) {
		now.WaitState(t, "gateway-default", "running")
		now.WaitState(t, "gateway-coder", "running")
		check.Equal(t, now.Service(t, "gateway-resting").State, "stopped")
	})
	for name, b := range sandboxes {
		t.Run("sandbox of "+name, func(t *testing.T) { checkSandbox(install{now, t, name}, b) })
	}
	t.Run("export", func(t *testing.T) {
		now.Hermes(t, "profile", "import", "/opt/data/coder.tar.gz", "--name", "imported").OK()
		check.Equal(t, data.Read(t, "profiles/imported/notes.txt"), "notes of coder")
		check.Equal(t, install{now, t, "imported"}.sh("cat app/file"), "work")
	})
	t.Run("trash", func(t *testing.T) {
		now.Hermes(t, "profile", "list", "--deleted").Says("deleted")
		now.Hermes(t, "profile", "restore", "deleted").OK()
		check.Equal(t, data.Read(t, "profiles/deleted/notes.txt"), "notes of deleted")
	})
}
