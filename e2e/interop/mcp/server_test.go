// These tests call internal/gateway/mcp with another project's client. They need no Docker.
package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/client/transport"
	protocol "github.com/mark3labs/mcp-go/mcp"

	"hermes-supervisor/e2e/interop/mcptest"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/gateway/mcp"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

func TestMain(m *testing.M) { apitest.Main(m) }

type fixture struct {
	sandboxtest.Profile
	pool *sandbox.Pool
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	p := sandboxtest.NewProfile(t)
	return fixture{p, p.Open(t, p.Backend(), sandbox.Hooks{})}
}

func (f fixture) stdio(t *testing.T, task, version string) mcptest.Client {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		defer serverOut.Close()
		ended <- mcp.ServeStdio(context.Background(), f.pool, task, serverIn, serverOut)
	}()
	t.Cleanup(func() { check.Must(t, <-ended) })
	return mcptest.Connect(t, transport.NewIO(clientIn, clientOut, io.NopCloser(strings.NewReader(""))), version)
}

func (f fixture) listen(t *testing.T) apitest.Client {
	server := httptest.NewServer(mcp.NewHandler(f.pool))
	t.Cleanup(server.Close)
	return apitest.New(t, "tcp", server.Listener.Addr().String())
}

func (f fixture) http(t *testing.T, task, version string) mcptest.Client {
	return mcptest.OverHTTP(t, f.listen(t), "/mcp?task="+task, version)
}

func connect(t *testing.T) (fixture, mcptest.Client) {
	f := newFixture(t)
	return f, f.stdio(t, "", mcptest.Versions[0])
}

func TestEachTransportAndVersion(t *testing.T) {
	for name, open := range map[string]func(fixture, *testing.T, string, string) mcptest.Client{"stdio": fixture.stdio, "http": fixture.http} {
		for _, version := range mcptest.Versions {
			t.Run(name+version, func(t *testing.T) {
				f := newFixture(t)
				open(f, t, "mine", version).OK(t, "terminal", `{"command": "pwd"}`, "/mine/workspace\n")

				c := open(f, t, "", version)
				ctx, cancel := context.WithCancel(t.Context())
				go c.Call(ctx, "terminal", fmt.Sprintf(`{"command": %q}`, apitest.Lingers)) //nolint:errcheck // It is cancelled.
				awaitGone := apitest.AwaitLingering(t, f.Workspace())
				cancel()
				awaitGone()
				c.OK(t, "terminal", `{"command": "echo next"}`, "next\n")
			})
		}
	}
}

func TestAClientThatLeavesEndsItsCommand(t *testing.T) {
	f, c := connect(t)
	go c.Call(t.Context(), "terminal", fmt.Sprintf(`{"command": %q}`, apitest.Lingers)) //nolint:errcheck // It gets no answer.
	awaitGone := apitest.AwaitLingering(t, f.Workspace())
	check.Must(t, c.Close())
	awaitGone()
}

func TestBadLinesAreAnsweredAndPipedCallsAreNotDropped(t *testing.T) {
	f := newFixture(t)
	in := strings.Join([]string{
		"\uFEFF" + `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}} `,
		"", "garbage", "{}", "[]", `"` + strings.Repeat("x", 9<<20) + `"`,
		`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`,
	}, "\r\n")
	var out strings.Builder
	check.Must(t, mcp.ServeStdio(t.Context(), f.pool, "", strings.NewReader(in), &out))
	check.Contains(t, out.String(), `"id":1,"result"`, "not JSON;", "not a JSON-RPC", "8 MB", `"id":2,"result"`)
	check.Equal(t, strings.Count(out.String(), "\n"), 6)
}

