// Package gateway is the sandbox server: the one process that holds a profile's sandboxes, and serves
// them on a unix socket and on TCP. It runs as the built-in gateway (Run), or as the service
// sandbox:PROFILE beside an agent's own gateway (RunBeside).
package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
)

// Supervisor is what a server asks of PID 1. A *control.Client is one.
type Supervisor interface {
	Do(ctx context.Context, service string, action control.Action, wait bool) (control.Service, error)
	SandboxServerIdle(ctx context.Context, profile string) error
}

// Options says which server to run.
type Options struct {
	Profile    profiles.Profile
	RunDir     paths.RunDir
	Supervisor Supervisor
	Log        io.Writer
	// StopTimeout is how long the server has from the end of its context until it is killed.
	StopTimeout time.Duration
	// CheckSettings returns what is wrong with the sandbox settings, without asking the engine.
	CheckSettings func() error
	// Audit is the log that the sandboxes write to. It may be nil.
	Audit *audit.Log
	// Open returns the profile's sandboxes.
	Open func(sandbox.Hooks) sandbox.Service
}

// Run is the built-in gateway. It holds the profile's lock and keeps gateway_state.json until ctx
// ends. With replace, it ends a gateway that the profile already has. An unusable configuration is
// exitcode.BadConfig.
func Run(ctx context.Context, opts Options, replace bool) error {
	lock, err := lockProfile(ctx, opts.Profile, replace)
	if err != nil {
		return err
	}
	defer lock.release()

	s := newServer(opts, "gateway", GatewayVariables)
	s.state.record = opts.Profile.ReportState
	s.state.enter(profiles.Starting, "")
	if err := s.serveAsGateway(ctx); err != nil {
		s.state.enter(profiles.StartupFailed, err.Error())
		return err
	}
	s.state.enter(profiles.Stopped, "")
	s.log.Info().Msg("gateway stopped")
	return nil
}

func (s *server) serveAsGateway(ctx context.Context) error {
	wanted, err := s.variables.Load(s.Profile, os.Getenv)
	if err == nil {
		err = s.CheckSettings()
	}
	// What the policy refuses only makes it degraded: it has to be up to hold running sandboxes to that policy.
	if err != nil && !errors.As(err, new(policy.RefusalError)) {
		return exitcode.With(exitcode.BadConfig, err)
	}
	// The socket comes first: a gateway that loses a race for our port asks there who has it.
	socket, err := s.takeSocket(ctx)
	if err != nil {
		return err
	}
	defer socket.Close()
	if err := s.tcp.apply(ctx, wanted); err != nil {
		return err
	}
	s.serve(ctx, socket)
	return nil
}

// takeSocket stops the service sandbox:PROFILE if that has the socket. The supervisor runs that
// service when the built-in gateway is started through a script, which it cannot tell from an agent.
func (s *server) takeSocket(ctx context.Context) (net.Listener, error) {
	const attempts = 10 // A waiting command may have the service started again.
	for attempt := 1; ; attempt++ {
		socket, err := listenUnix(s.RunDir.GatewaySocket(s.Profile.Name))
		if !errors.Is(err, errSocketTaken) || attempt == attempts {
			return socket, err
		}
		if _, stopErr := s.Supervisor.Do(ctx, paths.SandboxService(s.Profile.Name), control.Stop, true); stopErr != nil {
			sleep(ctx, lockPoll, nil)
		}
	}
}
