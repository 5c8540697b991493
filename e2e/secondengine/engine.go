// Package secondengine runs a Docker engine that a test may restart, prune or reach over tcp.
//
// It always runs in network and mount namespaces of its own. Beside the main engine, a dockerd
// would delete that engine's bridge and firewall rules.
package secondengine

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// Namespace is a network and a mount namespace that last until the test ends.
type Namespace struct {
	// PID is a process that holds them open.
	PID int
}

// NewNamespace makes them, with only the loopback device up.
func NewNamespace(t testing.TB) Namespace {
	t.Helper()
	holder := exec.Command("cat")
	// Go makes every mount private in a new mount namespace, so none leaks to the host.
	holder.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	input, err := holder.StdinPipe()
	harness.Must(t, err)
	harness.Must(t, holder.Start())
	t.Cleanup(func() {
		input.Close()
		harness.Must(t, holder.Wait())
	})
	n := Namespace{PID: holder.Process.Pid}
	ip(t, n.PID, "link", "set", "lo", "up")
	return n
}

// Enter returns the arguments for nsenter that run a program in the namespaces.
func (n Namespace) Enter(argv ...string) []string {
	return append([]string{"--target", strconv.Itoa(n.PID), "--net", "--mount", "--"}, argv...)
}

var links atomic.Int32

// Link joins the namespace to that of another process, such as a container's, by a veth pair.
// The host's own network is not involved. The addresses are IPv4, with their prefix length.
func (n Namespace) Link(t testing.TB, address string, peerPID int, peerAddress string) {
	t.Helper()
	name := fmt.Sprint("link", links.Add(1))
	ip(t, n.PID, "link", "add", name, "type", "veth", "peer", "name", name, "netns", strconv.Itoa(peerPID))
	for pid, address := range map[int]string{n.PID: address, peerPID: peerAddress} {
		ip(t, pid, "address", "add", address, "dev", name)
		ip(t, pid, "link", "set", name, "up")
	}
}

func ip(t testing.TB, pid int, args ...string) {
	t.Helper()
	harness.Command(t, nil, "nsenter", append([]string{"--target", strconv.Itoa(pid), "--net", "ip"}, args...)...).OK()
}

// ShortTempDir is a folder for sockets, whose paths are limited to about 100 bytes.
func ShortTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "e")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, os.RemoveAll(dir)) })
	return dir
}

// Engine is a dockerd with no images, and no route out of its namespace.
type Engine struct {
	Namespace
	// Socket is alone in its folder. Mount the folder to keep reaching the engine after a restart.
	Socket string

	argv    []string
	process *harness.Process
}

// Start runs an engine, with more flags for dockerd, until the test ends.
func Start(t testing.TB, flags ...string) *Engine {
	t.Helper()
	dir := ShortTempDir(t)
	e := &Engine{Namespace: NewNamespace(t), Socket: filepath.Join(dir, "api", "docker.sock")}
	harness.WriteFile(t, filepath.Join(dir, "daemon.json"), "{}")
	harness.Must(t, os.Mkdir(filepath.Dir(e.Socket), 0o755))
	name := filepath.Base(dir)
	e.argv = slices.Concat([]string{"dockerd", "--host", "unix://" + e.Socket, "--config-file", dir + "/daemon.json",
		"--data-root", dir + "/data", "--exec-root", dir + "/run", "--pidfile", dir + "/pid",
		"--containerd-namespace", name, "--containerd-plugins-namespace", name + "-plugins"}, flags)
	e.Start(t)
	return e
}

// Start starts a stopped engine, and waits until it answers.
func (e *Engine) Start(t testing.TB) {
	t.Helper()
	e.process = harness.Spawn(t, "nsenter", e.Enter(e.argv...)...)
	t.Cleanup(e.Stop) // Before Spawn's own, which would kill it and leave its containers running.
	harness.Eventually(t, "the second engine answers", func() bool {
		if e.process.Ended() {
			t.Fatalf("dockerd ended: %s", e.process.Wait())
		}
		return e.Docker(t, "version").Code == 0
	})
}

// Stop shuts the engine down, and its containers with it.
func (e *Engine) Stop() {
	if !e.process.Ended() {
		e.process.Signal(syscall.SIGTERM)
		e.process.Wait()
	}
}

// Docker runs the docker CLI against this engine.
func (e *Engine) Docker(t testing.TB, args ...string) harness.Result {
	t.Helper()
	return harness.Docker(t, append([]string{"--host", "unix://" + e.Socket}, args...)...)
}

// Load copies an image from the main engine.
func (e *Engine) Load(t testing.TB, image string) {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "image.tar")
	harness.Docker(t, "save", "--output", archive, image).OK()
	e.Docker(t, "load", "--input", archive).OK()
}
