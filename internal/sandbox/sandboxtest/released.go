package sandboxtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"hermes-supervisor/internal/testutil/released"
)

var buildReleased = sync.OnceValues(func() (string, error) {
	source := filepath.Join(filepath.Dir(sandboxd), "released")
	if err := released.Extract(context.Background(), source); err != nil {
		return "", err
	}
	build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-buildvcs=false", "./cmd/sandboxd")
	build.Dir, build.Env, build.Stderr = source, append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return filepath.Join(source, "sandboxd"), build.Run()
})

// ReleasedSandboxd returns the path of the released sandboxd, which is built from git history.
func ReleasedSandboxd(t testing.TB) string {
	t.Helper()
	released.Require(t)
	program, err := buildReleased()
	if err != nil {
		t.Fatal("cannot build the released sandboxd:", err)
	}
	return program
}
