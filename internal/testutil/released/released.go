// Package released gives tests the source of the release that an upgrade has to work from.
package released

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Commit is the release.
const Commit = "a70726f"

// Require skips a test in a copy of the source that has no git history. Under CI that is a failure.
func Require(t testing.TB) {
	t.Helper()
	said, err := exec.CommandContext(t.Context(), "git", "cat-file", "-e", Commit+"^{commit}").CombinedOutput()
	if err == nil {
		return
	}
	stop := t.Skipf
	if os.Getenv("CI") != "" {
		stop = t.Fatalf
	}
	stop("this test builds commit %s, so it needs the full git history: %v %s", Commit, err, said)
}

// Extract writes the release's source into dir.
func Extract(ctx context.Context, dir string) error {
	const script = `mkdir -p "$1" && git -C "$(git rev-parse --show-toplevel)" archive "$0" | tar -x -C "$1"`
	if said, err := exec.CommandContext(ctx, "sh", "-c", script, Commit, dir).CombinedOutput(); err != nil {
		return fmt.Errorf("cannot extract commit %s: %w %s", Commit, err, said)
	}
	return nil
}
