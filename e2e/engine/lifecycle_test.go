//go:build e2e

package engine

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestTheNextCommandRunsWhateverHappenedToTheContainer(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{"through the gateway": nil, "with no gateway": withoutGateway} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := start(t, harness.Options{Command: command}, "container_disk: 0")
			same(t, "the first command's notices", in.run(t, "echo work > f; touch /installed").Exits(0).Stderr, "")
			for _, c := range []struct{ verb, notice, want string }{
				{"pause", "was paused", "work kept"},
				{"stop", "had stopped", "work kept"},
				{"kill", "had stopped", "work kept"},
				{"rm -f", "was removed", "work"},
			} {
				harness.Docker(t, append(strings.Fields(c.verb), in.id(t))...).OK()
				r := in.run(t, "echo $(cat f) $(test -e /installed && echo kept)").Says(c.notice)
				r.Prints(c.want)
				same(t, "lines of notice after "+c.verb, strings.Count(r.Stderr, "\n"), 1)
			}
			in.Hermes(t, "sandbox", "reset").OK()
			same(t, "notices after a reset", in.run(t, "test -e f").Exits(0).Stderr, "")
			same(t, "containers", len(in.Sandboxes(t)), 1)
		})
	}
}

func TestAContainerThatWillNotStartIsReplaced(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{}, "docker_extra_args: [--user, root]")
	in.run(t, "echo work > f; echo broken > /etc/passwd").OK()
	broken := in.id(t)
	harness.Docker(t, "kill", broken).OK()
	in.run(t, "cat f").Says("would not start").Prints("work")
	same(t, "the broken container exists", exists(t, broken), false)
}

func TestAWorkspaceSwappedOnTheHostIsTheOneThatCommandsSee(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	in := start(t, harness.Options{})
	in.run(t, "echo old > f; touch /installed").OK()
	harness.Must(t, os.Rename(in.Data.Path(workspace), in.Data.Path("aside")))
	in.Data.Write(t, workspace+"f", "restored")
	in.run(t, "cat f /installed").Says("restarted").Prints("restored")

	harness.Must(t, os.RemoveAll(in.Data.Path("sandboxes")))
	in.run(t, "echo new > f").OK()
	same(t, "the file in the profile", in.Data.Read(t, workspace+"f"), "new\n")
}

func TestCallersThatRaceEndUpWithOneContainer(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{Command: withoutGateway})
	race := func() {
		t.Helper()
		in.Sh(t, `for i in 1 2 3 4 5 6; do hermes sandbox exec -- hostname & done | sort | uniq -c | xargs`).Prints("6 " + in.id(t)[:12])
		same(t, "containers", len(in.Sandboxes(t)), 1)
	}
	race()
	harness.Docker(t, "kill", in.id(t)).OK()
	race()
	in.set(t, "docker_network: false")
	race()
}

func TestChangedSettings(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{NoSandboxImage: true}, "docker_image: "+harness.DebianImage(t))
	const networks = "ls /sys/class/net | grep -c eth; true"
	in.run(t, "echo work > f; "+networks).Prints("1")
	first := in.id(t)

	image := "docker_image: " + harness.BusyboxImage(t)
	in.set(t, image, "container_cpu: 999", "container_memory: 8000", "container_pids: 0")
	in.run(t, "command -v bash").OK()
	host := inspect(t, first).HostConfig
	cpus := harness.JSON[int64](harness.Docker(t, "info", "--format", "{{.NCPU}}"))
	same(t, "limits", []int64{host.NanoCPUs, host.Memory}, []int64{cpus * 1e9, 8000 << 20})
	same(t, "no process limit", host.PidsLimit == nil || *host.PidsLimit <= 0, true)
	contains(t, in.notices(t), "terminal.docker_image", "sandbox reset")

	in.set(t, image, "container_cpu: 0.5", "container_memory: 0", "container_pids: 100")
	in.run(t, "true").OK()
	host = inspect(t, first).HostConfig
	same(t, "limits", []int64{host.NanoCPUs, host.Memory, *host.PidsLimit}, []int64{5e8, 8000 << 20, 100})
	contains(t, in.notices(t), "terminal.container_memory", "sandbox reset")

	in.set(t, image, "docker_network: false", "docker_extra_args: [--no-such-flag]")
	in.run(t, "true").Exits(125).Says("--no-such-flag")
	same(t, "the container outlives a mistake", exists(t, first), true)

	in.set(t, image, "docker_network: false")
	in.run(t, "cat f; "+networks).Says("replaced").Prints("work\n0")
	same(t, "the old container exists", exists(t, first), false)
	same(t, "anything waiting for a reset", strings.Contains(in.notices(t), "sandbox reset"), false)
}

