//go:build e2e

package users

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

const shim = "/opt/hermes/libexec/shim"

// bare starts a container with no supervisor, whose hermesctl is a script that prints its user.
func bare(t *testing.T, flags ...string) *harness.Container {
	t.Helper()
	c := harness.Create(t, harness.Options{
		Flags:   append(flags, "--entrypoint", "sleep", "-v", "/usr/sbin/gosu:/usr/sbin/gosu:ro"),
		Command: []string{"infinity"},
		Files:   map[string]string{"/opt/hermes/libexec/hermesctl": "#!/bin/sh\necho $(id -u) $(id -G) $HOME \"$@\"\n"},
	})
	harness.Docker(t, "start", c.Name).OK()
	return c
}

func TestTheShimMatchesTheGateways(t *testing.T) {
	t.Parallel()
	wantServiceUser(t, harness.Start(t, probe(harness.Options{})), 10000, 10000, "10000")
}

func TestTheShim(t *testing.T) {
	t.Parallel()
	c := bare(t)
	const dropped = "10000 10000 /opt/data"

	t.Run("with no supervisor it goes by the account files", func(t *testing.T) {
		c.Sh(t, "hermes a; hermesctl b; bash -lc 'hermes c'; hermes --user root id").
			Prints(dropped + " a\n" + dropped + " b\n" + dropped + " c\n" + dropped + " --user root id")
	})

	t.Run("only a clear yes keeps root", func(t *testing.T) {
		c.Sh(t, `for v in 1 true YES True 0 on no '' 2; do HERMES_DOCKER_EXEC_AS_ROOT=$v hermes; done | cut -d' ' -f1 | xargs`).
			Prints("0 0 0 0 10000 10000 10000 10000 10000")
	})

	t.Run("anyone else stays who they are", func(t *testing.T) {
		c.ExecWith(t, []string{"-u", "1234:55"}, "hermes").Prints("1234 55 /")
	})

	t.Run("an identity file that is not root's grants nothing", func(t *testing.T) {
		c.ExecWith(t, []string{"-u", "1234:55"}, "sh", "-c",
			`mkdir /dev/shm/hermes && printf 'uid=0\ngid=0\ngroups=0 6\nname=root\nhome=/x\n' >/dev/shm/hermes/identity`).OK()
		c.Sh(t, "hermes; rm -r /dev/shm/hermes").Prints("1234 55 /x")
	})

	t.Run("a broken identity file ends with 126", func(t *testing.T) {
		c.Sh(t, "mkdir /run/x && echo uid= >/run/x/identity && SUPERVISOR_RUN_DIR=/run/x hermes").Exits(126).Says("/run/x/identity")
	})

	t.Run("it refuses to be setuid", func(t *testing.T) {
		c.Sh(t, "install -m 4755 "+shim+" /usr/local/sbin/shim && gosu 1234 /usr/local/sbin/shim --user root id").Exits(126).Says("setuid")
	})
}

func TestTheShimNeverGoesOnAsRoot(t *testing.T) {
	t.Parallel()
	c := bare(t, "--cap-drop", "SETUID")
	for _, argv := range [][]string{{"hermes", "status"}, {shim, "--user", "hermes", "id"}} {
		if result := c.Exec(t, argv...).Exits(126).Says("CAP_SETUID"); result.Stdout != "" {
			t.Errorf("it ran: %v", result)
		}
	}
}

func TestShimUserDoesWhatGosuDoes(t *testing.T) {
	t.Parallel()
	c := bare(t)
	c.Exec(t, "usermod", "-aG", "video,audio", "hermes").OK()
	// The pid shows that the tool execs, and the checksum of stdin that it reads none of it.
	const show = `echo input | A=kept sh -c 'P=$$ exec "$@"' - $tool "$spec" sh -c \
		'echo $(id) $(grep -E "^(Uid|Gid|Cap(Prm|Eff)|SigIgn|SigBlk):" /proc/$$/status) $HOME $A $(($$ - P)) $(cat) "$1"; exit 7' - 'one word'; echo $?`
	run := func(tool, specs string) string {
		return c.ExecWith(t, []string{"-e", "tool=" + tool}, "sh", "-c", "for spec in "+specs+"; do "+show+"; done").OK()
	}
	const specs = "hermes 10000 hermes:staff hermes:50 10000:777 1234:5678 nobody nobody:root root 0:44"
	ours, theirs := run(shim+" --user", specs), run("gosu", specs)
	if ours != theirs || strings.Count(ours, "kept 0 input one word\n7") != len(strings.Fields(specs)) {
		t.Errorf("shim:\n%s\ngosu:\n%s", ours, theirs)
	}

	t.Run("but a uid with no account does not get root's group", func(t *testing.T) {
		c.Sh(t, "gosu 1234 id -g; "+shim+" --user 1234 id -g").Prints("0\n1234")
	})

	t.Run("and its exit code says what failed", func(t *testing.T) {
		c.Exec(t, shim, "--user", "hermse", "id").Exits(126).Says(`did you mean "hermes"`)
		c.Exec(t, shim, "--user", "hermes", "/etc/passwd").Exits(126).Says("permission denied")
		c.Exec(t, shim, "--user", "hermes", "missing").Exits(127).Says("missing: not found")
		c.Exec(t, shim, "--user", "hermes").Exits(2).Says("usage:")
	})
}

func TestAGatewayDoesNotRunAsRoot(t *testing.T) {
	t.Parallel()
	o := harness.Options{
		Flags:   []string{"--entrypoint", "hermes"},
		Command: []string{"gateway", "run"},
		Env:     []string{"HERMES_DOCKER_EXEC_AS_ROOT=1"},
	}
	if result := harness.Run(t, o).Says("HERMES_ALLOW_ROOT_GATEWAY"); result.Code == 0 {
		t.Errorf("want a failure: %v", result)
	}

	o.Env = append(o.Env, "HERMES_ALLOW_ROOT_GATEWAY=1")
	c := harness.Create(t, o)
	harness.Docker(t, "start", c.Name).OK()
	harness.Eventually(t, "the gateway records its state", func() bool { return c.Data.Exists("gateway_state.json") })
	wantOwner(t, c.Data, 0, "gateway_state.json")
}
