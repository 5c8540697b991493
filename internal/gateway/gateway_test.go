package gateway

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

type fixture struct {
	apitest.Client
	sandboxtest.Profile
	t       *testing.T
	options Options
	logFile string
}

func newFixture(t *testing.T, name string) *fixture {
	runDir, err := os.MkdirTemp("", "run") // The test's own folder has too long a name for a socket.
	check.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(runDir) })
	log, err := os.Create(filepath.Join(runDir, "log"))
	check.Must(t, err)
	t.Cleanup(func() { _ = log.Close() })
	f := &fixture{Profile: sandboxtest.NewProfile(t), t: t, logFile: log.Name()}
	f.options = Options{
		Profile: profiles.Profile{Name: name, Home: f.Home}, RunDir: paths.RunDir(runDir), Log: log, StopTimeout: 12 * time.Second,
		Supervisor:    control.NewClient(paths.RunDir(runDir).ControlSocket()),
		CheckSettings: func() error { _, err := settings.Load(f.Home); return err },
		Open:          func(hooks sandbox.Hooks) sandbox.Service { return f.Open(t, f.Backend(), hooks) },
	}
	return f
}

func parallel(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, "coder")
}

// start returns once the gateway serves. term is the signal, and wait the process's end.
func (f *fixture) start() (term, wait func()) {
	ctx, term := context.WithCancel(f.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, f.options, false) }()
	wait = sync.OnceFunc(func() { check.Must(f.t, <-ended) })
	f.t.Cleanup(wait)
	f.Client = apitest.New(f.t, "unix", f.options.RunDir.GatewaySocket(f.options.Profile.Name))
	check.Eventually(f.t, "the gateway to serve", func() bool { return len(ended) > 0 || f.Do(ctx, "GET /health", "").Status == 200 })
	return term, wait
}

func (f *fixture) state() profiles.State {
	state, err := f.options.Profile.ReadState()
	check.Must(f.t, err)
	return state
}

func (f *fixture) awaitState(state, reason string) {
	f.t.Helper()
	check.Eventually(f.t, state+" "+reason, func() bool { now := f.state(); return now.Gateway == state && strings.Contains(now.Reason, reason) })
}

func (f *fixture) log() string {
	text, err := os.ReadFile(f.logFile)
	check.Must(f.t, err)
	return string(text)
}

func (f *fixture) stats() httpapi.Stats {
	return apitest.Get[httpapi.Stats](f.t, f.Client, "/v1/stats")
}

// listenOn writes the .env, and returns a client for that address and key.
func (f *fixture) listenOn(address, key string) apitest.Client {
	host, port, _ := net.SplitHostPort(address)
	f.Write(f.t, ".env", fmt.Sprintf("API_SERVER_ENABLED=1\nAPI_SERVER_HOST=%s\nAPI_SERVER_PORT=%s\nAPI_SERVER_KEY=%s\n", host, port, key))
	return apitest.New(f.t, "tcp", address).With("Authorization", "Bearer "+key)
}

// ownAddress is on a loopback address of its own, where no other test can take the port.
func ownAddress() string {
	return fmt.Sprintf("127.%d.%d.%d:18642", 1+rand.N(250), rand.N(250), 1+rand.N(250))
}

func (f *fixture) refusesToStart(code int, words ...string) {
	f.t.Helper()
	err := Run(f.t.Context(), f.options, false)
	check.Equal(f.t, exitcode.Code(err), code)
	check.Contains(f.t, err.Error(), words...)
	check.Equal(f.t, f.state().Gateway+": "+f.state().Reason, "startup_failed: "+err.Error())
}

func TestItRecordsItsStateAndKeepsTheIntent(t *testing.T) {
	f := parallel(t)
	f.Write(t, "gateway_state.json", `{"desired_state": "running"}`)
	socket := f.options.RunDir.GatewaySocket("coder")
	check.Must(t, os.Mkdir(filepath.Dir(socket), 0o700))
	check.Must(t, os.WriteFile(socket, []byte("stale"), 0o600))
	term, wait := f.start()
	check.Equal(t, fmt.Sprint(f.state().Gateway, f.state().PID), fmt.Sprint("running", os.Getpid()))
	info, err := os.Stat(socket)
	check.Must(t, err)
	check.Equal(t, info.Mode().Perm(), 0o600)
	term()
	wait()
	check.Equal(t, f.state().Desired+" "+f.state().Gateway, "running stopped")
	_, err = os.Stat(socket)
	check.Equal(t, os.IsNotExist(err), true)
}

