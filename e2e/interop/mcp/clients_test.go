package mcp_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf16"

	protocol "github.com/mark3labs/mcp-go/mcp"

	"hermes-supervisor/e2e/interop/mcptest"
	"hermes-supervisor/internal/gateway/mcp"
	"hermes-supervisor/internal/testutil/check"
)

func TestEveryResultIsUnderFiftyThousandCharacters(t *testing.T) {
	_, c := connect(t)
	c.OK(t, "terminal", `{"command": "yes $(seq 120) | head -2000 > wide; mkdir d; cd d; touch $(seq -f %0240g 400); cd .."}`)
	job := strings.TrimSuffix(strings.Fields(c.OK(t, "terminal", `{"command": "seq 100000", "background": true}`))[2], ".")
	for _, tc := range []struct{ tool, args, says string }{
		{"terminal", `{"command": "seq 100000"}`, "\n100000\n[exit code 0"},
		{"terminal", `{"command": "seq 100000; seq 200000 >&2"}`, "\n100000\n[stderr]\n1\n"},
		{"terminal", `{"command": "seq 100000; echo short >&2"}`, "[stderr]\nshort\n"},
		{"terminal", `{"command": "yes 😀😀😀😀 | head -9000"}`, "bytes cut"},
		{"process", fmt.Sprintf(`{"action": "wait", "id": %q, "offset": 0}`, job), "more bytes from offset="},
		{"read_file", `{"path": "wide"}`, "shows the next"},
		{"read_file", `{"path": "d"}`, "only the first"},
		{"search_files", `{"pattern": "1", "limit": 99999}`, "fit in a result"},
		{"process", fmt.Sprintf(`{"action": "poll", "id": %q}`, strings.Repeat("x", 60_000)), "action=list"},
	} {
		text, _, err := c.Call(t.Context(), tc.tool, tc.args)
		check.Must(t, err)
		check.Contains(t, text, tc.says)
		if size := len(utf16.Encode([]rune(text))); size >= 50_000 || size < 45_000 {
			t.Errorf("%s %.80s gave %d characters", tc.tool, tc.args, size)
		}
	}
}

func TestArgumentsWithOneMeaningAreTaken(t *testing.T) {
	_, c := connect(t)
	c.OK(t, "terminal", `{"command": "echo $PORT $ON $V ${NO-unset}", "timeout": "30", "background": "false", "env": {"PORT": 8080, "ON": true, "V": 1.10, "NO": null}}`, "8080 true 1.10 unset\n[exit code 0")
	c.OK(t, "terminal", `{"command": "echo $A; cat", "timeout": "2m", "background": 0, "env": "{\"A\": \"b\"}", "stdin": 12, "workdir": ""}`, "b\n12\n")
	c.OK(t, "terminal", `{"command": "seq 3 > f", "timeout": "", "background": "", "env": ""}`, "exit code 0")
	c.OK(t, "terminal", `"{\"command\": \"echo twice\"}"`, "twice\n")
	c.OK(t, "search_files", `{"pattern": 2, "target": "", "path": "", "file_glob": "", "limit": "5", "ignore_case": "True"}`, "f:2:2")
	c.OK(t, "read_file", `{"path": "f", "offset": " 3 ", "limit": "null"}`, "3\t3")
	c.OK(t, "patch", `{"path": "f", "old_string": 2, "new_string": "null", "replace_all": "true"}`, "2\tnull")
	c.OK(t, "process", `{"action": "List ", "id": "", "offset": ""}`, "no jobs")
	c.Fails(t, "terminal", `{"command": "ls", "background": "maybe"}`, "JSON boolean")
	c.Fails(t, "terminal", `{"command": "ls", "timeout": "NaN"}`, "JSON number")
	c.Fails(t, "read_file", `{"path": "f", "offset": "1.5"}`, "JSON integer")
	c.Fails(t, "process", `{"action": ""}`, "action is missing")
}

