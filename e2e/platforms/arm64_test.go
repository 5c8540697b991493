//go:build e2e

package platforms

import (
	"path/filepath"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// testArm64 lays arm64 programs over the image. Its shell and tools stay the host's, since only ours are under test.
func testArm64(t *testing.T) {
	dir := t.TempDir()
	run(t, "make", "build", "GOARCH=arm64", "BIN="+filepath.Join(dir, "programs")).OK()
	harness.WriteFile(t, filepath.Join(dir, "Dockerfile"), "FROM "+harness.Image()+"\nCOPY programs/ /opt/hermes/libexec/\nCOPY programs/supervisor /init\n")

	root := startMachine(t, "up", "arm64")
	alice := root.as("alice")
	alice.load(t, harness.BuildFolder(t, dir), image)
	in := followReadme(t, alice, makeUpLoaded)
	for _, program := range []string{"/init", "gateway run", "sandboxd"} {
		root.sh(t, "readlink /proc/$(pgrep --newest --full '[q]emu.*"+program+"')/exe").Exits(0).Says("qemu-aarch64")
	}
	in.purges(t)
	in.leavesNothing(t)
}