func TestAnUnusableConfigurationExits78(t *testing.T) {
	f := parallel(t)
	f.Configure(t, "timeout: soon")
	f.refusesToStart(exitcode.BadConfig, "timeout", "config.yaml")
	f.Configure(t, "")
	f.listenOn(ownAddress(), "short")
	f.refusesToStart(exitcode.BadConfig, "API_SERVER_KEY")
}

func TestAPortThatIsTakenNamesItsHolder(t *testing.T) {
	first, second, address := parallel(t), newFixture(t, "writer"), ownAddress()
	second.options.RunDir = first.options.RunDir
	first.listenOn(address, "first-key")
	second.listenOn(address, "second-key")
	term, wait := first.start()
	second.refusesToStart(exitcode.BadConfig, `profile "coder"`, address, "API_SERVER_PORT")
	term()
	wait()

	other, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	check.Must(t, err)
	defer other.Close()
	second.refusesToStart(exitcode.Failed, "another program")
}

func TestItIsDegradedWhileCommandsCannotRun(t *testing.T) {
	f := parallel(t)
	f.Write(t, "config.yaml", "terminal: {backend: modal}")
	f.start()
	f.awaitState(profiles.Degraded, "modal")
	health := apitest.Get[httpapi.Health](t, f.Client, "/health")
	check.Equal(t, health, httpapi.Health{Status: "degraded", Reason: f.state().Reason, Profile: "coder"})
	(<-f.Start(t.Context(), "true")).Refuses(t, 503, sandbox.CodeBadSettings, "modal")

	f.Configure(t, "docker_env: {A: edited}")
	check.Equal(t, f.Sh(t, "echo $A"), "edited")
	f.awaitState(profiles.Running, "")
	check.Equal(t, apitest.Get[httpapi.Health](t, f.Client, "/health").Status, "ok")
	check.Equal(t, strings.Count(f.log(), "is degraded"), 1)
}

type hanging struct{ sandbox.Service }

