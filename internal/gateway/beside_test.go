package gateway

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote"
	"hermes-supervisor/internal/testutil/check"
)

// oneService stands for a supervisor that has the service sandbox:coder.
type oneService struct {
	stop func()
	down chan struct{}
	idle atomic.Int64
}

func (o *oneService) Do(_ context.Context, _ string, _ control.Action, wait bool) (control.Service, error) {
	o.stop()
	if wait {
		<-o.down
	}
	return control.Service{}, nil
}

func (o *oneService) SandboxServerIdle(context.Context, string) error {
	o.idle.Add(1)
	return nil
}

// startBeside returns once the server is ready or has ended, and with it what waits for its end.
func (f *fixture) startBeside() (supervisor *oneService, wait func()) {
	ctx, term := context.WithCancel(f.t.Context())
	supervisor = &oneService{stop: term, down: make(chan struct{})}
	f.options.Supervisor = supervisor
	ended, ready, options := make(chan error, 1), make(chan struct{}), f.options
	go func() {
		defer close(supervisor.down)
		ended <- RunBeside(ctx, options, Beside{Ready: func() { close(ready) }, IdleAfter: func() time.Duration { return 20 * time.Millisecond }})
	}()
	wait = sync.OnceFunc(func() { check.Must(f.t, <-ended) })
	f.t.Cleanup(wait)
	select {
	case <-ready:
	case <-ctx.Done():
	}
	f.Client = apitest.New(f.t, "unix", f.options.RunDir.GatewaySocket(f.options.Profile.Name))
	return supervisor, wait
}

func TestBesideAnAgentItLeavesTheAgentsFilesAndPortAlone(t *testing.T) {
	f := parallel(t)
	agents, ours := ownAddress(), ownAddress()
	f.listenOn(agents, "the-agents-key")
	f.startBeside()
	check.Equal(t, f.stats().Listen, "")
	for _, name := range []string{"gateway.lock", "gateway_state.json"} {
		_, err := os.Stat(filepath.Join(f.Home, name))
		check.Equal(t, os.IsNotExist(err), true)
	}

	f.Write(t, ".env", "SANDBOX_API_ENABLED=1\nSANDBOX_API_KEY=short\n")
	check.Eventually(t, "the server to be degraded", func() bool { return f.stats().Status == httpapi.StatusDegraded })
	check.Contains(t, f.stats().Reason, "SANDBOX_API_KEY")
	host := ours[:len(ours)-len(":18642")]
	f.Write(t, ".env", "SANDBOX_API_ENABLED=1\nSANDBOX_API_KEY=long-enough\nSANDBOX_API_HOST="+host+"\n")
	check.Eventually(t, "the server to listen", func() bool { return f.stats().Listen == host+":8641" })
	refusal := apitest.New(t, "tcp", host+":8641").Do(t.Context(), "GET /v1/jobs", "")
	check.Equal(t, refusal.Status, 401)
	check.Contains(t, refusal.Body, "SANDBOX_API_KEY")
}

func TestItIsIdleOnlyWithoutCommandsAndJobs(t *testing.T) {
	for _, background := range []bool{false, true} {
		f := newFixture(t, "coder")
		supervisor, _ := f.startBeside()
		client := remote.NewClient(remote.Options{Socket: f.Address})
		ended := make(chan error, 1)
		go func() {
			_, err := client.Exec(t.Context(), sandbox.Command{Line: "touch began; until [ -e end ]; do sleep 0.02; done", Background: background}, sandbox.Streams{})
			ended <- err
		}()
		check.Eventually(t, "the command to start", func() bool { _, err := os.Stat(f.Workspace() + "/began"); return err == nil })
		before := supervisor.idle.Load()
		time.Sleep(300 * time.Millisecond)
		if after := supervisor.idle.Load(); after > before+1 { // One may have been on its way.
			t.Errorf("background %t: it said %d times that it was idle", background, after-before)
		}
		check.Must(t, os.WriteFile(f.Workspace()+"/end", nil, 0o644))
		check.Must(t, <-ended)
		check.Eventually(t, "the server to be idle, however often its health is asked", func() bool {
			return f.stats().PID != 0 && supervisor.idle.Load() > before+1
		})
	}
}

func TestItIsNotIdleWhileItListensOnTCP(t *testing.T) {
	f := parallel(t)
	host, _, _ := net.SplitHostPort(ownAddress())
	f.Write(t, ".env", "SANDBOX_API_ENABLED=1\nSANDBOX_API_KEY=long-enough\nSANDBOX_API_HOST="+host+"\n")
	supervisor, _ := f.startBeside()
	time.Sleep(300 * time.Millisecond)
	check.Equal(t, supervisor.idle.Load(), 0)
	f.Write(t, ".env", "")
	check.Eventually(t, "the server to be idle", func() bool { return supervisor.idle.Load() > 0 })
}

func TestABuiltInGatewayBehindAScriptGetsTheSocket(t *testing.T) {
	f := parallel(t)
	_, serverEnded := f.startBeside()
	f.start()
	serverEnded()
	check.Eventually(t, "the gateway to run", func() bool { state, _ := f.options.Profile.ReadState(); return state.Gateway == "running" })

	_, serverEnded = f.startBeside()
	serverEnded()
	check.Contains(t, f.log(), "this service is not needed")
	check.Equal(t, f.stats().Status, httpapi.StatusOK)
}
