//go:build e2e

package isolation

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/confine/landlock"
)

func (r rig) sandboxStatus(t *testing.T, profile string) sandbox.Status {
	t.Helper()
	return harness.JSON[sandbox.Status](r.ctl(t, "-p", profile, "sandbox", "status", "--json").Exits(0))
}

// hear is the end of a Perl script that prints how much comes on the connection $s.
const hear = `print "got ", sysread($s, $text, 100) + 0, " bytes"`

func TestAnAgentGetsNothingFromASandboxsSocket(t *testing.T) {
	t.Parallel()
	// Any user may then be the sandbox's, so only its gid gives an agent away.
	r := rig{harness.Start(t, withAgent(t, harness.Options{Docker: true, Flags: harness.Isolated(), Env: []string{"TERMINAL_DOCKER_RUN_AS_HOST_USER=true"}}))}
	r.addProfiles(t, "coder", "other")
	r.ctl(t, "-p", "coder", "sandbox", "exec", "--", "test ! -e /.hermes-server/sandboxd").OK()
	box := r.sandboxStatus(t, "coder")
	if box.Transport != "socket" {
		t.Fatalf("the sandbox is reached by %q", box.Transport)
	}
	folder := "/opt/data/.sandbox-sockets/coder/" + box.Name
	listen := `perl -MIO::Socket::UNIX -e '$l = IO::Socket::UNIX->new(Local => "` + folder + `/socket", Listen => 1) or die "$!"; ` +
		`chmod 0666, "` + folder + `/socket"; $s = $l->accept; $SIG{PIPE} = "IGNORE"; syswrite $s, "\006"; ` + hear + `'`

	t.Run("a named one cannot replace it", func(t *testing.T) {
		for _, profile := range []string{"coder", "other"} {
			r.gateway(profile).cannot(t, denied, listen, "touch "+folder+"/sandboxd", "mv "+folder+" "+folder+".old", "ls "+folder)
		}
	})
	t.Run("sandboxd does not serve that of default", func(t *testing.T) {
		// Only the gid is the agent's, since on some kernels Landlock does not let it listen at all.
		gid := strings.TrimSpace(r.gateway("default").can(t, "id -g"))
		r.typed("setpriv", "--reuid=hermes", "--regid="+gid, "--clear-groups", "sh", "-c").can(t, listen, "got 0 bytes")
	})
	t.Run("the server does not take one for sandboxd", func(t *testing.T) {
		// With keep stopped, the socket is there for as long as the server waits.
		keep, err := strconv.Atoi(harness.Docker(t, "inspect", "--format", "{{.State.Pid}}", box.ContainerID).OK())
		harness.Must(t, err)
		harness.Must(t, syscall.Kill(keep, syscall.SIGSTOP))
		r.ctl(t, "-p", "coder", "sandbox", "exec", "--", "kill -9 $PPID; sleep 1000").Exits(125)
		command := r.Spawn(t, "sh", "-c", "until [ -e /opt/data/profiles/other/trying ]; do sleep 0.05; done; hermesctl -p coder sandbox exec -- echo ran")
		r.gateway("other").can(t, `touch trying; perl -MIO::Socket::UNIX -e 'select undef, undef, undef, 0.01 until $s = IO::Socket::UNIX->new(Peer => "`+
			folder+`/socket"); `+hear+`'`, "got 0 bytes")
		command.Wait().Prints("ran")
	})
	t.Run("a link in place of the folder is not mounted", func(t *testing.T) {
		harness.Docker(t, "kill", box.ContainerID).OK()
		r.gateway("default").can(t, "mv "+folder+" "+folder+".old && ln -s ../../profiles/other "+folder)
		r.ctl(t, "-p", "coder", "sandbox", "exec", "--", "cat /.hermes-server/.env").Exits(125).Says("isolation mounts nothing through a link")
	})
}

// Over such a socket the agent could pass an open folder, which would lead the sandbox's root to all of the container.
func TestAnAgentAndItsSandboxShareNoSocket(t *testing.T) {
	t.Parallel()
	r := rig{harness.Start(t, withAgent(t, harness.Options{Docker: true, Flags: harness.Isolated()}))}
	r.addProfiles(t, "coder")
	agent, inSandbox := r.gateway("coder"), r.typed("hermesctl", "-p", "coder", "sandbox", "exec", "--")
	socket := func(how, path string) string {
		return `perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(` + how + ` => "` + path + `") or die "$!"'`
	}
	listen := func(path string) string { return socket("Listen => 1, Local", path) }
	cannotListen := func(t *testing.T) {
		t.Helper()
		inSandbox.cannot(t, denied, listen("/workspace/s"), listen("/root/s"), "mkdir -p /workspace/new && "+listen("/workspace/new/s"))
	}

	t.Run("the sandbox listens only in its own folders", func(t *testing.T) {
		cannotListen(t)
		inSandbox.can(t, listen("/tmp/s")+" && "+listen("/var/lib/s")+" && mkdir -p /workspace/a/d && perl -e 'rename q(/workspace/a/d), q(/workspace/d) or die $!'")
	})
	t.Run("the sandbox reaches no socket of the agent's", func(t *testing.T) {
		agent.can(t, listen("$ENV{TMPDIR}/s"))
		const workspace = "sandboxes/docker/default/workspace/s"
		abi, err := landlock.ABI()
		if harness.Must(t, err); abi < landlock.ConnectABI {
			agent.cannot(t, denied, listen(workspace), listen("skills/s"))
			return
		}
		for _, path := range []string{workspace, "skills/s"} {
			agent.can(t, strings.TrimSuffix(listen(path), "'")+`; fork and exit; sleep 600' >/dev/null 2>&1`)
		}
		inSandbox.cannot(t, denied, socket("Peer", "/workspace/s"), socket("Peer", "/root/.hermes/skills/s"))
		agent.can(t, socket("Peer", workspace)+" && rm "+workspace)
	})
	t.Run("a program in place of sandboxd is held to the same", func(t *testing.T) {
		// It tries once, and then lets the real one serve. With its socket's folder gone, the sandbox is entered by exec.
		inSandbox.can(t, `cd /.hermes && mv sandboxd real && cat >sandboxd <<'EOF' && chmod +x sandboxd
#!/bin/sh
`+listen("/workspace/s")+` 2>>/tmp/tried && echo listened >>/tmp/tried
exec /.hermes/real "$@"
EOF`)
		r.Sh(t, "rm -r /opt/data/.sandbox-sockets").OK()
		r.ctl(t, "-p", "coder", "sandbox", "exec", "--", "kill -9 $PPID; sleep 1000").Exits(125)
		lacks(t, inSandbox.can(t, "cat /tmp/tried", denied), "listened")
		cannotListen(t)
		if transport := r.sandboxStatus(t, "coder").Transport; transport != "exec" {
			t.Errorf("the sandbox is reached by %q", transport)
		}
	})
	t.Run("the exec that enters it does not keep it awake", func(t *testing.T) {
		inSandbox.can(t, `for p in /proc/[0-9]*; do [ "$(cat $p/comm)" != sleep ] || kill ${p#/proc/}; done; true`)
		r.ctl(t, "-p", "coder", "config", "set", "terminal.idle_stop", "2s").OK()
		harness.Eventually(t, "the sandbox sleeps", func() bool { return r.sandboxStatus(t, "coder").State == "exited" })
	})
}
