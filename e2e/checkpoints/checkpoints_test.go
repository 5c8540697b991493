//go:build e2e

package checkpoints_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

const (
	oddTree = `mkdir -p src/empty shared; echo code >src/main; ln src/main src/hard; ln -s /nowhere dangling; mkfifo pipe; echo odd >$'new\nline\xff'
		truncate -s 1G sparse; echo secret >private; chmod 0 private; echo other >others; chown 1234:5678 others shared; chmod 4755 src/main
		touch -d 1999-01-01T00:00:00.123456789 others; echo rc >>~/.bashrc; cd src; export STAGE=first`
	install = `printf '#!/bin/sh\necho %s\n' >/usr/local/bin/tool; chmod +x /usr/local/bin/tool`
)

func TestUndoAndFork(t *testing.T) {
	lent := t.TempDir()
	b := start(t, fmt.Sprintf(`docker_volumes: ["%s:/workspace/mounted"]`, lent), harness.Options{})
	b.sh(fmt.Sprintf(install, "one") + "; echo old >mounted/f; " + oddTree)
	// The sandbox's own root cannot set this bit for another group.
	harness.Must(t, os.Chmod(b.Data.Path("sandboxes/docker/default/workspace/shared"), os.ModeSetgid|0o775))
	job := b.verb("exec --background", "--", "sleep 1000").OK()
	before, first := b.state(), b.container()
	// The engine remembers only its last few events, so they are followed from before.
	events := harness.Spawn(t, "docker", "events", "--since", "1", "--filter", "container="+first, "--format", "{{.Action}}")
	id := b.verb("checkpoint create", "start").OK()

	b.step("a checkpoint is labelled, out of reach, and stops nothing", func(b box) {
		check.Equal(b.t, fmt.Sprint(b.list()[0].ID, b.list()[0].Packages, len(b.images())), fmt.Sprint(id, true, 1))
		b.verb("checkpoints").Says(id, "start", "files, packages")
		b.verb("jobs").Says("running")
		check.Equal(b.t, strings.Contains(harness.Docker(b.t, "inspect", "--format", "{{json .Mounts}}", first).OK(), "checkpoints"), false)
		events.Expect("commit")
		check.Equal(b.t, strings.Contains(events.Output(), "pause"), false)
	})
	b.step("a restore of paths ends no job", func(b box) {
		b.sh(`rm -r /workspace/src /workspace/others; echo new >/workspace/mounted/f; cd /workspace`)
		b.verb("checkpoint diff", "start").Says("removed  /workspace/src/main", "removed  /workspace/others")
		b.verb("checkpoint restore", id, "src").Says("To undo this")
		b.verb("checkpoint diff", id).Prints("removed  /workspace/others")
		b.verb("checkpoint restore", id, "mounted/f").Exits(1).Says("mount")
		b.verb("jobs").Says("running")
	})
	b.step("with the same packages the container stays, and no image is made", func(b box) {
		b.sh(`find /workspace /root -mindepth 1 -maxdepth 1 ! -name mounted ! -name .hermes -exec rm -r {} +; unset STAGE`)
		b.verb("checkpoint restore", "start").Says("Ended job " + job)
		check.Equal(b.t, b.state(), before)
		check.Equal(b.t, b.sh(`echo $PWD $STAGE $(cat /workspace/mounted/f) $(stat -c %b /workspace/sparse)`), "/workspace/src first new 0")
		check.Equal(b.t, fmt.Sprint(b.container(), len(b.images())), fmt.Sprint(first, 1))
	})
	b.step("packages come back, and that can be undone", func(b box) {
		b.sh(fmt.Sprintf(install, "two") + "; export STAGE=second")
		restored := b.restore("start")
		result := b.verb("exec", "--", `echo $(tool) $STAGE`)
		check.Equal(b.t, result.Stdout+result.Stderr, "one first\n")
		check.Equal(b.t, b.state(), before)
		check.Equal(b.t, len(harness.JSON[[]sandbox.Job](b.verb("jobs --json"))), 0)
		check.Equal(b.t, strings.Contains(b.verb("status").OK(), "not yet applied"), false)
		b.restore(restored.Undo)
		check.Equal(b.t, fmt.Sprint(b.sh(`echo $(tool) $STAGE`), len(b.images())), "two second2")
	})
	b.step("a fork has the files, the shell and the packages", func(b box) {
		harness.Slow(b.t)
		b.verb("fork", "past", "--from", "start").OK()
		b.verb("fork", "past").Exits(1).Says("exists already")
		past := b.in("default", "past")
		check.Equal(b.t, past.state(), before)
		check.Equal(b.t, past.sh(`echo $(tool) $STAGE $PWD; rm main`), "one first /workspace/src")
		check.Equal(b.t, b.sh(`echo $(tool) $(cat main)`), "two code")
		past.verb("reset --purge").OK()
	})
	b.step("without its image a checkpoint brings back the files", func(b box) {
		harness.Slow(b.t)
		harness.Docker(b.t, "rmi", b.images()[1]).OK()
		b.sh(`rm main`)
		b.verb("checkpoint restore", "start").Says("image is gone")
		check.Equal(b.t, b.state(), before)
	})
	b.step("all is on record, and a purge leaves nothing", func(b box) {
		b.Hermes(b.t, "audit", "--json").Says(`"checkpoint"`, `"create"`, `"restore"`, id)
		b.verb("reset --purge").OK()
		check.Equal(b.t, fmt.Sprint(len(b.list()), len(b.images()), b.Data.Exists("sandboxes/checkpoints/default")), "0 0 false")
	})
}

