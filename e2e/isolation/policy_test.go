//go:build e2e

package isolation

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"hermes-supervisor/e2e/harness"
)

const (
	coderHome = "profiles/coder/"
	// othersSecret is in the profile "other", where nothing of coder's may reach.
	othersSecret = "secret-of-other"
)

// policed is an isolated container with the profiles coder and other. The tests change coder's files
// from the host, as its agent could from inside.
type policed struct{ *harness.Container }

func startPoliced(t *testing.T, o harness.Options) policed {
	t.Helper()
	o.Docker, o.NoSandboxImage = true, true
	c := policed{harness.Start(t, o)}
	for _, name := range []string{"coder", "other"} {
		c.Hermes(t, "profile", "create", name).OK()
	}
	c.Data.Write(t, "profiles/other/.env", "TOKEN="+othersSecret+"\n")
	c.Data.Write(t, "profiles/other/skills/notes", othersSecret)
	c.set(t, "")
	c.Hermes(t, "-p", "coder", "gateway", "start").OK()
	return c
}

// set replaces coder's settings. They name the test's image unless they name another.
func (c policed) set(t *testing.T, terminal string) {
	t.Helper()
	if !strings.Contains(terminal, "docker_image") {
		terminal = fmt.Sprintf("docker_image: %q, %s", c.SandboxImage, terminal)
	}
	c.Data.Write(t, coderHome+"config.yaml", "terminal: {"+terminal+"}\n")
}

func (c policed) coder(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return c.Hermes(t, append([]string{"-p", "coder"}, args...)...)
}

func (c policed) run(t *testing.T, task, script string) harness.Result {
	t.Helper()
	return c.coder(t, "sandbox", "exec", "--task", task, "--", "sh", "-c", script)
}

func (c policed) standIn(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return c.ExecWith(t, []string{"--user", "hermes"}, append(append([]string{
		"/opt/hermes/libexec/docker", "run", "-d", "--label", "hermes-profile=coder", "--label", "hermes-task-id=default",
	}, args...), "sleep", "infinity")...)
}

func (c policed) sandboxOf(t *testing.T, task string) harness.Sandbox {
	t.Helper()
	for _, s := range c.Sandboxes(t) {
		if s.Profile == "coder" && s.Task == task {
			return s
		}
	}
	return harness.Sandbox{}
}

func (c policed) inspect(t *testing.T, task, format string) harness.Result {
	t.Helper()
	return harness.Docker(t, "inspect", "--format", format, c.sandboxOf(t, task).ID)
}

// link puts a link in the place of one of coder's files, until the test ends.
func (c policed) link(t *testing.T, name, target string) {
	t.Helper()
	path := c.Data.Path(coderHome + name)
	moved := os.Rename(path, path+".real") == nil
	harness.Must(t, os.Symlink(target, path))
	t.Cleanup(func() {
		if harness.Must(t, os.Remove(path)); moved {
			harness.Must(t, os.Rename(path+".real", path))
		}
	})
}

func (c policed) setPolicy(t *testing.T, block string) {
	t.Helper()
	c.WriteConfig(t, "isolation: {enabled: true, "+block+"}\n")
	c.Hermes(t, "service", "reload").OK()
}

