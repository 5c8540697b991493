package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
)

// handoverTime is how long a gateway that is being replaced may still hold the socket.
const handoverTime = time.Second

// Beside is what differs for a server that runs beside an agent's own gateway.
type Beside struct {
	// Ready is called once the server listens.
	Ready func()
	// IdleAfter returns how long it must go unused before it offers to stop.
	IdleAfter func() time.Duration
	// TendsSandboxes, if set, reports whether a running sandbox needs the server: for its network, or to be put to sleep.
	TendsSandboxes func() bool
}

// RunBeside is the service sandbox:PROFILE. The profile's lock, its gateway_state.json and
// API_SERVER_* are the agent's. Wrong settings only make it degraded, so that commands learn the cause.
func RunBeside(ctx context.Context, opts Options, beside Beside) error {
	s := newServer(opts, "sandbox server", SandboxVariables)
	socket, err := s.awaitSocket(ctx)
	if errors.Is(err, errSocketTaken) {
		return s.giveWay(ctx, err)
	} else if err != nil {
		return err
	}
	defer socket.Close()
	s.applyEnv(ctx)
	beside.Ready()
	s.serve(ctx, socket, func(ctx context.Context) { s.watchIdle(ctx, beside) })
	s.log.Info().Msg("sandbox server stopped")
	return nil
}

func (s *server) awaitSocket(ctx context.Context) (net.Listener, error) {
	for deadline := time.Now().Add(handoverTime); ; {
		socket, err := listenUnix(s.RunDir.GatewaySocket(s.Profile.Name))
		if !errors.Is(err, errSocketTaken) || time.Now().After(deadline) || !sleep(ctx, lockPoll, nil) {
			return socket, err
		}
	}
}

// giveWay has this service stopped, because a built-in gateway does its job.
func (s *server) giveWay(ctx context.Context, taken error) error {
	s.log.Info().Msg("the built-in gateway serves this profile, so this service is not needed")
	if _, err := s.Supervisor.Do(ctx, paths.SandboxService(s.Profile.Name), control.Stop, false); err != nil && ctx.Err() == nil {
		return taken
	}
	sleep(ctx, closeTime, nil) // To exit before the supervisor's signal would count as a crash.
	return nil
}

// watchIdle tells the supervisor whenever nothing has needed the server for a while. The
// supervisor stops it if the gateway is down too.
func (s *server) watchIdle(ctx context.Context, beside Beside) {
	for wait := beside.IdleAfter(); sleep(ctx, wait, nil); {
		after := beside.IdleAfter()
		if wait = after - s.activity.idleFor(); wait > 0 {
			continue
		}
		wait = after
		if s.tcp.address() != "" || s.sandboxesNeedIt(ctx, beside.TendsSandboxes != nil && beside.TendsSandboxes()) || s.activity.idleFor() < after {
			continue
		}
		if err := s.Supervisor.SandboxServerIdle(ctx, s.Profile.Name); err != nil && ctx.Err() == nil && !errors.Is(err, control.ErrDown) {
			s.log.Warn().Err(err).Msg("cannot tell the supervisor that the server is idle")
		}
	}
}

// sandboxesNeedIt reports whether a background job runs in any sandbox that answers. While the server
// tends them any running sandbox needs it, since a command may have left a process behind.
func (s *server) sandboxesNeedIt(ctx context.Context, tends bool) bool {
	sandboxes, _ := s.limiter.List(ctx, false) // Jobs that cannot be reached gain nothing from a server.
	for _, one := range sandboxes {
		if one.State != sandbox.StateRunning {
			continue
		}
		jobs, _ := s.limiter.Jobs(ctx, one.Task)
		if tends || sandbox.AnyRunning(jobs) {
			return true
		}
	}
	return false
}

// activity tracks the use of the server. Health checks and scrapes of the metrics do not count.
type activity struct {
	mu      sync.Mutex
	running int
	last    time.Time
}

func (a *activity) track(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !httpapi.IsMonitoring(r) {
			a.add(+1)
			defer a.add(-1)
		}
		next.ServeHTTP(w, r)
	})
}

func (a *activity) add(change int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running, a.last = a.running+change, time.Now()
}

func (a *activity) idleFor() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running > 0 {
		return 0
	}
	return time.Since(a.last)
}
