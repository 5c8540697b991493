//go:build e2e

package profiles_test

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/admin/profileops"
)

func TestAProfilesLifeWithoutDocker(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: foreignGateway})
	c.Hermes(t, "profile", "create", "Coder").Exits(0).Says("hermes -p coder gateway start")
	c.Hermes(t, "profile", "create", "sudo").Exits(1).Says("reserved")
	c.Hermes(t, "profile", "create").Exits(2).Says("missing NAME")
	c.Hermes(t, "profile", "show", "codr").Exits(1).Says("did you mean coder", "hermes profile create codr")
	c.Hermes(t, "-p", "coder", "gateway", "start").OK()
	awaitForeign(t, c, "coder")

	c.Hermes(t, "profile", "create", "twin", "--clone-from", "coder").OK()
	listed := harness.JSON[struct{ Profiles []profileops.Summary }](c.Hermes(t, "profile", "list", "--json")).Profiles
	if len(listed) != 3 || listed[1].State != "running" || listed[2].Name != "twin" || listed[2].State != "stopped" {
		t.Errorf("got %+v", listed)
	}

	c.Hermes(t, "profile", "rename", "coder", "backend").OK()
	requireWanted(t, c, map[string]string{"backend": "up"})
	awaitForeign(t, c, "backend")
	harness.Eventually(t, "the log goes on under the new name", func() bool {
		return strings.Contains(c.Data.Read(t, "logs/gateways/backend/current"), "hello from backend in /opt/data/profiles/backend")
	})
	requireText(t, c.Data.Read(t, "logs/gateways/backend/current"), "hello from coder")
	c.Hermes(t, "-p", "coder", "gateway", "status").Exits(1).Says("no profile")

	for _, answer := range []struct {
		text string
		code int
	}{{"\n", 1}, {"y\n", 0}} {
		asking := c.Terminal(t, "hermes", "profile", "delete", "backend")
		asking.Expect("[y/N]")
		asking.Send(answer.text)
		asking.Wait().Exits(answer.code)
	}
	c.Hermes(t, "profile", "list", "--deleted").Says("backend")
	c.Hermes(t, "profile", "restore", "backend").OK()
	requireWanted(t, c, map[string]string{"backend": "down"})
	c.Hermes(t, "-p", "backend", "logs").Says("hello from coder")
	c.Hermes(t, "profile", "delete", "default").Exits(1).Says("cannot be deleted")
	c.Sh(t, "find /opt/data ! -user hermes").Prints("")

	c.Stop(t)
	harness.Run(t, harness.Options{Data: c.Data, Command: []string{"profile", "delete", "twin", "--purge"}}).OK()
	if c.Data.Exists("profiles/twin") {
		t.Error("a one-off container did not delete it")
	}
}

func TestAPurgeErasesReadOnlyFoldersButNeverAMount(t *testing.T) {
	t.Parallel()
	lent := volumeWith(t, map[string]string{"file": "kept"})
	data := volumeWith(t, map[string]string{"profiles/borrower/skills/.keep": "", "profiles/gopher/cache/module/file": ""})
	c := harness.Start(t, harness.Options{Config: foreignGateway, Data: data, Flags: []string{"-v", lent.Source + ":/opt/data/profiles/borrower/skills"}})
	c.Hermes(t, "profile", "delete", "borrower", "--purge").Exits(1).Says("borrower/skills is mounted")
	c.Sh(t, "cd /opt/data/profiles && chmod -R a-w gopher/cache && hermes profile delete gopher --purge").OK()
	c.Sh(t, "cd /opt/data/profiles && echo $(ls -A; cat borrower/skills/file)").Prints("borrower kept")
}