func TestThePolicyBoundsASandbox(t *testing.T) {
	t.Parallel()
	datasets, private := t.TempDir(), t.TempDir()
	harness.WriteFile(t, datasets+"/set/rows", "rows")
	harness.WriteFile(t, private+"/rows", othersSecret)
	harness.Must(t, os.Symlink(private, datasets+"/link"))
	c := startPoliced(t, harness.Options{Env: []string{"HERMES_ISOLATION=1", "ROOTS=" + othersSecret, "GIVEN=given"}})
	c.setPolicy(t, fmt.Sprintf(`images: [%q], mounts: ["%s:ro"], flags: [--shm-size], env: [GIVEN], limits: {cpu: 0.5, memory: 256m, pids: 128, sandboxes: 2}`,
		c.SandboxImage, datasets))

	t.Run("what is outside it is refused by each road", func(t *testing.T) {
		for _, asked := range []struct {
			key, value, policyKey string
			run                   []string
		}{
			{"docker_image", harness.DebianImage(t), "isolation.images", []string{harness.DebianImage(t)}},
			{"docker_volumes", `["` + private + `:/d:ro"]`, "isolation.mounts", []string{"-v", private + ":/d:ro", c.SandboxImage}},
			{"docker_extra_args", `["--cap-add=NET_RAW"]`, "isolation.flags", []string{"--cap-add", "NET_RAW", c.SandboxImage}},
			{"container_memory", "1g", "isolation.limits.memory", []string{"--memory", "1g", c.SandboxImage}},
			{"backend", "local", "isolation.profiles.coder", nil},
			{"sandbox_dir", "/opt/data/profiles/other/skills", "isolation.profiles.coder", nil},
			{"audit_days", "0", "isolation.profiles.coder", nil},
			{"docker_forward_env", `["ROOTS"]`, "isolation.env", nil},
		} {
			c.set(t, asked.key+": "+asked.value)
			c.run(t, "default", "true").Exits(125).Says("terminal."+asked.key, "config.yaml:1", asked.policyKey)
			c.set(t, "")
			variable := "TERMINAL_" + strings.ToUpper(asked.key)
			c.Data.Write(t, coderHome+".env", variable+"='"+asked.value+"'\n")
			c.run(t, "default", "true").Exits(125).Says(variable, asked.policyKey)
			c.Data.Write(t, coderHome+".env", "A=b\n")
			if asked.run != nil {
				c.standIn(t, asked.run...).Exits(125).Says("terminal."+asked.key, asked.policyKey)
			}
		}
		c.Data.Write(t, coderHome+".env", "DOCKER_HOST=unix:///opt/data/profiles/coder/engine.sock\n")
		c.run(t, "default", "true").Exits(125).Says("DOCKER_HOST", "isolation.profiles.coder.env")
		c.Data.Write(t, coderHome+".env", "A=b\n")

		c.Data.Write(t, coderHome+"sandboxes/extras/forged.json", `{"volumes": ["`+private+`:/d:ro"]}`)
		c.run(t, "forged", "true").Exits(125).Says("forged.json", "isolation.mounts")
		if made := c.Sandboxes(t); len(made) > 0 {
			t.Errorf("sandboxes were made: %v", made)
		}
	})

	t.Run("what is inside it works", func(t *testing.T) {
		c.Data.Write(t, coderHome+"skills/skill", "skill")
		c.Data.Write(t, coderHome+"keys/token", "token")
		c.Data.Write(t, coderHome+"cache/web/page", "page")
		c.Data.Write(t, coderHome+"image_cache/photo", "photo")
		c.set(t, fmt.Sprintf(`docker_volumes: ["%s:/mnt/all:ro", "%[1]s/set:/workspace/set:ro"], docker_extra_args: [--shm-size=32m], `+
			`docker_forward_env: [GIVEN], credential_files: [keys/token]`, datasets))
		const script = `cd ~/.hermes; cat skills/skill keys/token cache/web/page cache/images/photo /mnt/all/set/rows /workspace/set/rows; echo $GIVEN; ! touch skills/new 2>/dev/null`
		c.run(t, "default", script).Prints("skilltokenpagephotorowsrowsgiven")
		c.inspect(t, "default", "{{.HostConfig.NanoCpus}} {{.HostConfig.Memory}} {{.HostConfig.PidsLimit}}").Prints("500000000 268435456 128")

		c.run(t, "default", "touch /installed").OK()
		harness.Docker(t, "kill", c.sandboxOf(t, "default").ID).OK()
		c.run(t, "default", "test -e /installed && "+script).Prints("skilltokenpagephotorowsrowsgiven")
	})

	t.Run("a link below a listed folder is not followed", func(t *testing.T) {
		c.set(t, fmt.Sprintf(`docker_volumes: ["%s/link:/d:ro"]`, datasets))
		c.run(t, "linked", "cat /d/rows").Exits(125).Says("the mount for /d is not what was checked")
		c.set(t, "")
	})

	t.Run("racing commands get no more sandboxes than the limit", func(t *testing.T) {
		var racers sync.WaitGroup
		results := make([]harness.Result, 3)
		for i := range results {
			racers.Go(func() { results[i] = c.run(t, fmt.Sprint("task", i), "true") })
		}
		racers.Wait()
		made := 0
		for _, result := range results {
			if result.Code == 0 {
				made++
			} else {
				result.Exits(125).Says("isolation.limits.sandboxes")
			}
		}
		if made != 1 {
			t.Errorf("%d sandboxes were made beside the default one", made)
		}
	})
}

