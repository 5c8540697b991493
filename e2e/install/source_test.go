//go:build e2e

package install

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
)

// owner is an unprivileged user who belongs to the engine's group.
const owner = "65534"

func TestMakeInstall(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	checkout, home := harness.Clone(t, version), secondengine.ShortTempDir(t)
	prefix := filepath.Join(home, "my tools")
	compile(t, checkout, "build")
	harness.Must(t, os.RemoveAll(filepath.Join(checkout, "bin"))) // make install has to build them itself.
	runMake(t, checkout, "install", "PREFIX="+prefix).Exits(0).Says("Installed in " + prefix)

	t.Run("the unit is valid", func(t *testing.T) {
		unit := filepath.Join(prefix, "lib/systemd/system/hermes-supervisor.service")
		// A key that systemd does not know is only a warning.
		if result := harness.Command(t, nil, "systemd-analyze", "verify", unit).Exits(0); strings.Contains(result.Stderr, "hermes-supervisor.service") {
			t.Error(result)
		}
	})
	t.Run("a staged install keeps what is there", func(t *testing.T) {
		stage := t.TempDir()
		harness.WriteFile(t, stage+"/etc/hermes/supervisor.yaml", "# edited\n")
		harness.WriteFile(t, stage+"/usr/bin/hermes", "#!/bin/sh\n")
		runMake(t, checkout, "install", "PREFIX=/usr", "DESTDIR="+stage).Exits(0).Says("bin/hermes is another program")
		harness.Command(t, nil, "cat", stage+"/etc/hermes/supervisor.yaml", stage+"/usr/bin/hermes").Prints("# edited\n#!/bin/sh")
		harness.Command(t, nil, "cat", stage+"/usr/lib/systemd/system/hermes-supervisor.service").Says(`ExecStart="/usr/bin/hermes-supervisor"`)
	})
	t.Run("a relative prefix is refused", func(t *testing.T) {
		runMake(t, checkout, "install", "PREFIX=here").Exits(2).Says("PREFIX must be an absolute path")
	})
	t.Run("it runs the main job", func(t *testing.T) {
		harness.Must(t, os.RemoveAll(checkout))
		runsForItsOwner(t, home, prefix)
	})
}

// runsForItsOwner runs the main job from a prefix within home, which is not on PATH.
func runsForItsOwner(t *testing.T, home, prefix string) {
	t.Helper()
	harness.Command(t, nil, "chown", "-hR", owner, home).OK()
	var socket syscall.Stat_t
	harness.Must(t, syscall.Stat(harness.EngineSocket, &socket))
	notify := "@" + harness.Name()
	asOwner := func(program string, args ...string) []string {
		return slices.Concat([]string{
			"--reuid", owner, "--regid", owner, "--groups", fmt.Sprint(socket.Gid),
			"env", "-i", "-C", home, "HOME=" + home, "PATH=/usr/bin:/bin", "SUPERVISOR_RUN_DIR=" + home + "/run",
			"NOTIFY_SOCKET=" + notify, filepath.Join(prefix, "bin", program),
		}, args)
	}
	systemd, err := net.ListenPacket("unixgram", notify)
	harness.Must(t, err)
	defer systemd.Close()

	h := hostInstall{data: filepath.Join(prefix, "var/lib/hermes")}
	h.hermes = func(args ...string) harness.Result {
		return harness.Command(t, nil, "setpriv", asOwner("hermes", args...)...)
	}
	h.start = func() func() {
		supervisor := harness.Spawn(t, "setpriv", asOwner("hermes-supervisor")...)
		awaitReady(t, systemd, supervisor)
		return func() {
			supervisor.Signal(syscall.SIGTERM)
			supervisor.Wait().Exits(0)
		}
	}
	t.Cleanup(func() {
		for _, s := range (&harness.Container{Data: &harness.Data{Dir: h.data}}).Sandboxes(t) {
			harness.Docker(t, "rm", "--force", "--volumes", s.ID)
		}
	})
	h.mainJob(t, harness.DebianImage(t))
}

func awaitReady(t *testing.T, systemd net.PacketConn, supervisor *harness.Process) {
	t.Helper()
	harness.Eventually(t, "the supervisor tells systemd that it is ready", func() bool {
		if supervisor.Ended() {
			t.Fatal(supervisor.Wait())
		}
		news := make([]byte, 100)
		harness.Must(t, systemd.SetDeadline(time.Now().Add(time.Second)))
		n, _, err := systemd.ReadFrom(news)
		return err == nil && string(news[:n]) == "READY=1"
	})
}
