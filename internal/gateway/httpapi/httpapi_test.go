package httpapi_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

func TestMain(m *testing.M) { apitest.Main(m) }

type fixture struct {
	apitest.Client
	sandboxtest.Profile
	routes *httpapi.Server
}

func serve(t *testing.T, handler http.Handler) apitest.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return apitest.New(t, "tcp", server.Listener.Addr().String())
}

func start(t *testing.T) fixture {
	t.Parallel()
	p := sandboxtest.NewProfile(t)
	routes := httpapi.NewServer(httpapi.Options{
		Service: p.Open(t, p.Backend(), sandbox.Hooks{}), KeyDir: t.TempDir(),
		Health: func() httpapi.Health { return httpapi.Health{Status: httpapi.StatusOK} },
	})
	t.Cleanup(routes.Close)
	return fixture{serve(t, httpapi.DropStalled(time.Minute, routes)), p, routes}
}

func TestExecReturnsBothStreamsAndKeepsTheShellsState(t *testing.T) {
	f := start(t)
	got := f.Exec(t, httpapi.ExecRequest{Command: `mkdir app; cd app; export A=1; cat; echo "$B" >&2; (exit 3)`, Stdin: "<in>", Env: map[string]string{"B": "once"}})
	got.DurationMS = 0
	check.Equal(t, got, httpapi.ExecResult{Ending: httpapi.Ending{ExitCode: 3, Cwd: f.Workspace() + "/app"}, Stdout: "<in>", Stderr: "once\n"})
	check.Equal(t, f.Exec(t, httpapi.ExecRequest{Command: "pwd", Workdir: "/"}).Stdout, "/\n")
	check.Equal(t, f.Sh(t, `echo "${PWD##*/} $A $B"`), "app 1")
	check.Equal(t, f.Exec(t, httpapi.ExecRequest{Command: `echo "[$A]"`, Task: "other"}).Stdout, "[]\n")
}

func TestATimeoutIsAResult(t *testing.T) {
	got := start(t).Exec(t, httpapi.ExecRequest{Command: "sleep 1000", Timeout: new(0.2)})
	check.Equal(t, got.ExitCode, 124)
	check.Equal(t, got.TimedOut, true)
}

func TestALongOutputKeepsItsHeadAndTail(t *testing.T) {
	got := start(t).Exec(t, httpapi.ExecRequest{Command: "seq 200000; echo short >&2"})
	var all strings.Builder
	for i := range 200000 {
		fmt.Fprintln(&all, i+1)
	}
	whole, cut := all.String(), all.Len()-50_000
	check.Equal(t, got.Stdout, fmt.Sprintf("%s\n[... %d bytes cut ...]\n%s", whole[:20_000], cut, whole[len(whole)-30_000:]))
	check.Equal(t, fmt.Sprint(got.Truncated, got.StdoutCut, got.StderrCut), fmt.Sprint(true, cut, 0))
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	f := start(t)
	for body, word := range map[string]string{
		``:                                    "not a JSON object",
		`{"command": "ls"`:                    "not a JSON object",
		`{"command": "ls"} {}`:                "not a JSON object",
		`["ls"]`:                              "not a JSON object",
		`null`:                                `"command" is missing`,
		`{"command": " "}`:                    `"command" is missing`,
		`{"command": ["ls"]}`:                 "needs a string",
		`{"command": "ls", "timout": 1}`:      `did you mean "timeout"`,
		`{"command": "ls", "timeout": "1"}`:   "needs a number",
		`{"command": "ls", "timeout": -1}`:    "in seconds",
		`{"command": "ls", "timeout": 1e30}`:  "in seconds",
		`{"command": "ls", "env": {"A": 1}}`:  "needs a string",
		`{"command": "ls", "env": {"=": ""}}`: "name of a variable",
		`{"command": "a\u0000b"}`:             "NUL",
		"{\"command\": \"rm \xff\"}":          "not UTF-8",
		`{"command": "cat", "stdin": "x", "background": true}`: "stdin",
		strings.Repeat("[", 100_000):                           "not a JSON object",
	} {
		f.Do(t.Context(), "POST /v1/exec", body).Refuses(t, 400, sandbox.CodeInvalid, word)
	}
	for request, word := range map[string]string{
		"DELETE /v1/sandbox?tsak=a":      `did you mean "task"`,
		"DELETE /v1/sandbox?task=%zz":    "percent-encode",
		"DELETE /v1/sandbox?purge=maybe": "not a switch",
		"GET /v1/files":                  "path is missing",
		"GET /v1/jobs/a/output?offset=x": "whole number",
		"GET /v1/jobs/a/output?limit=0":  "from 1",
		"POST /v1/exec?task=a":           "JSON body",
		"POST /v1/attach":                "Upgrade",
	} {
		f.Do(t.Context(), request, "").Refuses(t, 400, sandbox.CodeInvalid, word)
	}
	f.Do(t.Context(), "GET /v2", "").Refuses(t, 404, httpapi.CodeNoRoute)
	f.Do(t.Context(), "PATCH /v1/files", "").Refuses(t, 405, httpapi.CodeWrongMethod, "GET, PUT, DELETE")
	f.Post(t.Context(), httpapi.ExecRequest{Command: "ls", Workdir: "/nowhere"}).Refuses(t, 400, sandbox.CodeBadWorkdir, "/nowhere")
	check.Contains(t, f.Do(t.Context(), "POST /v1/exec", "\uFEFF{\r\n\"command\": \"echo fine\"}\r\n").Is(t, 200), "fine")
}

