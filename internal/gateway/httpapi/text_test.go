package httpapi_test

import (
	"fmt"
	"testing"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
	"hermes-supervisor/internal/text/search"
)

func TestAPatchIsMadeWholeOrRefused(t *testing.T) {
	f, ctx := start(t), t.Context()
	f.Do(ctx, "PUT /v1/files?path=f&task=t", "one\r\ntwo\r\ntwo\r\n").Is(t, 200)
	patch := func(fields string) apitest.Answer {
		return f.Do(ctx, "POST /v1/patch?task=t", `{"path": "f", `+fields+`}`)
	}
	patch(`"old_string": "two", "new_string": "2"`).Refuses(t, 409, sandbox.CodeMismatch, "was not changed")
	patch(`"old_string": "three", "new_string": "3"`).Refuses(t, 409, sandbox.CodeMismatch)
	patch(`"old_string": "one"`).Refuses(t, 400, sandbox.CodeInvalid, "new_string")
	patch(`"old_string": "one", "new_strng": ""`).Refuses(t, 400, sandbox.CodeInvalid, `did you mean "new_string"`)
	patched := apitest.JSON[sandbox.PatchResult](t, patch(`"old_string": "two", "new_string": "2", "replace_all": true`))
	check.Equal(t, patched.Replacements, 2)
	f.Do(ctx, "POST /v1/patch", "\ufeff"+`{"task": "t", "path": "f", "old_string": "one\n", "new_string": ""}`).Is(t, 200)
	check.Equal(t, f.Do(ctx, "GET /v1/files?path=f&task=t", "").Is(t, 200), "2\r\n2\r\n")
}

func TestASearchFindsLinesAndNames(t *testing.T) {
	f := start(t)
	f.Sh(t, `mkdir src; printf 'a\nTODO(x)\nb\n' >src/m.py; echo todo >notes.txt`)
	for query, want := range map[string]string{
		"pattern=TODO": "[{src/m.py 2 TODO(x) false}]",
		"pattern=todo&ignore_case&file_glob=*.txt": "[{notes.txt 1 todo false}]",
		"pattern=O(x)&literal&context=1":           "[{src/m.py 1 a true} {src/m.py 2 TODO(x) false} {src/m.py 3 b true}]",
		"pattern=.&path=src&limit=1":               "[{src/m.py 1 a false}]",
		"pattern=*.py&target=files":                "[{src/m.py 0  false}]",
	} {
		check.Equal(t, fmt.Sprint(apitest.Get[search.Result](t, f.Client, "/v1/search?"+query).Lines), want)
	}
	check.Contains(t, f.Do(t.Context(), "GET /v1/search?pattern=absent", "").Is(t, 200), `"lines":[]`)
	for query, word := range map[string]string{"": "pattern", "pattern=a&target=names": "files", "pattern=a&limit=-1": "negative", "pattern=a&context=x": "context"} {
		f.Do(t.Context(), "GET /v1/search?"+query, "").Refuses(t, 400, sandbox.CodeInvalid, word)
	}
	f.Do(t.Context(), "GET /v1/search?pattern=a&path=nowhere", "").Refuses(t, 404, sandbox.CodeNotFound)
}

func TestTasksAreListedByName(t *testing.T) {
	f := start(t)
	check.Equal(t, f.Do(t.Context(), "GET /v1/tasks", "").Is(t, 200), "{\"tasks\":[]}\n")
	for _, task := range []string{"review", "", "a b"} {
		f.Exec(t, httpapi.ExecRequest{Command: "true", Task: task})
	}
	var got []string
	for _, task := range apitest.Get[httpapi.TaskList](t, f.Client, "/v1/tasks").Tasks {
		got = append(got, task.Task+":"+task.State)
	}
	check.Equal(t, fmt.Sprint(got), "[a b:running default:running review:running]")
}
