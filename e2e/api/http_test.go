//go:build e2e

package api_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestTheAPIOnARealSandbox(t *testing.T) {
	g := start(t, harness.Options{Docker: true})
	ctx := t.Context()

	t.Run("TCP needs the key and the socket does not", func(t *testing.T) {
		check.Equal(t, apitest.Get[httpapi.Health](t, g.keyless, "/health").Status, "ok")
		for _, request := range []string{"POST /v1/exec", "GET /openapi.json", "POST /mcp"} {
			g.keyless.Do(ctx, request, "{}").Refuses(t, 401, httpapi.CodeUnauthorized)
			g.keyless.With("Authorization", "Bearer wrong-key").Do(ctx, request, "{}").Refuses(t, 401, httpapi.CodeUnauthorized)
		}
		check.Contains(t, g.socket.Do(ctx, "GET /openapi.json", "").Is(t, 200), "/v1/exec")
		check.Equal(t, g.Sh(t, "stat -c '%U %a' /run/hermes/gateways/default.sock").OK(), "hermes 600")
	})

	t.Run("the CLI and the API share one shell and one log", func(t *testing.T) {
		g.Hermes(t, "sandbox", "exec", "--", "export FROM=cli").OK()
		check.Equal(t, g.api.Sh(t, "echo $FROM ${API_SERVER_KEY-unset}"), "cli unset")
		g.WaitLog(t, `exit_code=0 command="export FROM=cli"`)
	})

	t.Run("streams, keys and jobs", func(t *testing.T) {
		var seen []string
		for event := range g.api.Stream(t, httpapi.ExecRequest{Command: "echo out; false"}) {
			seen = append(seen, fmt.Sprint(event.Name, " ", event.Text, event.ExitCode))
		}
		check.Equal(t, strings.Join(seen, "|"), "stdout out\n0|exit 1")
		const line = "cat /proc/sys/kernel/random/uuid"
		check.Equal(t, g.api.With("Idempotency-Key", "k").Sh(t, line), g.socket.With("Idempotency-Key", "k").Sh(t, line))

		job := "/v1/jobs/" + g.api.Exec(t, httpapi.ExecRequest{Command: "echo up; sleep 1001", Background: true}).Job.ID
		check.Eventually(t, "its output", func() bool { return apitest.Get[httpapi.JobOutput](t, g.api, job+"/output?offset=1").Output == "p\n" })
		g.api.Do(ctx, "DELETE "+job, "").Is(t, 200)
		g.awaitSleepers(t, 1001, "0")
	})

	t.Run("paths resolve inside the sandbox", func(t *testing.T) {
		g.Data.Write(t, "outside", "the gateway's")
		g.api.Sh(t, "ln -s /opt/data data; ln -s ../../../../outside up")
		paths := []string{"/opt/data/outside", "../../../../outside", "/workspace/../opt/data/outside", "data/outside", "up"}
		for _, path := range paths {
			g.api.Do(ctx, "GET /v1/files?path="+url.QueryEscape(path), "").Refuses(t, 404, sandbox.CodeNotFound)
		}
		for _, path := range paths {
			g.api.Do(ctx, "PUT /v1/files?path="+url.QueryEscape(path), "the sandbox's").Is(t, 200)
		}
		check.Equal(t, g.api.Sh(t, "cat /outside /opt/data/outside"), "the sandbox'sthe sandbox's")
		g.api.Do(ctx, "DELETE /v1/files?path=data/outside", "").Is(t, 204)
		check.Equal(t, g.Data.Read(t, "outside"), "the gateway's")
	})

	t.Run("an edit applies from the next command", func(t *testing.T) {
		g.Data.Write(t, "config.yaml", "terminal: {docker_env: {EDITED: 1}}")
		check.Equal(t, g.api.Sh(t, "echo $EDITED"), "1")
	})

	t.Run("recovery and reset", func(t *testing.T) {
		g.api.Do(ctx, "PUT /v1/files?path=kept", "\x00\xff").Is(t, 200)
		check.Equal(t, g.Data.Read(t, "sandboxes/docker/default/workspace/kept"), "\x00\xff")
		harness.Docker(t, "rm", "-f", apitest.Get[sandbox.Status](t, g.api, "/v1/sandbox").ContainerID).OK()
		if result := g.api.Exec(t, httpapi.ExecRequest{Command: "test -e /workspace/kept"}); result.ExitCode != 0 || result.Notice == "" {
			t.Errorf("want the workspace and a notice, got %+v", result)
		}
		check.Equal(t, g.stats(t).Sandboxes, httpapi.SandboxCounts{Created: 2, Recovered: 1})
		g.api.Do(ctx, "DELETE /v1/sandbox", "").Is(t, 204)
		check.Equal(t, len(g.Sandboxes(t)), 0)
	})
}

// memory returns a line of the gateway's /proc status, in MiB.
func (g gateway) memory(t *testing.T, name string) int {
	_, rest, _ := strings.Cut(g.Sh(t, fmt.Sprintf("cat /proc/%d/status", g.stats(t).PID)).OK(), name+":")
	var kB int
	_, err := fmt.Sscan(rest, &kB)
	check.Must(t, err)
	return kB >> 10
}

