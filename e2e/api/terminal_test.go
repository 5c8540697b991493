//go:build e2e

package api_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/interop/mcptest"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

// mcpJob is a job that is driven by MCP alone.
type mcpJob struct {
	t      *testing.T
	client mcptest.Client
	id     string
}

func startOnTerminal(t *testing.T, c mcptest.Client, command, awaited string) mcpJob {
	t.Helper()
	started := c.OK(t, "terminal", fmt.Sprintf(`{"command": %q, "tty": true}`, command))
	job := mcpJob{t, c, strings.TrimSuffix(strings.Fields(started)[2], ".")}
	job.await(started, awaited)
	return job
}

func (j mcpJob) do(action, more string, parts ...string) string {
	j.t.Helper()
	text := j.client.OK(j.t, "process", fmt.Sprintf(`{"action": %q, "id": %q%s}`, action, j.id, more), parts...)
	j.t.Logf("%s%s:\n%s", action, more, text)
	return text
}

// await polls, as a model does, unless the last result had the text.
func (j mcpJob) await(last, text string) string {
	j.t.Helper()
	check.Eventually(j.t, text, func() bool {
		if !strings.Contains(last, text) {
			last = j.do("poll", "")
		}
		return strings.Contains(last, text)
	})
	return last
}

func (j mcpJob) write(args, awaited string) string {
	j.t.Helper()
	return j.await(j.do("write", ", "+args), awaited)
}