func TestNoEscapeSequenceReachesTheModel(t *testing.T) {
	_, c := connect(t)
	for printed, want := range map[string]string{
		`a\e(B\e[mb`: "ab",
		`\e]0;títle\aa\e]8;;file:///x\e\\b\e]8;;\e\\`: "ab",
		`\e7\e=\e[?25la\e8\ec\017b\a`:                 "ab",
		`\ePq#0\e\\a\e_G\e\\b\e[3`:                    "ab",
		`_\bab\bb`:                                    "ab",
		`\235a\e[1 qb\e`:                              "\uFFFDab",
	} {
		command := quote(fmt.Sprintf(`printf '%s'; printf '%[1]s' >&2`, printed))
		check.Contains(t, "^"+c.OK(t, "terminal", `{"command": `+command+`}`), "^"+want+"\n[stderr]\n"+want+"\n[exit")
	}
}

func TestPlainHTTPClients(t *testing.T) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"terminal","arguments":{"command":"echo ran"}}}`
	c := newFixture(t).listen(t)
	for accept, want := range map[string]string{"": "application/json", "application/json": "application/json", "text/event-stream": "text/event-stream", "*/*": "text/event-stream"} {
		answer := c.With("Accept", accept).With("Content-Type", "application/x-www-form-urlencoded").Do(t.Context(), "POST /mcp", "\uFEFF"+call)
		check.Contains(t, answer.Is(t, 200), `ran\n`)
		check.Equal(t, answer.Header.Get("Content-Type"), want)
	}
	for origin, status := range map[string]int{
		"https://other.example": 403, "http://localhost.other.example": 403, "null": 403,
		"http://localhost:6274": 200, "http://[::1]:1": 200, "http://gateway": 200, "vscode-file://vscode-app": 200,
	} {
		c.With("Origin", origin).Do(t.Context(), "POST /mcp", call).Is(t, status)
	}
}

func TestARefusalHasTheMessagesIDOrNone(t *testing.T) {
	f := newFixture(t)
	var out strings.Builder
	in := "garbage\n" + `{"id":null}` + "\n" + `{"method":"ping","id":"a"}` + "\n" + `{"id":7,"params":"` + strings.Repeat("x", 9<<20) + `"}`
	check.Must(t, mcp.ServeStdio(t.Context(), f.pool, "", strings.NewReader(in), &out))
	var ids []string
	for line := range strings.Lines(out.String()) {
		var fields map[string]json.RawMessage
		check.Must(t, json.Unmarshal([]byte(line), &fields))
		ids = append(ids, string(fields["id"]))
	}
	check.Equal(t, strings.Join(ids, ","), `,,"a",7`)
}

func TestASilentCommandSendsProgress(t *testing.T) {
	for name, open := range map[string]func(fixture, *testing.T, string, string) mcptest.Client{"stdio": fixture.stdio, "http": fixture.http} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			c := open(f, t, "", mcptest.Versions[1])
			var heard atomic.Bool
			c.OnNotification(func(n protocol.JSONRPCNotification) {
				if n.Method == "notifications/progress" && strings.Contains(fmt.Sprint(n.Params.AdditionalFields["message"]), "running for") {
					heard.Store(true)
					_ = os.WriteFile(f.Workspace()+"/go", nil, 0o600) // Without it, the command ends at its timeout.
				}
			})
			_, err := c.CallTool(t.Context(), protocol.CallToolRequest{Params: protocol.CallToolParams{
				Name: "terminal", Meta: &protocol.Meta{ProgressToken: "p"},
				Arguments: json.RawMessage(`{"command": "until [ -e go ]; do sleep 0.2; done", "timeout": 60}`),
			}})
			check.Must(t, err)
			check.Equal(t, heard.Load(), true)
		})
	}
}

func TestANewTaskMayStartWithARead(t *testing.T) {
	f := newFixture(t)
	f.stdio(t, "reads", mcptest.Versions[0]).OK(t, "read_file", `{"path": "."}`, "is a folder")
	f.stdio(t, "searches", mcptest.Versions[0]).OK(t, "search_files", `{"pattern": "x"}`, "no matches")
}