func TestLoadAndBadClientsLeaveNothingBehind(t *testing.T) {
	harness.Slow(t)
	g := start(t, harness.Options{Docker: true, Env: []string{"TERMINAL_CONTAINER_CPU=0"}})
	g.socket.Sh(t, "true")
	before, resident := g.stats(t), g.memory(t, "VmHWM")
	grewAtMost := func(mib int) {
		peak := g.memory(t, "VmHWM")
		t.Logf("resident: %d MiB at the start, %d at the peak", resident, peak)
		if peak > resident+mib {
			t.Errorf("the gateway grew by more than %d MiB", mib)
		}
	}

	t.Run("a gigabyte in and out", func(t *testing.T) { gigabyte(t, g) })
	t.Run("64 clients and thousands of commands", func(t *testing.T) { manyCommands(t, g) })
	t.Run("more commands than the limit", func(t *testing.T) { overTheLimit(t, g) })
	grewAtMost(40)
	t.Run("slow, broken and leaving clients", func(t *testing.T) { badClients(t, g) })
	// Only a few 8 MB bodies may be held at a time. All 32 at once would be twice this limit.
	grewAtMost(128)

	g.api.HTTP.CloseIdleConnections()
	check.Eventually(t, "the goroutines to end", func() bool { return g.stats(t).Goroutines <= before.Goroutines })
	check.Equal(t, g.stats(t).PID, before.PID)
}

func gigabyte(t *testing.T, g gateway) {
	const size = 1 << 30
	sent, received := crc32.NewIEEE(), crc32.NewIEEE()
	put, err := g.api.Send(t.Context(), "PUT /v1/files?path=big", io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent))
	check.Must(t, err)
	defer put.Body.Close()
	check.Equal(t, put.StatusCode, 200)
	get, err := g.api.Send(t.Context(), "GET /v1/files?path=big", nil)
	check.Must(t, err)
	defer get.Body.Close()
	n, err := io.Copy(received, get.Body)
	check.Must(t, err)
	check.Equal(t, fmt.Sprint(n, received.Sum32()), fmt.Sprint(size, sent.Sum32()))
	g.api.Do(t.Context(), "DELETE /v1/files?path=big", "").Is(t, 204)
	check.Equal(t, g.api.Exec(t, httpapi.ExecRequest{Command: "head -c 256M /dev/zero", Timeout: new(0.0)}).StdoutCut, size/4-httpapi.MaxOutput)
}

func manyCommands(t *testing.T, g gateway) {
	commands := int64(2_000)
	if harness.Full() {
		commands = 10_000
	}
	answers := make([]apitest.Answer, commands)
	var next atomic.Int64
	var clients sync.WaitGroup
	for range 64 {
		clients.Go(func() {
			for i := next.Add(1) - 1; i < commands; i = next.Add(1) - 1 {
				answers[i] = g.api.Post(t.Context(), httpapi.ExecRequest{Command: fmt.Sprintf("echo out %d; echo err %[1]d >&2; exit %d", i, i%100)})
			}
		})
	}
	clients.Wait()
	for i, answer := range answers {
		got := apitest.JSON[httpapi.ExecResult](t, answer)
		check.Equal(t, fmt.Sprint(got.Stdout, got.Stderr, got.ExitCode), fmt.Sprintf("out %d\nerr %[1]d\n%d", i, i%100))
	}
}

func overTheLimit(t *testing.T, g gateway) {
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	for range 64 {
		g.api.Start(ctx, "sleep 1001")
	}
	check.Eventually(t, "64 commands", func() bool { return g.stats(t).Running == 64 })
	(<-g.api.Start(ctx, "true")).Refuses(t, 429, httpapi.CodeBusy, "64")
	g.Hermes(t, "sandbox", "exec", "--", "true").Exits(125).Says("64 commands")
	g.keyless.Do(ctx, "GET /health", "").Is(t, 200)
	leave()
	check.Eventually(t, "no command", func() bool { return g.stats(t).Running == 0 })
	g.awaitSleepers(t, 1001, "0")
}

func badClients(t *testing.T, g gateway) {
	const post = "POST /v1/exec HTTP/1.1\r\nHost: g\r\nAuthorization: Bearer " + key + "\r\n"
	unfinished := g.api.Raw(t, post)
	for range 100 {
		g.api.Raw(t, post)
		g.api.Raw(t, post+"Content-Length: 8000000\r\n\r\n{")
	}
	apitest.Receive(g.api.Raw(t, post+"Content-Length: 9000000\r\n\r\n")).Refuses(t, 413, sandbox.CodeTooLarge)
	apitest.Receive(g.api.Raw(t, "not HTTP\r\n\r\n")).Is(t, 400)
	g.api.Do(t.Context(), "POST /v1/exec", `{"command":`).Refuses(t, 400, sandbox.CodeInvalid)
	var senders sync.WaitGroup
	for range 32 {
		senders.Go(func() {
			// The error response may be lost when the server closes a connection that is still sending.
			if resp, err := g.api.Send(t.Context(), "POST /v1/exec", rand.NewChaCha8([32]byte{})); err == nil {
				defer resp.Body.Close()
				if resp.StatusCode != http.StatusRequestEntityTooLarge && resp.StatusCode != http.StatusTooManyRequests {
					t.Errorf("an endless body got %s", resp.Status)
				}
			}
		})
	}
	senders.Wait()
	for range 10 {
		for range g.api.Stream(t, httpapi.ExecRequest{Command: "sleep 1002 & yes"}) {
			break
		}
	}
	g.awaitSleepers(t, 1002, "0")
	if _, err := io.ReadAll(unfinished); err != nil {
		t.Errorf("a request whose headers never ended was not dropped: %v", err)
	}
}