func TestACancelNotificationOverHTTPEndsOnlyThatClientsCall(t *testing.T) {
	f := newFixture(t)
	c := f.listen(t).With("Content-Type", "application/json").With("Accept", "application/json, text/event-stream")
	session := func() apitest.Client {
		hello := c.Do(t.Context(), "POST /mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`)
		return c.With("Mcp-Session-Id", hello.Header.Get("Mcp-Session-Id"))
	}
	call := func(from apitest.Client, line string) <-chan apitest.Answer {
		answer := make(chan apitest.Answer, 1)
		go func() {
			answer <- from.Do(t.Context(), "POST /mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"terminal","arguments":{"command":%q}}}`, line))
		}()
		return answer
	}
	mine, theirs := session(), session()
	cancelled := call(mine, apitest.Lingers)
	awaitGone := apitest.AwaitLingering(t, f.Workspace())
	spared := call(theirs, "echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo spared")
	apitest.AwaitLingering(t, f.Workspace())
	mine.Do(t.Context(), "POST /mcp", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`).Is(t, 202)
	awaitGone()
	<-cancelled
	check.Must(t, os.WriteFile(f.Workspace()+"/go", nil, 0o600))
	check.Contains(t, (<-spared).Is(t, 200), `spared\n`)
}

func TestTheToolsAreDescribedInPlainSchemas(t *testing.T) {
	_, c := connect(t)
	list, err := c.ListTools(t.Context(), protocol.ListToolsRequest{})
	check.Must(t, err)
	var names []string
	for _, tool := range list.Tools {
		names = append(names, fmt.Sprint(tool.Name, tool.InputSchema.Required))
		var properties map[string]struct{ Type, Description string }
		text, _ := json.Marshal(tool.InputSchema.Properties)
		check.Must(t, json.Unmarshal(text, &properties))
		for name, p := range properties {
			if p.Type == "" || p.Description == "" || tool.Description == "" {
				t.Errorf("%s.%s lacks a type or a description", tool.Name, name)
			}
		}
	}
	check.Equal(t, strings.Join(names, " "), "checkpoint[action] patch[path old_string new_string] ports[action] process[action] read_file[path] search_files[pattern] terminal[command] write_file[path content]")
}

func TestTerminal(t *testing.T) {
	f, c := connect(t)
	check.Equal(t, c.OK(t, "terminal", `{"command": "cat; echo $V >&2; (exit 3)", "stdin": "out", "env": {"V": "err"}}`), "out\n[stderr]\nerr\n[exit code 3, cwd "+f.Workspace()+"]")
	c.OK(t, "terminal", `{"command": "sleep 1000", "timeout": 0.2}`, "exit code 124", "background=true")
	c.OK(t, "terminal", `{"command": "printf '\\e[1;31mred\\e[0m\\r\\n1%%\\r\\e[K100%%\\n\\e['"}`, "red\r\n100%\n[exit code")
	c.OK(t, "terminal", `{"command": "seq 100000"}`, "1\n2\n", "bytes cut", "\n100000\n")
	c.Fails(t, "terminal", `{"command": "ls", "workdir": "/nowhere"}`, "/nowhere")
	c.Fails(t, "terminal", `{"command": "ls", "timeout": -1}`, "seconds")
}

func TestWrongArgumentsAreExplained(t *testing.T) {
	_, c := connect(t)
	c.Fails(t, "terminal", `{"cmd": "ls"}`, `no argument "cmd"`, "takes command, workdir")
	c.Fails(t, "terminal", `{"command": "ls", "timeout": "soon"}`, `timeout is "soon"`, "must be a JSON number")
	c.Fails(t, "terminal", `{"command": "ls", "env": {"A": [1]}}`, "object of strings")
	c.Fails(t, "terminal", `[]`, "not a JSON object")
	c.Fails(t, "write_file", `{"path": "a", "content": null}`, "content is missing")
	c.Fails(t, "process", `{"action": ["list"]}`, "one of [list poll wait write kill]")
	c.OK(t, "read_file", `{"path": ".", "offset": null, "limit": 10.0}`, "is a folder")
}

func TestProcess(t *testing.T) {
	_, c := connect(t)
	c.OK(t, "process", `{"action": "list"}`, "no jobs")
	launch := func(line string) func(action, more string) string {
		id := strings.TrimSuffix(strings.Fields(c.OK(t, "terminal", fmt.Sprintf(`{"command": %q, "background": true}`, line), "Started job", "\n[job "))[2], ".")
		return func(action, more string) string { return fmt.Sprintf(`{"action": %q, "id": %q%s}`, action, id, more) }
	}
	server := launch("echo up; sleep 1000")
	check.Eventually(t, "its output", func() bool { return strings.HasPrefix(c.OK(t, "process", server("poll", ""), "running for"), "up\n") })
	c.OK(t, "process", server("wait", `, "timeout": 0.1, "offset": 3`), "running for", "next offset=3")
	c.OK(t, "process", `{"action": "list"}`, "echo up; sleep 1000")
	c.OK(t, "process", server("kill", ""), "killed after")

	build := launch("seq 20000; exit 2")
	c.OK(t, "process", build("wait", `, "timeout": 600`), "[98894 earlier bytes", "\n20000\n", "exit code 2")
	c.OK(t, "process", build("poll", `, "offset": 0`), "1\n2\n", "59394 more bytes from offset=49500")
	c.Fails(t, "process", `{"action": "poll"}`, "needs the job's id")
	c.Fails(t, "process", `{"action": "wait", "id": "x"}`, "no job", "action=list")
	c.Fails(t, "process", `{"action": "stop", "id": "x"}`, "kill")
}

func TestReadAndWrite(t *testing.T) {
	f, c := connect(t)
	c.OK(t, "write_file", `{"path": "d/a", "content": "one\r\n\nthree"}`, "11 bytes", f.Workspace()+"/d/a")
	check.Equal(t, c.OK(t, "read_file", `{"path": "d/a"}`), "1\tone\n2\t\n3\tthree")
	check.Equal(t, c.OK(t, "read_file", `{"path": "d/a", "offset": 2, "limit": 1}`), "2\t\n[lines 2-2 of 3; offset=3 shows the next]")
	c.Fails(t, "read_file", `{"path": "d/a", "offset": 4}`, "has 3 lines")
	c.OK(t, "read_file", `{"path": "d"}`, "is a folder", "a  (11 bytes)")
	c.Fails(t, "read_file", `{"path": "missing"}`, "missing", "current folder")
	c.OK(t, "write_file", `{"path": "empty", "content": ""}`)
	c.OK(t, "read_file", `{"path": "empty"}`, "is empty")

	c.OK(t, "terminal", `{"command": "seq 3000000 > long; printf 'a\\0' > bin; printf 'é%.0s' $(seq 3000) > wide; yes $(seq 200) | head -200 > full"}`)
	c.OK(t, "read_file", `{"path": "long"}`, "\n2000\t2000\n[lines 1-2000 of more than")
	check.Equal(t, c.OK(t, "read_file", `{"path": "long", "offset": 3000000}`), "3000000\t3000000")
	c.Fails(t, "read_file", `{"path": "bin"}`, "binary")
	c.OK(t, "read_file", `{"path": "wide"}`, "é[... line cut, 4000 more bytes]")
	c.OK(t, "read_file", `{"path": "full"}`, "[lines 1-71 of 200; offset=72")
}

func TestPatch(t *testing.T) {
	f, c := connect(t)
	for _, tc := range []struct{ before, args, after, says string }{
		{"a\nb\nc\nd\ne\nf\n", `"b", "new_string": "x\ny"`, "a\nx\ny\nc\nd\ne\nf\n", ".\n1\ta\n2\tx\n3\ty\n4\tc\n5\td"},
		{"a\r\nb\r\n", `"a\nb", "new_string": "b\na"`, "b\r\na\r\n", "1 occurrence"},
		{"a\r\nb\r\n", `"a", "new_string": "a\nx"`, "a\r\nx\r\nb\r\n", "1 occurrence"},
		{"\xffa a", `"a", "new_string": "", "replace_all": true`, "\xff ", "2 occurrences"},
		{"a\nb\na\n", `"a", "new_string": "x"`, "", "lines 1, 3"},
		{"aaa", `"aa", "new_string": "x"`, "", "more than once"},
		{"x\n\tif a {\n\t\tb()\n", `"  if a {\n    b()", "new_string": "x"`, "", "2\t\tif a {\n3\t\t\tb()"},
		{"x\nsay('hello', name)\n", `"2\tsay(\"hello\", name)", "new_string": "x"`, "", "\n2\tsay('hello', name)"},
		{"a", `"b", "new_string": "x"`, "", "not in it"},
		{"a", `"", "new_string": "x"`, "", "is empty"},
		{"a", `"a", "new_string": "a"`, "", "the same"},
		{strings.Repeat("a", 9<<20), `"a", "new_string": "b"`, "", "8 MB"},
	} {
		c.OK(t, "terminal", `{"command": "touch f; chmod 751 f"}`)
		path := f.Workspace() + "/f"
		check.Must(t, os.WriteFile(path, []byte(tc.before), 0o600))
		if args := `{"path": "f", "old_string": ` + tc.args + "}"; tc.after != "" {
			c.OK(t, "patch", args, tc.says)
		} else {
			c.Fails(t, "patch", args, tc.says)
			tc.after = tc.before
		}
		got, err := os.ReadFile(path)
		check.Must(t, err)
		check.Equal(t, string(got), tc.after)
		c.OK(t, "terminal", `{"command": "stat -c %a f"}`, "751")
	}
}

func TestPatchesSentTogetherAllHold(t *testing.T) {
	_, c := connect(t)
	c.OK(t, "terminal", `{"command": "seq -f '<%g>' 20 > f"}`)
	var calls sync.WaitGroup
	for i := range 20 {
		calls.Go(func() {
			_, _, _ = c.Call(t.Context(), "patch", fmt.Sprintf(`{"path": "f", "old_string": "<%d>", "new_string": "x"}`, i+1))
		})
	}
	calls.Wait()
	c.OK(t, "terminal", `{"command": "grep -c x f"}`, "20\n")
}

func TestSearch(t *testing.T) {
	_, c := connect(t)
	c.OK(t, "terminal", `{"command": "mkdir -p src/deep node_modules/m ./-odd; printf 'one\\nFunc(1)\\nthree\\n' > src/a.go; echo func2 | tee src/deep/b.ts node_modules/m/c.ts ./-odd/d; printf 'func\\0' > bin; seq 500000 > many"}`)
	for args, want := range map[string]string{
		`"pattern": "func\\d", "path": "src"`:                       "src/deep/b.ts:1:func2",
		`"pattern": "func", "file_glob": "*.{ts,js}"`:               "src/deep/b.ts:1:func2",
		`"pattern": "func", "path": "node_modules"`:                 "node_modules/m/c.ts:1:func2",
		`"pattern": "func", "path": "-odd"`:                         "-odd/d:1:func2",
		`"pattern": "func\\(", "ignore_case": true, "context": 1`:   "src/a.go-1-one\nsrc/a.go:2:Func(1)\nsrc/a.go-3-three",
		`"pattern": "one", "path": "src/a.go"`:                      "src/a.go:1:one",
		`"pattern": "src/**/*.{go,ts}", "target": "files"`:          "src/a.go\nsrc/deep/b.ts",
		`"pattern": "A.GO", "target": "files", "ignore_case": true`: "src/a.go",
		`"pattern": ".", "path": "many", "limit": 2`:                "many:1:1\nmany:2:2\n[only the first 2 lines; narrow the pattern, path or file_glob, or raise limit]",
	} {
		check.Equal(t, c.OK(t, "search_files", "{"+args+"}"), want)
	}
	c.OK(t, "search_files", `{"pattern": "-x '; touch ran; '", "file_glob": "$(touch ran)"}`, "no matches")
	c.Fails(t, "read_file", `{"path": "ran"}`)
	c.OK(t, "search_files", `{"pattern": "Func("}`, "src/a.go:2:Func(1)\n", "plain text")
	c.OK(t, "search_files", `{"pattern": "*.go"}`, "no matches", "target=files")
	c.Fails(t, "search_files", `{"pattern": "x", "path": "nowhere"}`, "nowhere")
}