func TestCheckpointsFollowTheirProfile(t *testing.T) {
	harness.Slow(t)
	b := start(t, "", harness.Options{})
	profile := func(args ...string) harness.Result { return b.Hermes(t, append([]string{"profile"}, args...)...) }
	profile("create", "one").OK()
	one, two, copied := b.in("one", "default"), b.in("two", "default"), b.in("copied", "default")
	one.sh(fmt.Sprintf(install, "kept") + "; " + oddTree)
	before := one.state()
	one.verb("checkpoint create", "start").OK()
	one.sh("rm main")

	profile("create", "clone", "--clone-from", "one").OK()
	check.Equal(t, len(b.in("clone", "default").list()), 0)
	profile("export", "one", "-o", "/opt/data/plain.tgz").Says("--with-checkpoints")
	check.Equal(t, strings.Contains(harness.Command(t, nil, "tar", "-tf", b.Data.Path("plain.tgz")).OK(), "checkpoints"), false)
	profile("export", "one", "--with-checkpoints", "-o", "/opt/data/whole.tgz").OK()
	profile("import", "/opt/data/whole.tgz", "--name", "copied").OK()
	// Its record names an image that is on the engine, but is another profile's.
	copied.verb("checkpoint restore", "start").Says("image is gone")
	check.Equal(t, copied.state(), before)
	profile("delete", "copied", "--purge", "--yes").OK()

	profile("rename", "one", "two").OK()
	profile("delete", "two", "--yes").OK()
	profile("restore", "two").OK()
	two.restore("start")
	check.Equal(t, two.sh("tool")+two.state(), "kept"+before)
	profile("delete", "two", "--yes").OK()
	profile("delete", "two", "--purge", "--yes").OK()
	check.Equal(t, len(b.images()), 0)
}

func TestOtherKindsOfSandbox(t *testing.T) {
	harness.Slow(t)
	t.Run("a user who is not root", func(t *testing.T) {
		b := start(t, "docker_run_as_host_user: true", harness.Options{})
		b.sh(`mkdir -p locked/in later; echo one | tee locked/in/f closed; ln locked/in/f later/link; ln locked/in/f zlink; chmod 0 closed; chmod 500 locked/in locked`)
		harness.Must(t, os.WriteFile(b.Data.Path("sandboxes/docker/default/workspace/roots"), nil, 0o600))
		before := b.state()
		b.verb("checkpoint create", "start").Says("leaves out /workspace/roots")
		b.sh(`chmod -R u+rwx locked; rm -rf locked later zlink closed; mkdir -p new/in; touch new/in/f; chmod 0 new/in new`)
		undo := b.restore("start").Undo
		check.Equal(t, b.state(), before)
		check.Equal(t, b.sh(`chmod 400 closed; cat closed`), "one")
		b.restore(undo)
		check.Equal(t, b.sh(`chmod -R u+rx new; echo * new/in/*`), "new roots new/in/f")
	})
	t.Run("packages from apt", func(t *testing.T) {
		b := start(t, "docker_image: "+strconv.Quote(harness.StandIn(t, "apt")), harness.Options{NoSandboxImage: true})
		b.verb("checkpoint create", "bare").OK()
		b.sh(`apt-get update && apt-get install -y nginx`)
		installed := b.restore("bare").Undo
		b.verb("exec", "--", "nginx -v").Exits(127)
		b.restore(installed)
		b.sh(`nginx -t && dpkg --verify nginx`)
	})
	t.Run("files in memory", func(t *testing.T) {
		b := start(t, "container_persistent: false", harness.Options{})
		b.sh(oddTree + "; " + fmt.Sprintf(install, "kept"))
		before := b.state()
		b.verb("checkpoint create", "start").OK()
		b.verb("reset").OK()
		b.restore("start")
		check.Equal(t, b.sh("tool")+b.state(), "kept"+before)
	})
	t.Run("the user's own workspace", func(t *testing.T) {
		b := start(t, fmt.Sprintf(`docker_volumes: ["%s:/workspace"]`, t.TempDir()), harness.Options{})
		b.sh(`echo old | tee f ~/f`)
		b.verb("checkpoint create", "start").Says("leaves out /workspace")
		b.sh(`echo new | tee f g ~/f`)
		undo := b.restore("start").Undo
		check.Equal(t, b.sh(`echo $(cat f g ~/f)`), "new new old")
		// The two share an image, which goes with the last of them.
		for left, id := range slices.Backward([]string{undo, "start"}) {
			b.verb("checkpoint delete", id).OK()
			check.Equal(t, len(b.images()), left)
		}
	})
	t.Run("the timer", func(t *testing.T) {
		b := start(t, "", harness.Options{})
		b.Hermes(t, "config", "set", "terminal.checkpoint_every", "1s").OK()
		b.sh(`touch f`)
		harness.Eventually(t, "a checkpoint with the file", func() bool {
			list := b.list()
			return len(list) > 0 && b.verb("checkpoint diff", list[len(list)-1].ID).OK() == ""
		})
		check.Equal(t, fmt.Sprint(b.list()[0].MadeBy, len(b.images())), "timer0")
	})
}

