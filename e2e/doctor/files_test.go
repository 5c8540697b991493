//go:build e2e

package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/admin/doctor"
	"hermes-supervisor/internal/testutil/check"
)

func TestFaultsInTheProfilesFiles(t *testing.T) {
	t.Parallel()
	c := start(t, harness.Options{Docker: true})
	c.Hermes(t, "profile", "create", "coder").OK()
	c.Hermes(t, "doctor").Exits(0).Says("2 profiles", "Nothing is broken.")

	t.Run("a .env written by root", func(t *testing.T) {
		c.Sh(t, "echo A=kept > /opt/data/.env").OK()
		c.Hermes(t, "doctor").Exits(1).Says("/opt/data/.env belongs to root", "restart the container", "1 thing is broken")
		r := c.examine(t, "--fix")
		same(t, "healthy", r.Healthy, true)
		check.Contains(t, strings.Join(r.Repaired, "\n"), "replaced /opt/data/.env", "closed /opt/data/.env")
		c.Sh(t, "stat -c '%u %a' /opt/data/.env; cat /opt/data/.env").Prints("10000 600\nA=kept")
	})
	t.Run("root's files deep in a profile, but not those in a workspace or outside our part", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/skills/a/b/note", "")
		c.Data.Write(t, "profiles/coder/sandboxes/docker/x/workspace/note", "")
		c.Sh(t, `cd /opt/data; touch mine profiles/coder/sandboxes/docker/x/workspace/roots "profiles/coder/skills/a/b/it's \$HOME"`).OK()
		f := has(t, c.examine(t, "--fix"), "ownership", doctor.Broken, "it's $HOME belongs to root")
		same(t, "a restart is offered", strings.Contains(f.Fix, "restart"), false)
		c.follow(t, f, "chown")
		c.clears(t, "ownership")
	})
	t.Run("a volume that cannot be written", func(t *testing.T) {
		c.Sh(t, "chown 0:0 /opt/data; chmod 755 /opt/data").OK()
		c.follow(t, c.names(t, "volume", doctor.Broken, "it belongs to uid 0"), "chown")
		c.clears(t, "volume")
	})
	t.Run("mistakes in .env and config.yaml", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/.env", "A=1\nTOKEN=\"hunter2-unclosed\n")
		c.Data.Write(t, "profiles/coder/config.yaml", "terminal:\n  container_memory: lots\n")
		result := c.Hermes(t, "doctor", "--json")
		same(t, "the secret is shown", strings.Contains(result.Stdout, "hunter2"), false)
		has(t, report(t, result), "settings", doctor.Broken, "profiles/coder/.env, line 2")
		c.Data.Write(t, "profiles/coder/.env", "A=1\n")
		c.follow(t, has(t, report(t, result), "settings", doctor.Broken, "terminal.container_memory"), "config unset")
		c.clears(t, "settings")
	})
	t.Run("a backend that cannot run, a misspelt key and a forwarded name with no value", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/config.yaml", "terminal:\n  backend: daytona\n  docker_imgae: x\n  docker_forward_env: [TOKEN]\n")
		r := c.examine(t)
		c.follow(t, has(t, r, "settings", doctor.Broken, `"daytona" is not supported`), "config set")
		c.Sh(t, "echo value | "+command(t, has(t, r, "settings", doctor.Warning, "TOKEN is to be forwarded"), "secret set")).OK()
		has(t, r, "settings", doctor.Warning, "docker_imgae")
		c.Sh(t, "sed -i /docker_imgae/d /opt/data/profiles/coder/config.yaml").OK()
		c.clears(t, "settings")
	})
	t.Run("corrupt state", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/gateway_state.json", `{"desired_st`)
		c.follow(t, c.names(t, "state", doctor.Broken, "coder/gateway_state.json"), "gateway stop")
		c.clears(t, "state")

		pid := c.Service(t, "gateway-default").PID
		c.Data.Write(t, ".gateway-intent", "?")
		check.Contains(t, strings.Join(c.examine(t, "--fix").Repaired, "\n"), "saved the gateway of default as running")
		same(t, "the intent", c.Data.Read(t, ".gateway-intent"), "running\n")
		same(t, "the gateway's pid", c.Service(t, "gateway-default").PID, pid)
		kept, _ := filepath.Glob(c.Data.Path(".gateway-intent.corrupt-*"))
		same(t, "copies kept", len(kept), 1)
	})
	t.Run("what is in profiles/ and is no profile", func(t *testing.T) {
		c.Data.Write(t, "profiles/My Bot/config.yaml", "")
		c.Data.Write(t, "profiles/notes.txt", "")
		r := c.examine(t)
		c.follow(t, has(t, r, "profiles", doctor.Warning, "My Bot is skipped"), "mv")
		has(t, r, "profiles", doctor.Note, "notes.txt is skipped")
		harness.Must(t, os.Rename(c.Data.Path("profiles/notes.txt"), c.Data.Path("notes.txt")))
		has(t, c.clears(t, "profiles"), "profiles", doctor.OK, "3 profiles")
	})
	t.Run("another user is refused", func(t *testing.T) {
		c.ExecWith(t, []string{"-e", "HERMES_DOCKER_EXEC_AS_ROOT=1"}, "hermes", "doctor", "--fix").Exits(1).Says("the service user (uid 10000)")
	})
	t.Run("a file that only a boot can give back", func(t *testing.T) {
		c.Sh(t, "cd /opt/data; rm .env; (umask 077; echo A=1 > .env)").OK()
		check.Contains(t, has(t, c.examine(t, "--fix"), "ownership", doctor.Broken, "cannot read it").Fix, "restart the container")
		c.Restart(t)
		c.until(t, "health", func(r doctor.Report) bool { return r.Healthy })
	})
}

func TestAFullDiskAndNoDockerSocket(t *testing.T) {
	t.Parallel()
	c := start(t, harness.Options{
		NoData: true, Flags: []string{"--tmpfs", "/opt/data:size=32m,nr_inodes=300"},
		Config: "services: {talker: {command: 'seq 500000; exec sleep infinity', enabled: false, logs: {console: false}}}",
	})
	check.Contains(t, c.names(t, "docker", doctor.Broken, "not mounted").Fix, "-v /var/run/docker.sock:/var/run/docker.sock")

	c.Sh(t, "head -c 30000000 /dev/zero > /opt/data/big; head -c 1000000 /dev/zero >> /opt/data/big").OK()
	c.names(t, "volume", doctor.Warning, "MB free")
	c.Sh(t, "cd /opt/data; mkdir -p sandboxes/docker/hog/workspace; ln big sandboxes/docker/hog/workspace").OK()
	c.names(t, "volume", doctor.Warning, `The largest sandboxes: task "hog" of default (31MB)`)
	c.Sh(t, "rm -r /opt/data/sandboxes").OK()
	c.Sh(t, "cat /dev/zero >> /opt/data/big").Exits(1)
	c.Sh(t, command(t, c.names(t, "volume", doctor.Broken, "0B free"), "du ")).Says("/opt/data")
	c.Hermes(t, "service", "start", "--no-wait", "talker").OK()
	c.names(t, "services", doctor.Note, "of talker's log lines have been lost")
	c.Sh(t, "cd /opt/data; rm big; mkdir many; seq 300 | (cd many; xargs touch); true").OK()
	c.names(t, "volume", doctor.Broken, "inodes")
	c.Sh(t, "rm -r /opt/data/many").OK()
	c.clears(t, "volume")
}

func TestOtherContainersOnTheSameVolume(t *testing.T) {
	t.Parallel()
	first := start(t, harness.Options{Docker: true})
	oneShot := harness.Options{Docker: true, Data: first.Data, Command: []string{"doctor", "--json"}}
	r := report(t, harness.Run(t, oneShot))
	has(t, r, "supervisor", doctor.Note, first.Inspect(t, "{{.Config.Hostname}}"))
	same(t, "healthy", r.Healthy, true)

	second := clinic{harness.Start(t, harness.Options{Docker: true, Data: first.Data})}
	first.Data.Write(t, ".env", "A=1\n")
	r = second.examine(t, "--fix")
	check.Contains(t, has(t, r, "supervisor", doctor.Broken, "is held by").Fix, "stop one of the two")
	has(t, r, "settings", doctor.Warning, "open to every user")
	first.Stop(t)
	second.clears(t, "supervisor")
}

func TestWithNoSupervisorABrokenConfigurationAndAnUnnamedVolumeAreFound(t *testing.T) {
	t.Parallel()
	o := harness.Options{
		NoData: true, Config: "services: {web: {comand: x}}", Env: []string{"HERMES_HOME=/opt/data"},
		Flags: []string{"--entrypoint", "hermes"}, Command: []string{"doctor", "--json"},
	}
	r := report(t, harness.Run(t, o))
	has(t, r, "supervisor", doctor.Note, "no supervisor runs here")
	has(t, r, "config", doctor.Broken, `50-test.yaml:1: unknown key "comand"`)
	has(t, r, "volume", doctor.Warning, "without a name")

	o.Config, o.Data = "services: {web: {command: x}}", harness.VolumeData(t)
	r = report(t, harness.Run(t, o))
	has(t, r, "config", doctor.OK, "")
	has(t, r, "volume", doctor.OK, "")
}