func TestSettingsAndSecrets(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: foreignGateway, Env: []string{"TERMINAL_TIMEOUT=7"}})
	c.Hermes(t, "profile", "create", "coder").OK()
	template := c.Data.Read(t, "profiles/coder/config.yaml")

	c.Hermes(t, "config", "set", "terminal.docker_image", "alpine:3", "-p", "coder").OK()
	c.Hermes(t, "-p", "coder", "config", "get", "terminal.docker_image").Says("alpine:3", "/opt/data/profiles/coder/config.yaml:")
	c.ExecWith(t, []string{"-e", "HERMES_PROFILE=coder"}, "hermes", "config", "get").Says("alpine:3", "TERMINAL_TIMEOUT in the environment")
	c.Hermes(t, "-p", "coder", "config", "set", "terminal.container_cpu", "many").Exits(1).Says("terminal.container_cpu", "number of cores")
	c.Hermes(t, "-p", "coder", "config", "unset", "terminal.docker_image").OK()
	if got := c.Data.Read(t, "profiles/coder/config.yaml"); got != template {
		t.Errorf("set and unset left:\n%s", got)
	}

	prompt := c.Terminal(t, "hermes", "-p", "coder", "secret", "set", "TYPED")
	prompt.Expect("(hidden):")
	prompt.Send("hunter2 typed\n")
	results := []harness.Result{
		prompt.Wait().Exits(0),
		c.ExecInput(t, strings.NewReader("hunter2$#\r\n"), "hermes", "-p", "coder", "secret", "set", "PIPED", "--forward").Exits(0),
		c.Hermes(t, "-p", "coder", "secret", "set", "PIPED").Exits(1).Says("-i"),
		c.Hermes(t, "-p", "coder", "secret", "set", "ARGV=hunter2").Exits(2),
		c.Hermes(t, "-p", "coder", "secret", "list").Says("PIPED", "TYPED"),
		c.Hermes(t, "profile", "show", "coder", "--json").Says("PIPED"),
		c.Hermes(t, "-p", "coder", "config", "get").Says(`["PIPED"]`),
	}
	for _, result := range results {
		if strings.Contains(result.Stdout+result.Stderr, "hunter2") {
			t.Errorf("a secret shows in %s", result)
		}
	}
	c.Sh(t, `cd /opt/data/profiles/coder && . ./.env && echo "$TYPED,$PIPED" $(stat -c %a .env)`).Prints("hunter2 typed,hunter2$# 600")
	c.Hermes(t, "-p", "coder", "secret", "unset", "TYPED").OK()
	c.Exec(t, "grep", "TYPED", "/opt/data/profiles/coder/.env").Exits(1)
}

func TestFilesThatASandboxMadeAsRootGoWhereTheProfileGoes(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Docker: true})
	inSandbox := func(profile, line string) harness.Result {
		return c.Hermes(t, "-p", profile, "sandbox", "exec", "--", line)
	}
	c.Hermes(t, "profile", "create", "coder").OK()
	c.ExecInput(t, strings.NewReader("hunter2"), "hermes", "-p", "coder", "secret", "set", "KEY").OK()
	c.Data.Write(t, "precious/file", "kept")
	inSandbox("coder", `umask 077; mkdir private && echo work > private/file && ln private/file private/twin && cp /bin/true su && chmod 4755 su &&
		mkfifo pipe && ln -s /opt/data/precious out && ln -s ../../../../.env env`).OK()

	export := c.Hermes(t, "profile", "export", "coder", "-o", "-").Exits(0).Says("Left out", ".env", "workspace/pipe")
	if all := harness.Command(t, strings.NewReader(export.Stdout), "tar", "-xzO").OK(); strings.Contains(all, "hunter2") || strings.Contains(all, "kept") {
		t.Error("the export followed a link, or holds the secret")
	}
	c.ExecInput(t, strings.NewReader(export.Stdout), "hermes", "profile", "import", "-", "--name", "copy").OK()
	requireWanted(t, c, map[string]string{"copy": "down"})
	c.Sh(t, "cd /opt/data/profiles/copy/sandboxes/docker/default/workspace && echo $(cat private/twin; stat -c %a su; readlink out)").
		Prints("work 755 /opt/data/precious")

	c.Hermes(t, "profile", "rename", "coder", "backend").OK()
	inSandbox("backend", "cat private/file").Prints("work")
	if left := c.Sandboxes(t); len(left) != 1 || left[0].Profile != "backend" {
		t.Errorf("after the rename: %+v", left)
	}

	c.Sh(t, "hermes profile delete backend && hermes profile restore backend && hermes profile delete backend --purge").OK()
	c.Sh(t, "cd /opt/data && echo $(ls -A .trash profiles; cat precious/file)").Prints(".trash: profiles: copy kept")
	if left := c.Sandboxes(t); len(left) != 0 {
		t.Errorf("after the purge: %+v", left)
	}
}

func TestARunningGatewayErasesExpiredTrash(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Docker: true})
	c.Sh(t, `hermes profile create old && hermes profile create new &&
		hermes -p old sandbox exec -- 'umask 077; mkdir private && touch private/file' &&
		hermes profile delete old && hermes profile delete new &&
		mv /opt/data/.trash/old.* /opt/data/.trash/old.20200101T000000.000000Z && hermes gateway restart`).OK()
	harness.Eventually(t, "the expired profile is erased", func() bool { return !c.Data.Exists(".trash/old.20200101T000000.000000Z") })
	c.Hermes(t, "profile", "restore", "new").OK()
}

func TestExportsGoOnAfterAChangeOfUID(t *testing.T) {
	t.Parallel()
	export := harness.Options{Data: harness.VolumeData(t), Command: []string{"profile", "export", "default"}}
	harness.Run(t, export).OK()
	export.Env = []string{"HERMES_UID=4321"}
	harness.Run(t, export).Exits(0).Says("profile-exports/default-")
}
