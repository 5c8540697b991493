//go:build e2e

package isolation

import (
	"strconv"
	"syscall"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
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
		r.gateway("default").can(t, listen, "got 0 bytes")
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
