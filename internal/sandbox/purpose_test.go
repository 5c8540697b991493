package sandbox_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestOnlyACommandOrAWriteMakesATask(t *testing.T) {
	b := newBox(t)
	ctx, at := t.Context(), sandbox.Path{Task: "tpyo", Path: "file"}
	_, statErr := b.Stat(ctx, at)
	_, listErr := b.ListFolder(ctx, at)
	for _, err := range []error{
		statErr, listErr, b.ReadFile(ctx, at, io.Discard), b.ReadTar(ctx, at, io.Discard), b.Remove(ctx, at, false),
		sandbox.CopyOut(ctx, b, at, t.TempDir()),
	} {
		hasCode(t, err, sandbox.CodeNotFound)
		contains(t, err, `no task "tpyo"`)
	}
	list, err := b.List(ctx, false)
	check.Must(t, err)
	equal(t, len(list), 0)

	_, err = b.Stat(ctx, sandbox.Path{Path: "."})
	check.Must(t, err)
	_, err = b.WriteFile(ctx, at, strings.NewReader("kept"))
	check.Must(t, err)
	check.Must(t, b.Reset(ctx, at.Task, false))
	check.Must(t, b.ReadFile(ctx, at, io.Discard))
}

func TestACopyIntoANewTaskSeesItsFolders(t *testing.T) {
	b := newBox(t)
	source := filepath.Join(t.TempDir(), "notes")
	check.Must(t, os.WriteFile(source, []byte("text"), 0o600))
	check.Must(t, sandbox.CopyIn(t.Context(), b, source, sandbox.Path{Task: "new", Path: "~"}))
	equal(t, b.run(sandbox.Command{Task: "new", Line: "cat ~/notes"}).stdout, "text")
}
