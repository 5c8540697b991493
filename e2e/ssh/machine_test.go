//go:build e2e

// Package ssh tests the ssh backend and DOCKER_HOST=ssh:// against Debian's sshd, in a container with no network.
package ssh

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
)

// machine is a container with sshd and the account kim, whose start-up file talks.
type machine struct {
	name string
	// dir is /shared in it, and has kim's key and the socket that leads to sshd.
	dir string
	*wire
}

// bridge copies between a socket in /shared and sshd, since the container has only its own loopback.
// It sets TCP_NODELAY and TCP_QUICKACK, as the product does.
const bridge = `use IO::Socket; use IO::Select; $SIG{CHLD} = "IGNORE"; unlink "/shared/sshd";
$listener = IO::Socket::UNIX->new(Local => "/shared/sshd", Listen => 99);
while (1) {
	$near = $listener->accept or next;
	next if fork;
	$far = IO::Socket::INET->new("127.0.0.1:22") or exit;
	$far->setsockopt(6, 1, 1);
	while (@ready = IO::Select->new($near, $far)->can_read) {
		for (@ready) { sysread($_, $data, 65536) or exit; print { $_ == $near ? $far : $near } $data }
		$far->setsockopt(6, 12, 1);
	}
}`

const boot = `#!/bin/sh
set -e
if [ ! -e /home/kim ]; then
	useradd --create-home --shell /bin/bash --password '*' kim
	[ ! -S /var/run/docker.sock ] || { groupadd --non-unique --gid "$(stat -c %g /var/run/docker.sock)" engine; usermod -aG engine kim; }
	[ -e /shared/key ] || ssh-keygen -q -t ed25519 -N '' -f /shared/key
	install -d -o kim /home/kim/.ssh
	install -o kim /shared/key.pub /home/kim/.ssh/authorized_keys
	echo 'printf "Welcome, with no line end"' >/home/kim/.bashrc
fi
mkdir -p /run/sshd
/usr/sbin/sshd -E /var/log/sshd
exec perl /shared/bridge
`

// startMachine takes more flags for docker run.
func startMachine(t *testing.T, flags ...string) *machine {
	t.Helper()
	m := &machine{name: harness.Name(), dir: shortDir(t)}
	harness.WriteFile(t, m.dir+"/boot", boot)
	harness.WriteFile(t, m.dir+"/bridge", bridge)
	t.Cleanup(func() { harness.Docker(t, "rm", "--force", m.name) })
	args := append([]string{"run", "--detach", "--init", "--name", m.name, "--label", harness.Label, "--network", "none", "-v", m.dir + ":/shared"}, flags...)
	harness.Docker(t, append(args, harness.StandIn(t, "sshd"), "/shared/boot")...).OK()
	m.awaitSSHD(t)
	m.wire = startWire(t, m.dir+"/sshd")
	return m
}

// shortDir leaves room in a socket's path, which t.TempDir may not.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "sshd") //nolint:usetesting // See above.
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, os.RemoveAll(dir)) })
	return dir
}

func (m *machine) awaitSSHD(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "sshd greets", func() bool {
		conn, err := net.Dial("unix", m.dir+"/sshd")
		if err != nil {
			return false
		}
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
		return err == nil
	})
}

func (m *machine) restart(t *testing.T) {
	t.Helper()
	harness.Docker(t, "restart", "-t", "0", m.name).OK()
	m.awaitSSHD(t)
}

// sh runs a script as root.
func (m *machine) sh(t *testing.T, script string) harness.Result {
	t.Helper()
	return harness.Docker(t, "exec", m.name, "sh", "-ec", script)
}

func (m *machine) key(t *testing.T) string {
	t.Helper()
	key, err := os.ReadFile(filepath.Join(m.dir, "key"))
	harness.Must(t, err)
	return string(key)
}

// terminal has the keys that name the machine, as the inside of a YAML flow mapping.
func (m *machine) terminal() string {
	return fmt.Sprintf("ssh_host: 127.0.0.1, ssh_port: %d, ssh_user: kim", m.port())
}

// wire is the network between a port of this machine's loopback and sshd.
type wire struct {
	listener net.Listener

	mu    sync.Mutex
	conns []net.Conn
	// delay is the time that bytes take each way. The first silenced of conns lose all theirs, and so does each new one while the wire is dead.
	delay    time.Duration
	silenced int
	dead     bool
	// cutAfter, unless zero, drops the next connection that sends so many bytes.
	cutAfter int
}

func startWire(t *testing.T, socket string) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	w := &wire{listener: listener}
	t.Cleanup(func() {
		listener.Close()
		w.drop()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("unix", socket)
			if err != nil {
				near.Close()
				continue
			}
			var number int
			w.change(func() { number, w.conns = len(w.conns), append(w.conns, near, far) })
			go w.carry(number, far, near)
			go w.carry(number, near, far)
		}
	}()
	return w
}

func (w *wire) port() int { return int(w.listener.Addr().(*net.TCPAddr).AddrPort().Port()) }

func (w *wire) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// drop closes every connection, as a restarted router does.
func (w *wire) drop() {
	w.change(func() {
		for _, conn := range w.conns {
			conn.Close()
		}
	})
}

// silence makes the open connections lose all that is sent, as a firewall that has forgotten them does.
func (w *wire) silence() { w.change(func() { w.silenced = len(w.conns) }) }

func (w *wire) carry(number int, to io.WriteCloser, from io.ReadCloser) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1000)
	defer close(packets)
	go func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // The other direction sees the failure too.
		}
	}()
	for sent := 0; ; {
		data := make([]byte, 32<<10)
		n, err := from.Read(data)
		if err != nil {
			return
		}
		var lost, cut bool
		var delay time.Duration
		w.change(func() {
			if sent += n; w.cutAfter > 0 && sent > w.cutAfter {
				cut, w.cutAfter = true, 0
			}
			lost, delay = w.dead || number < w.silenced, w.delay
		})
		if cut {
			from.Close()
		} else if !lost {
			packets <- packet{data[:n], time.Now().Add(delay)}
		}
	}
}

// install is the product's container, on this machine's network so that it reaches the wire.
type install struct{ *harness.Container }

// startInstall has no ssh program, and no Docker socket.
func startInstall(t *testing.T, m *machine, terminal string, o harness.Options) install {
	t.Helper()
	o.Network, o.Flags, o.Data = true, append(o.Flags, "--network", "host"), harness.BindData(t)
	o.Data.Write(t, "config.yaml", "terminal: {"+terminal+"}\n")
	if !strings.Contains(strings.Join(o.Flags, " "), "ISOLATION") {
		o.Data.Write(t, ".ssh/id_ed25519", m.key(t))
	}
	in := install{harness.Start(t, o)}
	in.Sh(t, "! command -v ssh").OK()
	return in
}

func (in install) run(t *testing.T, line string, flags ...string) harness.Result {
	t.Helper()
	return in.Hermes(t, append(append([]string{"sandbox", "exec"}, flags...), "--", line)...)
}

func (in install) set(t *testing.T, key, value string) {
	t.Helper()
	in.Hermes(t, "config", "set", "terminal."+key, value).OK()
}

// product copies a program out of the image.
func product(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	harness.Docker(t, "cp", harness.Create(t, harness.Options{NoData: true}).Name+":/opt/hermes/libexec/"+name, path).OK()
	return path
}