func TestARestoreOutlastsAKill(t *testing.T) {
	harness.Slow(t)
	b := start(t, "", harness.Options{})
	b.sh(fmt.Sprintf(install, "one") + `; head -c 50M /dev/urandom | split -b 10k -a 3`)
	before := b.state()
	b.verb("checkpoint create", "start").OK()
	for name, kill := range map[string]func(){
		"the supervisor": func() { b.Kill(t); b.Start(t) },
		"the sandbox":    func() { harness.Docker(t, "kill", b.container()) },
	} {
		b.sh(fmt.Sprintf(install, "two") + `; rm -f x*; echo work >work`)
		restore := b.Spawn(t, "hermes", "sandbox", "checkpoint", "restore", "start")
		harness.Eventually(t, "the first file to come back", func() bool { return b.Data.Exists("sandboxes/docker/default/workspace/xaaa") })
		kill()
		t.Logf("after a kill of %s: %v", name, restore.Wait())
		check.Equal(t, b.state()+b.sh("tool"), before+"one")
		list := b.list()
		b.restore(list[len(list)-1].ID)
		check.Equal(t, b.sh("echo $(tool) *"), "two work")
	}
}

// peakMemory returns the most that a process has had resident, in kB.
func peakMemory(t *testing.T, status string) int {
	_, rest, _ := strings.Cut(status, "VmHWM:")
	kB, err := strconv.Atoi(strings.Fields(rest)[0])
	harness.Must(t, err)
	return kB
}

func TestMemoryStaysFlat(t *testing.T) {
	harness.Slow(t)
	b := start(t, "timeout: 0", harness.Options{})
	var peaks [][2]int
	for _, folders := range []int{20, 200} {
		// Each folder has 1,000 files of 20 kB, which all differ, and which compress so that the test writes less.
		b.sh(fmt.Sprintf(`for d in $(seq %d); do [ -d $d ] || { mkdir $d; seq -f "$d %%01990g" 10000 | split -l 10 -a 3 - $d/; }; done`, folders))
		made := harness.JSON[sandbox.Checkpoint](b.long("create", "--files-only", "--json"))
		check.Equal(t, made.Files >= int64(folders)*1000 && made.Size > int64(folders)*19e6, true)
		b.sh(fmt.Sprintf(`rm -r $(seq %d)`, folders/4))
		b.long("restore", made.ID).OK()
		b.long("diff", made.ID).Prints("")
		gateway := b.Exec(t, "cat", fmt.Sprintf("/proc/%d/status", b.Service(t, "gateway-default").PID)).OK()
		peaks = append(peaks, [2]int{peakMemory(t, gateway), peakMemory(t, b.sh(`cat /proc/$PPID/status`))})
	}
	t.Logf("peak kB of the gateway and of sandboxd, with 20,000 and 200,000 files: %v", peaks)
	for i, who := range []string{"the gateway", "sandboxd"} {
		if peaks[1][i] > peaks[0][i]*3/2 {
			t.Errorf("%s went from %d kB to %d with ten times the files", who, peaks[0][i], peaks[1][i])
		}
	}
}
