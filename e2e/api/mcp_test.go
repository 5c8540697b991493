//go:build e2e

package api_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/client/transport"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/interop/mcptest"
	"hermes-supervisor/internal/testutil/check"
)

// connectAsPrinted starts the command that --print-config gives.
func connectAsPrinted(t *testing.T, g gateway, version string, flags ...string) mcptest.Client {
	type config struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	printed := g.Hermes(t, append([]string{"mcp", "--print-config", "--container", g.Name}, flags...)...)
	server := harness.JSON[config](printed).MCPServers["hermes-default"]
	return mcptest.Connect(t, transport.NewStdio(server.Command, nil, server.Args...), version)
}

// codingJob uses every tool, with no more than a POSIX shell in the sandbox.
func codingJob(t *testing.T, c mcptest.Client, folder string) {
	c.OK(t, "write_file", fmt.Sprintf(`{"path": "/workspace/%s/src/greet.sh", "content": "greet() {\n  echo \"helo $1\"\n}\ngreet \"$1\"\n"}`, folder))
	c.OK(t, "terminal", fmt.Sprintf(`{"command": "cd /workspace/%s; sh src/greet.sh you | grep hello"}`, folder), "[exit code 1, cwd /workspace/"+folder)
	check.Equal(t, c.OK(t, "search_files", `{"pattern": "HEL+O", "file_glob": "*.{sh,py}", "ignore_case": true}`), `src/greet.sh:2:  echo "helo $1"`)
	check.Equal(t, c.OK(t, "search_files", `{"pattern": "**/*.sh", "target": "files"}`), "src/greet.sh")
	c.OK(t, "search_files", `{"pattern": "helo", "context": 1}`, "src/greet.sh-1-greet")
	c.OK(t, "search_files", `{"pattern": "greet("}`, "src/greet.sh:1:", "plain text")
	c.Fails(t, "patch", `{"path": "src/greet.sh", "old_string": "greet", "new_string": "x"}`, "lines 1, 4")
	c.OK(t, "patch", `{"path": "src/greet.sh", "old_string": "helo", "new_string": "hello"}`)
	c.OK(t, "read_file", `{"path": "src/greet.sh", "offset": 2, "limit": 1}`, "2\t  echo \"hello $1\"\n")

	c.OK(t, "write_file", `{"path": "win.txt", "content": "\ufeffПривет\r\nмир\r\n"}`)
	check.Equal(t, c.OK(t, "search_files", `{"pattern": "^привет$", "ignore_case": true}`), "win.txt:1:Привет")
	c.OK(t, "patch", `{"path": "win.txt", "old_string": "т\nмир", "new_string": "т\nвсем"}`, "1\tПривет\n2\tвсем")

	started := c.OK(t, "terminal", `{"command": "sh src/greet.sh server; sleep 1001", "background": true}`)
	id := strings.TrimSuffix(strings.Fields(started)[2], ".")
	check.Eventually(t, "the job's output", func() bool {
		return strings.HasPrefix(c.OK(t, "process", fmt.Sprintf(`{"action": "poll", "id": %q}`, id), "running"), "hello server\n")
	})
	c.OK(t, "process", fmt.Sprintf(`{"action": "kill", "id": %q}`, id), "killed")
	c.OK(t, "process", `{"action": "list"}`, id+"  killed")
}

func TestMCP(t *testing.T) {
	g := start(t, harness.Options{Docker: true})
	stdio := connectAsPrinted(t, g, mcptest.Versions[1])
	overHTTP := mcptest.OverHTTP(t, g.api, "/mcp", mcptest.Versions[1])

	for name, c := range map[string]mcptest.Client{"stdio": stdio, "http": overHTTP, "newest": mcptest.OverHTTP(t, g.api, "/mcp", mcptest.Versions[0])} {
		t.Run(name, func(t *testing.T) {
			codingJob(t, c, name)
			ctx, cancel := context.WithCancel(t.Context())
			go c.Call(ctx, "terminal", `{"command": "sleep 1002"}`) //nolint:errcheck // It is cancelled.
			g.awaitSleepers(t, 1002, "1")
			cancel()
			g.awaitSleepers(t, 1002, "0")
		})
	}

	t.Run("two clients patch one file", func(t *testing.T) {
		clients := []mcptest.Client{stdio, connectAsPrinted(t, g, mcptest.Versions[0])}
		stdio.OK(t, "terminal", `{"command": "seq -f '<%g>' 0 49 > shared"}`)
		var calls sync.WaitGroup
		for i := range 50 {
			calls.Go(func() {
				text, isError, err := clients[i%2].Call(t.Context(), "patch", fmt.Sprintf(`{"path": "shared", "old_string": "<%d>", "new_string": "done"}`, i))
				if isError || err != nil {
					t.Error(text, err)
				}
			})
		}
		calls.Wait()
		stdio.OK(t, "terminal", `{"command": "grep -c done shared"}`, "50\n")
	})

	t.Run("a file that is a mount of its own is patched", func(t *testing.T) {
		stdio.OK(t, "terminal", `{"command": "echo '# before' >> /etc/hosts"}`)
		stdio.OK(t, "patch", `{"path": "/etc/hosts", "old_string": "# before", "new_string": "# now"}`)
		stdio.OK(t, "terminal", `{"command": "tail -1 /etc/hosts; grep -c ' /etc/hosts ' /proc/mounts"}`, "# now\n1\n")
	})

	t.Run("a client that leaves ends its command", func(t *testing.T) {
		c := connectAsPrinted(t, g, mcptest.Versions[0])
		go c.Call(t.Context(), "terminal", `{"command": "sleep 1003"}`) //nolint:errcheck // It gets no answer.
		g.awaitSleepers(t, 1003, "1")
		_ = c.Close()
		g.awaitSleepers(t, 1003, "0")
	})

	t.Run("clients carry on with the gateway down and back", func(t *testing.T) {
		stdio.OK(t, "terminal", `{"command": "export STEP=1"}`)
		g.Hermes(t, "gateway", "stop").OK()
		stdio.OK(t, "terminal", `{"command": "export STEP=$STEP.2"}`)
		g.Hermes(t, "gateway", "start").OK()
		stdio.OK(t, "terminal", `{"command": "export STEP=$STEP.3"}`)
		check.Equal(t, g.stats(t).Commands.OK, 1)
		overHTTP.OK(t, "terminal", `{"command": "echo $STEP"}`, "1.2.3\n")
	})
}

func TestMCPWithATaskOfItsOwnOnBusybox(t *testing.T) {
	g := start(t, harness.Options{Docker: true, NoSandboxImage: true, Env: []string{"TERMINAL_DOCKER_IMAGE=" + harness.BusyboxImage(t)}})
	codingJob(t, connectAsPrinted(t, g, mcptest.Versions[0], "--task", "review"), "app")
	check.Equal(t, g.Data.Exists("sandboxes/docker/review/workspace/app/src/greet.sh"), true)
}