func TestAnOversizedBodyIsRefused(t *testing.T) {
	f := start(t)
	announced := f.Raw(t, "POST /v1/exec HTTP/1.1\r\nHost: g\r\nContent-Length: 9000000\r\n\r\n")
	apitest.Receive(announced).Refuses(t, 413, sandbox.CodeTooLarge, "8 MB")
	chunked := f.Raw(t, fmt.Sprintf("POST /v1/exec HTTP/1.1\r\nHost: g\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", httpapi.MaxJSON+1, strings.Repeat(" ", httpapi.MaxJSON+1)))
	apitest.Receive(chunked).Refuses(t, 413, sandbox.CodeTooLarge)
	check.Equal(t, f.Exec(t, httpapi.ExecRequest{Command: "wc -c", Stdin: strings.Repeat("x", httpapi.MaxJSON-100)}).Stdout, fmt.Sprintln(httpapi.MaxJSON-100))
}

func TestOverTheNetworkOnlyHealthNeedsNoKey(t *testing.T) {
	c := serve(t, httpapi.RequireKey("API_SERVER_KEY", func() string { return "right-key" }, start(t).routes))
	c.Do(t.Context(), "GET /health", "").Is(t, 200)
	for _, request := range append(httpapi.Requests(), "GET /nothing", "GET /health/../v1/sandbox") {
		for _, header := range []string{"", "Bearer", "Bearer wrong-key", "Bearer right-key2", "Basic right-key", "right-key"} {
			if strings.HasPrefix(request, "HEAD ") {
				c.With("Authorization", header).Do(t.Context(), request, "").Is(t, 401)
			} else if request != "GET /health" {
				c.With("Authorization", header).Do(t.Context(), request, "").Refuses(t, 401, httpapi.CodeUnauthorized, "API_SERVER_KEY")
			}
		}
	}
	c = c.With("Authorization", "bearer  right-key")
	check.Equal(t, c.Sh(t, "echo in"), "in")
	c.Do(t.Context(), "POST /v1/attach", "").Refuses(t, 404, httpapi.CodeNoRoute, "unix socket")
}

