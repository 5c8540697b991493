// Package harness drives the built image on a real Docker engine, as a user would.
// It labels all that it makes, removes only that, and never pulls.
//
// The tests that use it have the build tag e2e, run as root, and are started by `make e2e`.
package harness

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Label is on every container, volume and image that a test makes.
const Label = "io.hermes-supervisor.test"

// EngineSocket is where the engine's socket is, on the host and in a container.
const EngineSocket = "/var/run/docker.sock"

// Timeout is the longest that any one step may take. It is generous, so that a busy machine fails no test.
const Timeout = 3 * time.Minute

// Image is the tag of the image under test.
func Image() string { return cmp.Or(os.Getenv("E2E_IMAGE"), "hermes-supervisor:dev") }

// Root is the top folder of the repository.
func Root() string {
	root, _ := filepath.Abs("../..") // A test runs in its package's folder, e2e/NAME.
	return root
}

// Full reports whether this is `make test-full`.
func Full() bool { return os.Getenv("E2E_FULL") != "" }

// Slow skips a test except under `make test-full`.
func Slow(t testing.TB) {
	t.Helper()
	if !Full() {
		t.Skip("slow; make test-full runs it")
	}
}

// Name returns a name that nothing else on the engine has.
func Name() string { return "hermes-e2e-" + strings.ToLower(rand.Text()[:12]) }

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("gave up after %v waiting until %s", Timeout, what)
	}
}

func poll(done func() bool) bool {
	deadline := time.Now().Add(Timeout)
	for pause := 20 * time.Millisecond; !done(); pause = min(2*pause, 500*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// WriteFile writes a file on the host, with its folders. Text that starts with "#!" is made executable.
func WriteFile(t testing.TB, path, text string) {
	t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(text), mode))
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