func (hanging) Health(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

func TestHealthAnswersWhileTheEngineHangs(t *testing.T) {
	f := parallel(t)
	open := f.options.Open
	f.options.Open = func(hooks sandbox.Hooks) sandbox.Service { return hanging{open(hooks)} }
	f.start()
	f.Do(t.Context(), "GET /health", "").Is(t, 200)
}

func TestAPIServerEditsApplyWithoutARestart(t *testing.T) {
	f := parallel(t)
	f.start()
	awaitStatus := func(c apitest.Client, status int) {
		t.Helper()
		check.Eventually(t, fmt.Sprint("status ", status), func() bool {
			c.HTTP.CloseIdleConnections()
			return c.Do(t.Context(), "GET /v1/sandbox", "").Status == status
		})
	}
	first := f.listenOn(ownAddress(), "first-key")
	awaitStatus(first, 200)
	rekeyed := f.listenOn(first.Address, "second-key")
	awaitStatus(first, 401)
	rekeyed.Sh(t, "true")

	f.listenOn(first.Address, "short")
	f.awaitState(profiles.Degraded, "API_SERVER_KEY")
	rekeyed.Sh(t, "true")

	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", ownAddress())
	check.Must(t, err)
	moved := f.listenOn(taken.Addr().String(), "third-key")
	f.awaitState(profiles.Degraded, "another program")
	awaitStatus(rekeyed, 401)
	check.Must(t, taken.Close())
	awaitStatus(moved, 200)
	awaitStatus(rekeyed, 0)
	f.awaitState(profiles.Running, "")

	f.Write(t, ".env", "")
	awaitStatus(moved, 0)
}

func TestCommandsPastTheLimitAreRefusedOnEveryFront(t *testing.T) {
	f := parallel(t)
	f.start()
	ctx, leave := context.WithCancel(t.Context())
	for range maxCommands {
		f.Start(ctx, "sleep 1000")
	}
	check.Eventually(t, "all to run", func() bool { return f.stats().Running == maxCommands })
	(<-f.Start(t.Context(), "true")).Refuses(t, 429, httpapi.CodeBusy, "64")
	_, err := remote.NewClient(remote.Options{Socket: f.Address}).Exec(t.Context(), sandbox.Command{Line: "true"}, sandbox.Streams{})
	check.Equal(t, sandbox.CodeOf(err), httpapi.CodeBusy)
	leave()
	check.Eventually(t, "all to end", func() bool { return f.stats().Running == 0 })
	f.Sh(t, "true")
	check.Equal(t, f.stats().Commands, httpapi.CommandCounts{OK: 1, Interrupted: maxCommands, Refused: 2})
}

func TestTERMLetsCommandsFinishAndEndsTheRest(t *testing.T) {
	f := parallel(t)
	term, wait := f.start()
	job := f.Exec(t, httpapi.ExecRequest{Command: "sleep 1000", Background: true}).Job.ID
	long := f.Start(t.Context(), apitest.Lingers)
	awaitGone := apitest.AwaitLingering(t, f.Workspace())
	short := f.Start(t.Context(), "echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo finished")
	apitest.AwaitLingering(t, f.Workspace())
	f.stats() // Leaves a connection open.

	term()
	f.awaitState(profiles.Draining, "")
	check.Must(t, os.WriteFile(f.Workspace()+"/go", nil, 0o600))
	(<-f.Start(t.Context(), "true")).Refuses(t, 503, sandbox.CodeClosed)
	check.Contains(t, (<-short).Is(t, 200), "finished")
	(<-long).Refuses(t, 500, sandbox.CodeLost, "gateway stopped")
	awaitGone()
	wait()

	f.start()
	check.Equal(t, apitest.Get[sandbox.Job](t, f.Client, "/v1/jobs/"+job).State, sandbox.JobRunning)
}

func TestEachCommandIsOneLogLineWithoutSecrets(t *testing.T) {
	f := parallel(t)
	f.Write(t, ".env", "TOKEN=s3cr3t-value")
	f.Configure(t, "docker_forward_env: [TOKEN]")
	f.start()
	f.Exec(t, httpapi.ExecRequest{Task: "t1", Command: ": s3cr3t-value\n: \x1b[2J " + strings.Repeat("x", 300) + "; exit 3"})
	f.Exec(t, httpapi.ExecRequest{Task: "t1", Command: "sleep 100", Timeout: new(0.1)})
	f.Post(t.Context(), httpapi.ExecRequest{Task: "t1", Command: "true", Workdir: "/a\nb"})

	lines := strings.Split(strings.TrimSpace(f.log()), "\n")
	check.Equal(t, len(lines), 5)
	check.Contains(t, lines[1], "task=t1", "event=created")
	check.Contains(t, lines[2], "INF command task=t1 duration=", ` exit_code=3 command=": ***\n: \x1b[2J `+strings.Repeat("x", 187)+`"`)
	check.Contains(t, lines[4], "WRN command", "exit_code=126")
	stats := f.stats()
	check.Equal(t, stats.Commands, httpapi.CommandCounts{NonZero: 1, TimedOut: 1, Failed: 1})
	check.Equal(t, stats.Sandboxes, httpapi.SandboxCounts{Created: 1})
	check.Equal(t, stats.Latency.Buckets[len(stats.Latency.Buckets)-1].Count, 3)
	check.Equal(t, stats.Latency.Sum >= 0.1, true)
}

func TestAJobIsLoggedAndCountedByItsRealEnd(t *testing.T) {
	f := parallel(t)
	f.start()
	id := f.Exec(t, httpapi.ExecRequest{Command: "until [ -e go ]; do sleep 0.02; done; exit 7", Background: true}).Job.ID
	check.Contains(t, f.log(), "INF job started task=default job="+id)
	check.Equal(t, f.stats().Commands, httpapi.CommandCounts{})
	check.Must(t, os.WriteFile(f.Workspace()+"/go", nil, 0o600))
	check.Eventually(t, "its end to be counted", func() bool { return f.stats().Commands == httpapi.CommandCounts{NonZero: 1} })
	check.Contains(t, f.log(), "INF job ended task=default duration=", " exit_code=7 job="+id, "state=exited")
	check.Equal(t, strings.Contains(f.log(), "exit_code=0"), false)
	check.Equal(t, f.stats().JobsStarted, 1)
}

func TestAKeyOutlastsTheGateway(t *testing.T) {
	f := parallel(t)
	for range 2 {
		term, wait := f.start()
		check.Equal(t, f.With("Idempotency-Key", "k").Sh(t, "echo x >> runs; cat runs"), "x")
		term()
		wait()
	}
}
