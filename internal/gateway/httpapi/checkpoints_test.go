package httpapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestCheckpoints(t *testing.T) {
	f, ctx := start(t), t.Context()
	check.Equal(t, f.Do(ctx, "GET /v1/checkpoints", "").Is(t, http.StatusOK), `{"checkpoints":[]}`+"\n")
	f.Sh(t, "echo old | tee a b")
	unnamed := apitest.JSON[sandbox.Checkpoint](t, f.Do(ctx, "POST /v1/checkpoints", ""))
	f.Do(ctx, "POST /v1/checkpoints", `{"name": "my start", "files_only": true}`).Is(t, http.StatusOK)
	f.Sh(t, "echo new | tee a b c")
	diff := apitest.Get[sandbox.Diff](t, f.Client, "/v1/checkpoints/my%20start/diff")
	check.Equal(t, fmt.Sprint(diff.Added, len(diff.Changed), len(diff.Removed)), fmt.Sprint([]string{f.Workspace() + "/c"}, 2, 0))

	f.Do(ctx, "POST /v1/checkpoints", `{"name": "my start"}`).Refuses(t, http.StatusConflict, sandbox.CodeExists)
	f.Do(ctx, "POST /v1/checkpoints?task=a", `{"task": "b"}`).Refuses(t, http.StatusBadRequest, sandbox.CodeInvalid, "different tasks")
	f.Do(ctx, "POST /v1/checkpoints/missing/restore", "").Refuses(t, http.StatusNotFound, sandbox.CodeNotFound)
	// A misspelt field must not turn the restore of one path into that of all.
	f.Do(ctx, "POST /v1/checkpoints/"+unnamed.ID+"/restore", `{"path": "a"}`).Refuses(t, http.StatusBadRequest, sandbox.CodeInvalid, "paths")
	f.Do(ctx, "POST /v1/sandbox/fork", "").Refuses(t, http.StatusBadRequest, sandbox.CodeInvalid, "new task")

	f.Do(ctx, "POST /v1/checkpoints/"+unnamed.ID+"/restore", `{"paths": ["a"]}`).Is(t, http.StatusOK)
	check.Equal(t, f.Sh(t, "echo $(cat *)"), "old new new")
	f.Do(ctx, "POST /v1/sandbox/fork", `{"task": "try", "from": "my start"}`).Is(t, http.StatusOK)
	check.Equal(t, f.Exec(t, httpapi.ExecRequest{Task: "try", Command: "echo $(cat *)"}).Stdout, "old old\n")

	inFork := apitest.JSON[sandbox.Checkpoint](t, f.Do(ctx, "POST /v1/checkpoints", `{"task": "try"}`))
	check.Equal(t, len(apitest.Get[httpapi.CheckpointList](t, f.Client, "/v1/checkpoints?task=try").Checkpoints), 1)
	f.Do(ctx, "DELETE /v1/checkpoints/"+inFork.ID, "").Is(t, http.StatusNoContent)
	f.Do(ctx, "DELETE /v1/checkpoints/"+inFork.ID, "").Refuses(t, http.StatusNotFound, sandbox.CodeNotFound)
}