func TestAStreamCarriesOutputAsItComesAndLosesNoByte(t *testing.T) {
	f := start(t)
	var stdout, stderr []byte
	var last apitest.Event
	line := `printf 'a\303'; until [ -e seen ]; do sleep 0.02; done; printf '\251'; printf '\377\000\360' >&2; head -c 100000 /dev/zero; exit 4`
	for last = range f.Stream(t, httpapi.ExecRequest{Command: line}) {
		check.Must(t, os.WriteFile(f.Workspace()+"/seen", nil, 0o600))
		switch last.Name {
		case "stdout":
			stdout = append(stdout, last.Text...)
		case "stderr":
			stderr = append(stderr, last.Base64...)
		}
	}
	check.Equal(t, string(stdout), "aé"+strings.Repeat("\x00", 100000))
	check.Equal(t, string(stderr), "\xff\x00\xf0")
	check.Equal(t, fmt.Sprint(last.Name, last.ExitCode), "exit4")
	f.With("Accept", "text/event-stream").Post(t.Context(), httpapi.ExecRequest{}).Refuses(t, 400, sandbox.CodeInvalid)
}

func TestACallerThatLeavesEndsItsCommand(t *testing.T) {
	f := start(t)
	for _, accept := range []string{"application/json", "text/event-stream"} {
		ctx, leave := context.WithCancel(t.Context())
		answer := f.With("Accept", accept).Start(ctx, apitest.Lingers)
		awaitGone := apitest.AwaitLingering(t, f.Workspace())
		leave()
		<-answer
		awaitGone()
	}
}

