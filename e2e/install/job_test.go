//go:build e2e

// Package install tests what is shipped: make install, the archives and the .deb, each from a clone.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

const version = "v1.2.3-rc1"

// makeArgs are the arguments for env that run make without what an outer make has exported.
func makeArgs(dir string, args ...string) []string {
	return append([]string{"-u", "VERSION", "-u", "MAKEFLAGS", "make", "-C", dir}, args...)
}

func runMake(t *testing.T, dir string, args ...string) harness.Result {
	t.Helper()
	return harness.Command(t, nil, "env", makeArgs(dir, args...)...)
}

// compile runs a make target that can take longer than harness.Timeout when Go's cache is empty.
func compile(t *testing.T, dir, target string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), "env", makeArgs(dir, target)...).CombinedOutput(); err != nil {
		t.Fatalf("make %s: %v\n%s", target, err, output)
	}
}

// hostInstall is a copy of the product that is installed on a host.
type hostInstall struct {
	// hermes runs the hermes command.
	hermes func(args ...string) harness.Result
	// start starts the supervisor, and returns a function that stops it.
	start func() (stop func())
	// data is the data folder, as the test sees it.
	data string
}

// mainJob makes a profile, starts its gateway, works in its sandbox, restarts it all, and reads the logs.
func (h hostInstall) mainJob(t *testing.T, sandboxImage string) {
	t.Helper()
	coder := func(args ...string) harness.Result {
		t.Helper()
		return h.hermes(append([]string{"-p", "coder"}, args...)...)
	}
	h.hermes("--version").Exits(0).Says(version)
	h.hermes("status").Exits(1).Says("systemctl start hermes-supervisor")

	stop := h.start()
	h.hermes("profile", "create", "coder").OK()
	coder("config", "set", "terminal.docker_image", sandboxImage).OK()
	coder("gateway", "start").OK()
	coder("sandbox", "exec", "--", "mkdir app && cd app && echo hi > f").OK()
	stop()

	stop = h.start()
	harness.Eventually(t, "the gateway is back", func() bool { return coder("gateway", "status").Code == 0 })
	coder("sandbox", "exec", "--", "pwd; cat f; ls /.dockerenv").Prints("/workspace/app\nhi\n/.dockerenv")
	harness.Eventually(t, "both commands are in the log", func() bool {
		logs := coder("logs").OK()
		return strings.Contains(logs, "mkdir app") && strings.Contains(logs, "cat f")
	})
	if text, err := os.ReadFile(filepath.Join(h.data, "profiles/coder/sandboxes/docker/default/workspace/app/f")); string(text) != "hi\n" {
		t.Errorf("the workspace is not in the data folder: %q, %v", text, err)
	}
	stop()
	h.hermes("doctor").Says("systemctl start hermes-supervisor")
}