func TestTerminals(t *testing.T) {
	g := start(t, harness.Options{Docker: true, NoSandboxImage: true, Env: []string{"TERMINAL_DOCKER_IMAGE=" + harness.StandIn(t, "tools")}})
	c := mcptest.OverHTTP(t, g.api, "/mcp", mcptest.Versions[0])

	t.Run("Python's REPL, across a restart of the gateway", func(t *testing.T) {
		python := startOnTerminal(t, c, "python3", ">>>")
		python.write(`"text": "def twice(n):\n    return 2 * n\n\ntwice(21)\n"`, "42\n>>>")
		python.write(`"text": "import time; print('a' + 'sleep'); time.sleep(1000)\n", "timeout": 0.3`, "asleep")
		python.write(`"keys": ["Ctrl-C"]`, "KeyboardInterrupt")
		g.Hermes(t, "gateway", "restart").OK()
		followed := python.do("write", `, "text": "twice(50)\n", "timeout": 60`, "twice(50)\n100\n>>> \n[job")
		check.Equal(t, strings.Contains(followed, "42"), false)
		python.write(`"keys": "Up Left Backspace Enter"`, "twice(5)\n10\n")
		python.do("write", `, "eof": true`)
		python.do("wait", "", "exit code 0")
	})

	t.Run("a password prompt", func(t *testing.T) {
		const password, command = "correct-horse-7", `python3 -c 'import getpass; print(len(getpass.getpass()), "letters")'`
		c.OK(t, "terminal", fmt.Sprintf(`{"command": %q}`, command), "exit code 1", "tty=true")
		prompt := startOnTerminal(t, c, command, "Password:")
		c.Fails(t, "process", fmt.Sprintf(`{"action": "write", "id": %q, "keys": [%q]}`, prompt.id, password), "as text")
		prompt.write(`"text": "`+password+`\n"`, "15 letters")

		attached := g.Terminal(t, "hermes", "sandbox", "job", "attach", startOnTerminal(t, c, command, "Password:").id)
		attached.Expect("Password:")
		attached.Send(password + "\r")
		attached.Wait().Exits(0).Says("15 letters")

		g.Hermes(t, "audit", "--json").Says(`"job_input"`, prompt.id)
		g.Sh(t, "grep -rl "+password+" /opt/data").Exits(1)
		check.Equal(t, strings.Contains(g.Logs(t).Stdout+g.Logs(t).Stderr, password), false)
		c.OK(t, "terminal", `{"command": "grep -rls 'correct-hors[e]' /.hermes /tmp /run; grep -rls letters /.hermes/*/ | grep -c out$"}`, "2\n[exit")
	})

	t.Run("vim", func(t *testing.T) {
		c.OK(t, "write_file", `{"path": "poem", "content": "one\nthree\n"}`)
		vim := startOnTerminal(t, c, "vim poem", "one\nthree\n~")
		vim.write(`"text": "otwo é"`, "-- INSERT --")
		vim.write(`"keys": ["Escape", "Down", "A", "!", "Escape", "O", "x", "Escape"]`, "one\ntwo é\nx\nthree!\n~")
		vim.write(`"text": ":wq\n"`, "exit code 0")
		c.OK(t, "terminal", `{"command": "cat poem"}`, "one\ntwo é\nx\nthree!\n[")
	})

	t.Run("git rebase -i", func(t *testing.T) {
		c.OK(t, "terminal", `{"command": "git init -q repo && cd repo && git config user.name A && git config user.email a@example.com && for n in 1 2 3; do touch $n; git add $n; git commit -qm change$n; done"}`, "exit code 0")
		c.OK(t, "terminal", `{"command": "git rebase -i HEAD~2"}`, "exit code 1", "tty=true")
		rebase := startOnTerminal(t, c, "git rebase -i HEAD~2", "# Commands:")
		rebase.write(`"text": ":2s/pick/squash/\n:wq\n"`, "combination of 2 commits")
		rebase.write(`"text": "ggdGiboth", "keys": ["Escape", "Z", "Z"]`, "Successfully rebased")
		rebase.do("wait", "", "exit code 0")
		c.OK(t, "terminal", `{"command": "git log --format=%s"}`, "both\nchange1\n[")
	})

	t.Run("a WebSocket rejoins after a restart of the gateway", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
		defer cancel()
		id := g.api.Exec(t, httpapi.ExecRequest{Command: "cat", StdinOpen: true}).Job.ID
		g.keyless.Do(ctx, "GET /v1/jobs/"+id+"/attach", "").Is(t, 401)
		echo := func(offset int, text string) *websocket.Conn {
			conn, _, err := websocket.Dial(ctx, fmt.Sprintf("ws://gateway/v1/jobs/%s/attach?offset=%d", id, offset),
				&websocket.DialOptions{HTTPClient: g.api.HTTP, HTTPHeader: g.api.Header})
			check.Must(t, err)
			t.Cleanup(func() { _ = conn.CloseNow() })
			check.Must(t, conn.Write(ctx, websocket.MessageBinary, []byte(text)))
			for _, want := range []string{fmt.Sprintf(`{"event":"attached","offset":%d,`, offset), text} {
				_, message, err := conn.Read(ctx)
				check.Must(t, err)
				check.Equal(t, string(message[:min(len(message), len(want))]), want)
			}
			return conn
		}
		first := echo(0, "one")
		closed := make(chan error, 1)
		go func() {
			var err error
			for err == nil {
				_, _, err = first.Read(ctx)
			}
			closed <- err
		}()
		g.Hermes(t, "gateway", "restart").OK()
		check.Equal(t, websocket.CloseStatus(<-closed), websocket.StatusServiceRestart)
		echo(len("one"), "two")
	})

	t.Run("the command line", func(t *testing.T) {
		job := func(args ...string) harness.Result {
			return g.Hermes(t, append([]string{"sandbox", "job"}, args...)...)
		}
		id := g.Hermes(t, "sandbox", "exec", "--background", "-t", "--", "bash", "--norc").OK()
		job("write", id, "echo $((6 * 7))", "--enter").OK()
		harness.Eventually(t, "the answer", func() bool { return strings.Contains(job("screen", id).OK(), "\n42\n") })

		attached := g.Terminal(t, "hermes", "sandbox", "job", "attach", id)
		attached.Expect("42")
		attached.Resize(33, 111)
		harness.Eventually(t, "the new size", func() bool {
			return harness.JSON[sandbox.Screen](job("screen", id, "--json")).Size == sandbox.Size{Rows: 33, Cols: 111}
		})
		g.Hermes(t, "gateway", "restart").OK()
		attached.Send("stty size\r")
		attached.Expect("33 111")
		attached.Send("\x1d")
		check.Equal(t, strings.Count(attached.Wait().Exits(0).Says("detached").Stdout, "42\r"), 1)
		g.ExecInput(t, strings.NewReader("exit 7\n"), "hermes", "sandbox", "job", "attach", id).Exits(7).Says("33 111")

		id = g.Hermes(t, "sandbox", "exec", "--background", "-i", "--", "sort").OK()
		g.ExecInput(t, strings.NewReader("b\na\n"), "hermes", "sandbox", "job", "write", id, "-i", "--eof").OK()
		job("logs", "-f", id).Prints("a\nb")

		job("write", g.Hermes(t, "sandbox", "exec", "--background", "--", "sleep 1000").OK(), "y").Exits(1).Says("takes no input", "--background -t")
		g.Hermes(t, "sandbox", "exec", "--", "tty").Exits(1).Says("--background -t")
		g.Hermes(t, "sandbox", "exec", "-t", "--", "tty").Exits(0).Says("/dev/pts/")
	})
}

func TestCtrlCOnBusyboxEndsOnlyAProgramThatDoesNotHandleIt(t *testing.T) {
	g := start(t, harness.Options{Docker: true, NoSandboxImage: true, Env: []string{"TERMINAL_DOCKER_IMAGE=" + harness.BusyboxImage(t)}})
	c := mcptest.OverHTTP(t, g.api, "/mcp", mcptest.Versions[0])
	job := startOnTerminal(t, c, `sh -c 'trap "echo caught" INT; echo ready; until read -r line; do :; done; echo got $line'`, "ready")
	job.write(`"keys": ["Ctrl-C"]`, "caught")
	job.write(`"text": "more\n"`, "got more")
	job.do("wait", "", "exit code 0")

	job = startOnTerminal(t, c, `sh -c 'echo ready; exec sleep 1000'; echo not reached`, "ready")
	job.do("write", `, "keys": ["Ctrl-Z", "Ctrl-C"]`)
	check.Equal(t, strings.Contains(job.do("wait", "", "exit code 130"), "not reached"), false)
}
