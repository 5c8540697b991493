//go:build e2e

package engine

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
)

// mkdir makes folders of the volume as the service user, as an agent would.
func (in install) mkdir(t *testing.T, folders ...string) {
	t.Helper()
	in.ExecWith(t, []string{"-u", "hermes", "-w", "/opt/data"}, append([]string{"mkdir", "-p"}, folders...)...).OK()
}

func TestNewMountsOfTheAgentsFoldersEndNoJob(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	in := start(t, harness.Options{Command: withoutGateway})
	in.run(t, "touch /installed").OK()
	in.run(t, "sleep 1000", "--background").OK()
	first := in.id(t)

	in.mkdir(t, "team", "image_cache", "moved")
	for _, folder := range []string{"team", "image_cache", "moved"} {
		in.Data.Write(t, folder+"/f", folder+"\n")
	}
	in.Data.Write(t, "config.yaml", "skills: {external_dirs: [team]}\n")
	harness.Must(t, os.Rename(in.Data.Path("skills"), in.Data.Path("skills.old")))
	harness.Must(t, os.Symlink("moved", in.Data.Path("skills")))
	in.run(t, "ls /installed").Says("the mounts of skills and caches", "sandbox reset").OK()
	same(t, "the container", in.id(t), first)
	same(t, "the job", harness.JSON[[]sandbox.Job](in.Hermes(t, "sandbox", "jobs", "--json"))[0].State, sandbox.JobRunning)

	// Its old source is now a link, which the engine must not follow unchecked.
	harness.Docker(t, "kill", first).OK()
	const read = "cd /root/.hermes; cat skills/f external_skills/0/f cache/images/f | xargs; touch external_skills/0/f cache/images/f 2>&1 | grep -c Read-only"
	in.run(t, read).Says("replaced").Prints("moved team image_cache\n2")
	same(t, "anything waiting for a reset", strings.Contains(in.notices(t), "sandbox reset"), false)

	in.run(t, "touch /installed").OK()
	in.mkdir(t, "audio_cache")
	harness.Docker(t, "kill", in.id(t)).OK()
	in.run(t, "ls /installed").Prints("/installed")
}

func TestTheAgentsKeysInARealSandbox(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{}, "docker_shm_size: 3g", "docker_snap_compat: true", "env_passthrough: [LISTED, OPENAI_API_KEY]",
		"forward_skill_env: true", "shell_init_files: ['~/init']", "modal_mode: auto")
	in.Data.Write(t, ".env", "LISTED=listed\nASKED=asked\nOPENAI_API_KEY=model\nSLACK_BOT_TOKEN=chat\n")
	in.Data.Write(t, "skills/a/SKILL.md", "---\nrequired_environment_variables: [ASKED, SLACK_BOT_TOKEN]\n---\n")
	in.mkdir(t, "sandboxes/docker/default/home")
	in.Data.Write(t, "sandboxes/docker/default/home/init", "export INIT=read\n")
	in.run(t, `echo $LISTED $ASKED $OPENAI_API_KEY $SLACK_BOT_TOKEN $INIT $(df -m --output=size /dev/shm | tail -1) $(grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status)`).
		Says("does not pass on OPENAI_API_KEY", "setuid").Prints("listed asked read 3072 CapBnd: 00000000000000eb NoNewPrivs: 0")
	in.run(t, `(sleep 0.01 & echo $! >/tmp/orphan); while test -e /proc/$(cat /tmp/orphan); do sleep 0.02; done; cat /proc/1/comm`).Prints("sandboxd")

	in.set(t, "docker_shm_size: ''")
	contains(t, in.notices(t), "terminal.docker_shm_size, terminal.docker_snap_compat", "sandbox reset")
	in.Hermes(t, "sandbox", "reset").OK()
	in.run(t, `echo $(df -m --output=size /dev/shm | tail -1) $(grep ^NoNewPrivs /proc/self/status)`).Prints("64 NoNewPrivs: 1")
}

func TestANamedProfileGoesOnInTheFolderThatTheAgentMade(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	in := start(t, harness.Options{Command: withoutGateway})
	sum := sha256.Sum256([]byte("profile:coder"))
	agents := fmt.Sprintf("profiles/coder/sandboxes/docker/profile_coder-%x/workspace", sum[:6])
	in.mkdir(t, agents)
	in.Data.Write(t, agents+"/f", "earlier\n")
	coder := func(args ...string) harness.Result {
		return in.Hermes(t, append([]string{"-p", "coder", "sandbox"}, args...)...)
	}
	coder("exec", "--", "cat f; echo later >> f").Prints("earlier")
	coder("reset").OK()
	coder("exec", "--", "cat f").Prints("earlier\nlater")

	// Beside a folder of its own, the agent's is neither used nor purged.
	in.mkdir(t, "profiles/coder/sandboxes/docker/default/workspace")
	coder("reset", "--purge").OK()
	coder("exec", "--", "ls").Prints("")
	same(t, "the agent's file", in.Data.Read(t, agents+"/f"), "earlier\nlater\n")
}