func TestAMistakeInThePolicy(t *testing.T) {
	t.Parallel()
	const mistake = "isolation:\n  enabled: true\n  limits: {memory: lots}\n"
	if booted := harness.Run(t, harness.Options{Config: mistake}).Says(".yaml:3", `"lots"`); booted.Code == 0 {
		t.Error("the boot went on")
	}
	c := startPoliced(t, harness.Options{Config: "isolation: {enabled: true, images: []}\n"})
	for edit, why := range map[string]string{mistake: ".yaml:3", "isolation: {enabled: false}\n": "restart the container"} {
		c.WriteConfig(t, edit)
		if c.Hermes(t, "service", "reload").Says(why).Code == 0 {
			t.Errorf("%s was accepted", edit)
		}
		c.run(t, "default", "true").Exits(125).Says("isolation.images")
	}
}

func TestSandboxesThatExistAreHeldToThePolicy(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	folder := t.TempDir()
	harness.WriteFile(t, folder+"/file", "mounted")
	c := startPoliced(t, harness.Options{})
	c.Data.Write(t, coderHome+"sandboxes/extras/wide.json", `{"volumes": ["`+folder+`:/d:ro"]}`)
	c.run(t, "wide", "cat /d/file").Prints("mounted")
	c.run(t, "default", "touch /installed /workspace/work").OK()
	isPaused := func(task string) {
		t.Helper()
		harness.Eventually(t, task+" is paused", func() bool { return c.sandboxOf(t, task).State == "paused" })
	}

	c.WriteConfig(t, "isolation: {enabled: true, limits: {memory: 512m}}\n")
	c.Restart(t)
	isPaused("wide")
	c.run(t, "default", "test -e /installed").OK()
	c.inspect(t, "default", "{{.HostConfig.Memory}}").Prints("536870912")

	// Settings that no longer ask for the mount do not win the old container back.
	harness.Must(t, os.Remove(c.Data.Path(coderHome+"sandboxes/extras/wide.json")))
	c.coder(t, "sandbox", "cp", "--task", "wide", ":/d/file", "-").Says("isolation policy does not allow")
	c.run(t, "wide", "test ! -e /d/file").Says("replaced").OK()

	// A pin holds for a running sandbox, though its agent breaks the profile's files.
	c.Data.Write(t, coderHome+"config.yaml", "terminal: [")
	c.setPolicy(t, "profiles: {coder: {terminal: {egress_allow: []}}}")
	isPaused("wide")
	isPaused("default")
	c.set(t, `egress_allow: ["*"]`)
	c.run(t, "default", "ls /sys/class/net /workspace/work").Says("root has pinned").Prints("/workspace/work\n\n/sys/class/net:\nlo")

	c.WriteConfig(t, "\n")
	c.Restart(t)
	c.Data.Write(t, coderHome+"skills/skill", "skill")
	harness.Docker(t, "kill", c.sandboxOf(t, "default").ID).OK()
	c.run(t, "default", "test ! -L ~/.hermes/skills && cat ~/.hermes/skills/skill /workspace/work").Prints("skill")
}