func TestStalledClientsAreDroppedAndSilentCommandsAreNot(t *testing.T) {
	f := start(t)
	c := serve(t, httpapi.DropStalled(2*time.Second, f.routes))
	silent := c.Start(t.Context(), "sleep 3; echo late")
	f.Sh(t, "echo old > kept")
	halfJSON := c.Raw(t, "POST /v1/exec HTTP/1.1\r\nHost: g\r\nContent-Length: 99\r\n\r\n{")
	halfFile := c.Raw(t, "PUT /v1/files?path=kept HTTP/1.1\r\nHost: g\r\nContent-Length: 99\r\n\r\nnew")
	unread := c.Raw(t, "POST /nothing HTTP/1.1\r\nHost: g\r\nContent-Length: 99\r\n\r\n")
	body := fmt.Sprintf(`{"command": "yes & %s"}`, apitest.Lingers)
	c.Raw(t, fmt.Sprintf("POST /v1/exec HTTP/1.1\r\nHost: g\r\nAccept: text/event-stream\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
	apitest.AwaitLingering(t, f.Workspace())()

	apitest.Receive(halfJSON).Refuses(t, 408, httpapi.CodeTooSlow)
	apitest.Receive(halfFile).Refuses(t, 408, httpapi.CodeTooSlow)
	if answer := apitest.Receive(unread); strings.Contains(answer.Body, "timeout") {
		t.Errorf("a refused request whose body never came kept its connection: %+v", answer)
	}
	check.Equal(t, f.Sh(t, "cat kept"), "old")
	check.Contains(t, (<-silent).Is(t, 200), "late")
}

func TestARepeatedKeyReturnsTheFirstResult(t *testing.T) {
	f := start(t)
	keyed, line := f.With("Idempotency-Key", "k"), "echo x >> runs; echo $RANDOM $$"
	var answers []<-chan apitest.Answer
	for range 8 {
		answers = append(answers, keyed.Start(t.Context(), line))
	}
	bodies, fresh := map[string]bool{}, 0
	for _, answer := range answers {
		a := <-answer
		bodies[a.Is(t, 200)] = true
		if a.Header.Get("Idempotent-Replayed") == "" {
			fresh++
		}
	}
	check.Equal(t, fmt.Sprint(len(bodies), fresh), "1 1")
	for event := range keyed.Stream(t, httpapi.ExecRequest{Command: line}) {
		check.Equal(t, event.Text, keyed.Exec(t, httpapi.ExecRequest{Command: line}).Stdout)
		break
	}
	keyed.Post(t.Context(), httpapi.ExecRequest{Command: "echo y >> runs"}).Refuses(t, 422, httpapi.CodeKeyReused)
	f.With("Idempotency-Key", "other").Sh(t, line)
	check.Equal(t, f.Sh(t, "cat runs"), "x\nx")
}

func TestAKeyedCommandOutlastsItsCaller(t *testing.T) {
	f := start(t)
	keyed, line := f.With("Idempotency-Key", "k"), "echo x >> runs; echo started; until [ -e go ]; do sleep 0.02; done; echo done"
	for range keyed.Stream(t, httpapi.ExecRequest{Command: line}) {
		break
	}
	f.Sh(t, "touch go")
	check.Equal(t, keyed.Sh(t, line), "started\ndone")
	check.Equal(t, f.Sh(t, "cat runs"), "x")
}

func TestAKeyIsFreeAfterARefusalButNotAfterALoss(t *testing.T) {
	f := start(t)
	refused, req := f.With("Idempotency-Key", "refused"), httpapi.ExecRequest{Command: "echo ran", Workdir: "later"}
	refused.Post(t.Context(), req).Refuses(t, 400, sandbox.CodeBadWorkdir)
	f.Sh(t, "mkdir later")
	check.Equal(t, refused.Exec(t, req).Stdout, "ran\n")

	lost, line := f.With("Idempotency-Key", "lost"), "echo x >> runs; "+apitest.Lingers
	answer := lost.Start(t.Context(), line)
	apitest.AwaitLingering(t, f.Workspace())
	f.Do(t.Context(), "DELETE /v1/sandbox", "").Is(t, 204)
	(<-answer).Refuses(t, 500, sandbox.CodeLost)
	(<-lost.Start(t.Context(), line)).Refuses(t, 500, sandbox.CodeLost)
	check.Equal(t, f.Sh(t, "cat runs"), "x")
}

func TestACommandWithoutAKeyRunsWhenKeysCannotBeKept(t *testing.T) {
	t.Parallel()
	p := sandboxtest.NewProfile(t)
	routes := httpapi.NewServer(httpapi.Options{Service: p.Open(t, p.Backend(), sandbox.Hooks{}), KeyDir: t.TempDir() + "/missing/keys"})
	t.Cleanup(routes.Close)
	api := serve(t, routes)
	api.With("Idempotency-Key", "k").Post(t.Context(), httpapi.ExecRequest{Command: "touch ran"}).
		Refuses(t, 500, sandbox.CodeFailed, "nothing was run", "without a key")
	check.Equal(t, api.Sh(t, "test -e ran || echo no"), "no")
}

func TestJobs(t *testing.T) {
	f := start(t)
	check.Equal(t, f.Do(t.Context(), "GET /v1/jobs", "").Is(t, 200), "{\"jobs\":[]}\n")
	id := f.Exec(t, httpapi.ExecRequest{Command: "echo aéb; sleep 1000", Background: true, Task: "a/b c"}).Job.ID
	path := "/v1/jobs/" + url.PathEscape(id)
	check.Eventually(t, "its output", func() bool { return apitest.Get[sandbox.Job](t, f.Client, path).OutputBytes == 5 })
	check.Equal(t, apitest.Get[httpapi.JobList](t, f.Client, "/v1/jobs?task=a/b+c").Jobs[0].ID, id)
	for query, want := range map[string]string{"": "aéb\n5", "limit=2": "a1", "offset=1": "éb\n5", "offset=1&limit=1": "\uFFFD2", "offset=-2": "b\n5", "offset=5": "5"} {
		got := apitest.Get[httpapi.JobOutput](t, f.Client, path+"/output?"+query)
		check.Equal(t, fmt.Sprint(got.Output, got.NextOffset), want)
	}
	check.Equal(t, apitest.JSON[sandbox.Job](t, f.Do(t.Context(), "DELETE "+path, "")).State, sandbox.JobKilled)
	f.Do(t.Context(), "GET /v1/jobs/unknown", "").Refuses(t, 404, sandbox.CodeNotFound)
}

func TestFiles(t *testing.T) {
	f := start(t)
	data := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	check.Equal(t, apitest.JSON[sandbox.FileInfo](t, f.Do(t.Context(), "PUT /v1/files?path=d/a+b", string(data))).Size, 3<<20)
	read := f.Do(t.Context(), "GET /v1/files?path=d/a%20b", "")
	check.Equal(t, bytes.Equal([]byte(read.Is(t, 200)), data), true)

	f.Do(t.Context(), "PUT /v1/files?path=d/page.html", "<script>").Is(t, 200)
	check.Equal(t, f.Do(t.Context(), "GET /v1/files?path=d/page.html", "").Header.Get("Content-Type"), "application/octet-stream")
	f.Do(t.Context(), "PUT /v1/files?path=d/page.html", "").Is(t, 200)
	check.Equal(t, f.Do(t.Context(), "GET /v1/files?path=d/page.html", "").Is(t, 200), "")
	check.Equal(t, apitest.Get[httpapi.Folder](t, f.Client, "/v1/files?path=d").Entries[0].Name, "a b")

	f.Do(t.Context(), "PUT /v1/files?path=d", "x").Refuses(t, 409, sandbox.CodeIsFolder)
	f.Do(t.Context(), "DELETE /v1/files?path=d", "").Refuses(t, 409, sandbox.CodeNotEmpty)
	f.Do(t.Context(), "DELETE /v1/files?path=d&recursive", "").Is(t, 204)
	f.Do(t.Context(), "GET /v1/files?path=d", "").Refuses(t, 404, sandbox.CodeNotFound)
	f.Do(t.Context(), "GET /v1/files?path=.&task=tpyo", "").Refuses(t, 404, sandbox.CodeNotFound, "tpyo")
}

func TestAnUploadThatBreaksOffLeavesTheOldFile(t *testing.T) {
	f := start(t)
	f.Sh(t, "echo old > kept")
	conn := f.Raw(t, "PUT /v1/files?path=kept HTTP/1.1\r\nHost: g\r\nContent-Length: 99\r\n\r\nnew")
	check.Must(t, conn.(interface{ CloseWrite() error }).CloseWrite())
	if answer := apitest.Receive(conn); answer.Status == http.StatusOK {
		t.Fatalf("half a file was accepted: %+v", answer)
	}
	check.Eventually(t, "only the old file to be left", func() bool { return f.Sh(t, "ls -A; cat kept") == "kept\nold" })
}

func TestADownloadThatFailsDoesNotLookWhole(t *testing.T) {
	f := start(t)
	f.Sh(t, "truncate -s 4G big")
	resp, err := f.Send(t.Context(), "GET /v1/files?path=big", nil)
	check.Must(t, err)
	defer resp.Body.Close()
	f.Do(t.Context(), "DELETE /v1/sandbox", "").Is(t, 204)
	if n, err := io.Copy(io.Discard, resp.Body); err == nil {
		t.Fatalf("%d bytes of 4 GB ended as if they were all", n)
	}
}

func TestStatusAndReset(t *testing.T) {
	f := start(t)
	state := func() string { return apitest.Get[sandbox.Status](t, f.Client, "/v1/sandbox").State }
	check.Equal(t, state(), sandbox.StateAbsent)
	f.Sh(t, "touch kept")
	check.Equal(t, state(), sandbox.StateRunning)
	f.Do(t.Context(), "DELETE /v1/sandbox", "").Is(t, 204)
	check.Equal(t, state(), sandbox.StateAbsent)
	check.Equal(t, f.Sh(t, "ls"), "kept")
	f.Do(t.Context(), "DELETE /v1/sandbox?purge=true", "").Is(t, 204)
	check.Equal(t, f.Sh(t, "ls"), "")
}
