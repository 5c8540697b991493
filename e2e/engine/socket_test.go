//go:build e2e

package engine

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
)

const socketFolders = ".sandbox-sockets/default/"

// usesTransport checks what the status says against the execs that the engine has in the container.
func (in install) usesTransport(t *testing.T, want string) {
	t.Helper()
	status := in.status(t)
	same(t, "the transport", status.Transport, want)
	same(t, "the engine has an exec", len(inspect(t, status.ContainerID).ExecIDs) > 0, want == "exec")
}

func (in install) restartGateway(t *testing.T) {
	t.Helper()
	in.Hermes(t, "gateway", "restart").OK()
}

func TestSandboxdDialsItsServerWheneverItCan(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{}, "docker_network: false")
	in.run(t, "touch /installed").OK()
	in.usesTransport(t, "socket")
	in.Hermes(t, "sandbox", "status").Says("Transport: socket")
	id, folder := in.id(t), socketFolders+in.status(t).Name
	job := in.run(t, "sleep 1000", "--background").OK()
	jobRuns := func(t *testing.T) {
		t.Helper()
		in.Hermes(t, "sandbox", "jobs").Says(job, "running")
	}

	t.Run("the sandbox cannot change the folder", func(t *testing.T) {
		for _, line := range []string{"touch socket", "rm sandboxd", "chmod 0 ."} {
			in.run(t, line, "-w", "/.hermes-server").Exits(1).Says("Read-only file system")
		}
		same(t, "a socket outlasts the connecting", in.Data.Exists(folder+"/socket"), false)
	})
	t.Run("an export leaves the folder out", func(t *testing.T) {
		listing := in.Sh(t, "hermes profile export default -o - | tar -tz").Says("config.yaml").OK()
		same(t, "it is in the archive", strings.Contains(listing, ".sandbox-sockets"), false)
	})
	t.Run("a socket that a killed server left is replaced", func(t *testing.T) {
		dir, err := os.Open(in.Data.Path(folder))
		harness.Must(t, err)
		defer dir.Close()
		stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd())})
		harness.Must(t, err)
		stale.SetUnlinkOnClose(false)
		harness.Must(t, stale.Close())
		in.restartGateway(t)
		jobRuns(t)
		in.usesTransport(t, "socket")
	})
	t.Run("after a pause", func(t *testing.T) {
		harness.Docker(t, "pause", id).OK()
		in.restartGateway(t)
		in.run(t, "true").Says("was paused").OK()
		in.usesTransport(t, "socket")
	})
	t.Run("without its folder it is reached by exec, and keeps its job", func(t *testing.T) {
		harness.Must(t, os.RemoveAll(in.Data.Path(".sandbox-sockets")))
		in.restartGateway(t)
		jobRuns(t)
		in.run(t, "ls /installed").OK()
		in.usesTransport(t, "exec")
	})
	t.Run("the next start brings the folder back", func(t *testing.T) {
		harness.Docker(t, "stop", id).OK()
		in.run(t, "ls /installed").Says("had stopped").OK()
		in.usesTransport(t, "socket")
	})
	t.Run("after a restart from outside", func(t *testing.T) {
		harness.Docker(t, "restart", id).OK()
		harness.Eventually(t, "sandboxd watches its folder", func() bool { return in.status(t).Transport == "socket" })
		in.run(t, "ls /installed").Says("the sandbox was restarted").OK()
		in.usesTransport(t, "socket")
	})
	t.Run("only folders that no container has are swept", func(t *testing.T) {
		in.Data.Write(t, socketFolders+"hermes-gone/sandboxd", "")
		in.Data.Write(t, socketFolders+"hermes-coming/sandboxd", "")
		for _, name := range []string{folder, socketFolders + "hermes-gone"} {
			harness.Must(t, os.Chtimes(in.Data.Path(name), time.Time{}, time.Now().Add(-time.Hour)))
		}
		left := func() []string {
			names, err := filepath.Glob(in.Data.Path(socketFolders + "*"))
			harness.Must(t, err)
			return names
		}
		coming := in.Data.Path(socketFolders + "hermes-coming")
		in.Hermes(t, "sandbox", "reap").OK()
		same(t, "how many a reap leaves", len(left()), 2)
		same(t, "which", []bool{in.Data.Exists(folder), in.Data.Exists(socketFolders + "hermes-gone")}, []bool{true, false})
		in.Hermes(t, "sandbox", "reset").OK()
		same(t, "what a reset leaves", left(), []string{coming})
	})
}

func TestEachProcessGetsAConnectionToASandboxOfAnyUser(t *testing.T) {
	t.Parallel()
	in := start(t, harness.Options{Command: withoutGateway}, "docker_network: false", "docker_extra_args: [--user, nobody]")
	in.run(t, "whoami").Prints("nobody")
	// None ends before all have begun.
	const meet = `touch /tmp/met.$$; until [ $(ls /tmp/met.* | wc -l) = 4 ]; do sleep 0.05; done; grep -las "attac[h]$" /proc/[0-9]*/cmdline; echo met`
	in.Sh(t, "for i in 1 2 3 4; do hermes sandbox exec -- '"+meet+"' & done; wait").Prints("met\nmet\nmet\nmet")
	in.usesTransport(t, "socket")
}

func TestAnotherUserOfTheSandboxCannotPassForSandboxd(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	in := start(t, harness.Options{}, "docker_network: false")
	in.run(t, "true").OK()
	// With keep stopped, the socket is there for as long as the server waits.
	for _, pid := range strings.Fields(harness.Command(t, nil, "pgrep", "--parent", strconv.Itoa(inspect(t, in.id(t)).State.Pid)).OK()) {
		keep, err := strconv.Atoi(pid)
		harness.Must(t, err)
		harness.Must(t, syscall.Kill(keep, syscall.SIGSTOP))
	}
	other := harness.Spawn(t, "docker", "exec", "--user", "nobody", in.id(t), "perl", "-MIO::Socket::UNIX", "-e", `$| = 1; print "trying\n";
		select undef, undef, undef, 0.01 until $s = IO::Socket::UNIX->new(Peer => "/.hermes-server/socket"); print "got ", sysread($s, $text, 100), " bytes"`)
	other.Expect("trying")
	in.restartGateway(t)
	in.run(t, "echo ran").Prints("ran")
	other.Wait().Prints("trying\ngot 0 bytes")
	in.usesTransport(t, "exec")
}
