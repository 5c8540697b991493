package mcp_test

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestAModelUndoesItsMistake(t *testing.T) {
	f, c := connect(t)
	f.Configure(t, "checkpoint_keep: 2")
	c.OK(t, "checkpoint", `{"action": "list"}`, "no checkpoints")
	c.OK(t, "terminal", `{"command": "mkdir src; seq 30 | split -l 1 - src/; echo old | tee a b"}`)
	users, err := f.pool.CreateCheckpoint(t.Context(), sandbox.CheckpointRequest{})
	check.Must(t, err)
	c.OK(t, "checkpoint", `{"action": "create", "name": "safe"}`, `"safe" with 32 files`)
	c.OK(t, "checkpoint", `{"action": "diff", "id": "safe"}`, "No file has changed")
	c.OK(t, "terminal", `{"command": "rm -r src; echo new | tee a b"}`)
	c.OK(t, "checkpoint", `{"action": "diff", "name": "safe"}`, "changed "+f.Workspace()+"/a\n", "removed "+f.Workspace()+"/src\n[30 more removed")

	c.Fails(t, "checkpoint", `{"action": "delete", "id": "safe"}`, "create list diff restore")
	c.Fails(t, "checkpoint", `{"action": "create", "name": "safe"}`, "not replaced")
	c.Fails(t, "checkpoint", `{"action": "restore"}`, "needs the checkpoint's id")
	c.Fails(t, "checkpoint", `{"action": "restore", "id": "save"}`, "action=list")

	for _, paths := range []string{`["a"]`, `"a"`, `"[\"a\"]"`} {
		c.OK(t, "checkpoint", `{"action": "restore", "id": "safe", "paths": `+paths+`}`, "Restored 1 path")
		c.OK(t, "terminal", `{"command": "echo $(cat a b); echo new >a"}`, "old new\n")
	}
	c.OK(t, "terminal", `{"command": "sleep 1000", "background": true}`)
	restored := c.OK(t, "checkpoint", `{"action": "restore", "id": "safe"}`, "Ended job", "sleep 1000")
	c.OK(t, "terminal", `{"command": "ls src | wc -l"}`, "30\n")
	_, undo, _ := strings.Cut(restored, "To undo this, restore ")
	c.OK(t, "checkpoint", fmt.Sprintf(`{"action": "restore", "id": %q}`, undo[:12]))
	c.OK(t, "terminal", `{"command": "echo *"}`, "a b\n")
	c.OK(t, "checkpoint", `{"action": "list"}`, "Newest first", users.ID, "by user", "by model", "before restoring")
}