func TestTheReaperTakesOnlyThisProfilesAbandonedContainers(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{})
	in.run(t, "touch /installed").OK()
	kept := in.id(t)
	installID := inspect(t, kept).Config.Labels["hermes-install"]
	made := func(verb string, labels ...string) string {
		flags := []string{"--network", "none", "--label", "hermes-agent=1", "--label", "hermes-task-id=old", "--label", harness.Label + "=" + t.Name()}
		for _, label := range labels {
			flags = append(flags, "--label", label)
		}
		id := harness.Docker(t, append(append(strings.Fields(verb), flags...), harness.BusyboxImage(t), "sleep", "1000")...).OK()
		t.Cleanup(func() { harness.Docker(t, "rm", "--force", id) })
		return id
	}
	ours := []string{"hermes-profile=default", "hermes-install=" + installID}
	created, exited := made("create", ours...), made("run -d", ours...)
	unlabelled := made("create", "hermes-profile=default")
	spared := []string{kept, made("run -d", ours...), unlabelled, made("create", "hermes-profile=other", "hermes-install="+installID)}
	harness.Docker(t, "kill", exited, kept).OK()

	in.Hermes(t, "sandbox", "reap").OK()
	in.Hermes(t, "sandbox", "reap", "--older-than", "0s", "--dry-run").Says("old")
	same(t, "young ones exist", []bool{exists(t, created), exists(t, exited)}, []bool{true, true})
	in.Hermes(t, "sandbox", "reap", "--older-than", "0s").OK()
	same(t, "old ones exist", []bool{exists(t, created), exists(t, exited)}, []bool{false, false})
	for i, id := range spared {
		same(t, fmt.Sprint("spared container ", i), exists(t, id), true)
	}
	in.Hermes(t, "sandbox", "list", "--all", "--json").Says(unlabelled)

	// As after the host was off: everything stopped, and the gateway starts first.
	in.Restart(t)
	in.run(t, "ls /installed").Prints("/installed")
	harness.Docker(t, "kill", kept).OK()
	in.Hermes(t, "sandbox", "reap", "--older-than", "0s", "--all").OK()
	same(t, "the default task's exists", exists(t, kept), false)
}

func TestARestoredCopyOfTheVolumeIsAnotherInstall(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	original := start(t, harness.Options{})
	original.run(t, "echo original > f").OK()
	original.run(t, "true", "--task", "stopped").OK()
	stopped := original.id(t, "--task", "stopped")
	harness.Docker(t, "kill", stopped).OK()

	data := harness.BindData(t)
	harness.Command(t, nil, "cp", "-a", original.Data.Dir+"/.", data.Dir).OK()
	copied := start(t, harness.Options{Data: data}, "container_disk: 0")
	same(t, "notices", copied.run(t, "echo copy >> f").Exits(0).Stderr, "")
	copied.Hermes(t, "sandbox", "reap", "--older-than", "0s", "--all").OK()
	copied.Hermes(t, "sandbox", "reset", "--purge").OK()
	same(t, "the original's stopped container exists", exists(t, stopped), true)
	same(t, "notices", original.run(t, "grep -x original f && ! grep copy f").Exits(0).Stderr, "")
}

func TestASandboxThatIsNotPersistedEndsWithItsGateway(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	in := start(t, harness.Options{}, "docker_persist_across_processes: false")
	in.run(t, "echo work > f").OK()
	first := in.id(t)
	in.Hermes(t, "gateway", "stop").OK()
	same(t, "exists after the gateway's exit", exists(t, first), false)
	in.run(t, "cat f").Prints("work")
	same(t, "containers after a command with no gateway", len(in.Sandboxes(t)), 0)

	in.set(t, "lifetime_seconds: 9999")
	in.Data.Write(t, ".env", "TERMINAL_DOCKER_PERSIST_ACROSS_PROCESSES=false\nTERMINAL_LIFETIME_SECONDS=1\n")
	in.Hermes(t, "gateway", "start").OK()
	in.WaitState(t, "gateway-default", "running")
	in.run(t, "sleep 2; cat f").Prints("work")
	harness.Eventually(t, "the idle sandbox is removed", func() bool { return len(in.Sandboxes(t)) == 0 })
	in.run(t, "cat f").Prints("work")
}

func TestAKilledGatewaysSandboxIsReapedAtItsNextStart(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	in := start(t, harness.Options{}, "docker_persist_across_processes: false")
	in.Data.Write(t, ".env", "TERMINAL_DOCKER_ORPHAN_REAPER=false\n")
	in.run(t, "true").OK()
	orphan := in.id(t)
	in.Kill(t)
	in.Start(t)
	in.WaitState(t, "gateway-default", "running")
	in.run(t, "true").OK()
	same(t, "exists with the reaper off", exists(t, orphan), true)

	// A living gateway's sandbox is safe from a reaper in another process.
	living := in.id(t)
	other := in.ExecWith(t, []string{"-e", "SUPERVISOR_RUN_DIR=/tmp/none", "-u", "hermes"}, "hermes", "sandbox", "reap", "--all", "--older-than", "0s", "--dry-run", "--json")
	same(t, "would be reaped", []bool{strings.Contains(other.OK(), orphan), strings.Contains(other.OK(), living)}, []bool{true, false})

	harness.Must(t, os.Remove(in.Data.Path(".env")))
	in.Hermes(t, "gateway", "restart").OK()
	harness.Eventually(t, "the orphan is reaped", func() bool { return !exists(t, orphan) })
}

func TestPurgeRemovesWhatOnlyRootCanAndFollowsNoLink(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{})
	in.Data.Write(t, "precious/f", "kept")
	in.run(t, "mkdir -p a/b && touch a/b/f && chmod 0 a/b a && ln -s /opt/data/precious here && ln -s "+in.Data.Path("precious")+" there && chown 0 . && chmod 700 .").OK()
	in.Hermes(t, "sandbox", "reset", "--purge").OK()
	same(t, "the task's folder exists", in.Data.Exists("sandboxes/docker/default"), false)
	same(t, "the linked file", in.Data.Read(t, "precious/f"), "kept")
	in.Hermes(t, "sandbox", "list", "--json").Prints("[]")
}
