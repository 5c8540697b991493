package supervisor

import (
	"context"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/s6/overlay"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/agents"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/problems"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/supervisor/schedules"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/text/parse"
)

const (
	// settleTimeout bounds the writing of intents at shutdown.
	settleTimeout = 3 * time.Second
	// strayGrace is the least time that processes which outlived their services get after TERM.
	strayGrace = time.Second
)

// supervisor holds the parts of a running PID 1. Each is set once, during the boot.
type supervisor struct {
	signals <-chan os.Signal
	// ending holds the first request to end that is not a signal.
	ending chan ending
	// restored is closed once the boot has registered the gateways, and quiet once all has stopped.
	restored, quiet chan struct{}
	since           time.Time
	// stopAsked is when the supervisor was first asked to stop. It stays zero if the command ends by itself.
	stopAsked time.Time

	hub    *logs.Hub
	ownLog *logs.OwnLog
	log    zerolog.Logger

	// config is the one of the boot; reloader has the one in force.
	config   *config.Resolved
	user     identity.Identity
	mode     mode
	runDir   *runDir
	listener net.Listener
	// readySocket is where systemd waits to hear that the boot is done, or "".
	readySocket string
	// earlierEvents are those of the last boots, until the journal has them.
	earlierEvents []control.Event
	// logRoot is the folder that has logs/ in it, or "".
	logRoot string
	s6      *overlay.Overlay
	// isolation is nil while that is off.
	isolation *agents.Isolation

	reaper    *reaper.Reaper
	loop      *services.Loop
	outputs   *launch.Outputs
	launcher  *launch.Launcher
	journal   *journal.Journal
	schedules *schedules.Store
	problems  *problems.Monitor
	gateways  *reconcile.Gateways
	reloader  *reloader
}

// ending is why the supervisor ends, and with what exit code.
type ending struct {
	code   int
	reason string
}

// end asks the supervisor to end. It never blocks, and the first request counts.
func (s *supervisor) end(code int, reason string) {
	select {
	case s.ending <- ending{code, reason}:
	default:
	}
}

func (s *supervisor) run(args []string) (code int, err error) {
	s.since = time.Now()
	if s.reaper, err = reaper.NewReaper(); err != nil {
		return 0, err
	}
	// A first boot may have a large volume to repair. A stop does not wait for that.
	prepared := make(chan error, 1)
	go func() { prepared <- s.prepare(args) }()
	stop, err := s.awaitPrepared(prepared)
	if stop != 0 {
		return codeBeforeCommand(stop, len(args) > 0 && !isGatewayRun(args)), nil
	}
	if s.runDir != nil {
		defer s.runDir.clear()
	}
	if err != nil {
		return 0, err
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := s.start(ctx); err != nil {
		return 0, err
	}
	var end ending
	if s.mode.hasCommand() {
		end, err = s.runCommand(ctx)
	} else {
		end = s.awaitEnd(nil)
		s.noteStop()
	}
	cancel()
	if end.reason != haltReason && (end.code != 0 || s.mode.hasCommand()) {
		s.s6.SetExitCode(end.code)
	}
	s.shutDown(end.reason)
	return s.s6.ExitCode(end.code), err
}

// awaitPrepared returns the outcome of prepare, or a signal that asks for a stop before that.
func (s *supervisor) awaitPrepared(prepared <-chan error) (stop syscall.Signal, err error) {
	for {
		select {
		case err := <-prepared:
			return 0, err
		case received := <-s.signals:
			if sig := signalOf(received); asksToStop(sig) {
				return sig, nil
			}
		}
	}
}

// awaitEnd waits, with no main command running, for a reason to end. It returns none when
// instead is closed first.
func (s *supervisor) awaitEnd(instead <-chan struct{}) ending {
	for {
		select {
		case end := <-s.ending:
			return end
		case <-instead:
			return ending{}
		case received := <-s.signals:
			switch sig := signalOf(received); {
			case asksToStop(sig):
				return ending{codeBeforeCommand(sig, s.mode.hasCommand()), "it got signal " + parse.SignalName(sig)}
			case (sig == syscall.SIGUSR1 || sig == syscall.SIGUSR2) && !s.mode.hasCommand() && s.s6.TakesHaltSignals():
				return ending{0, "it got signal " + parse.SignalName(sig)}
			case sig == syscall.SIGHUP && s.reloader != nil:
				go s.reloader.reload() //nolint:errcheck // It logs its outcome.
			case sig != syscall.SIGWINCH && s.mode.hasCommand():
				// Kept for later, it would end the command before that could set a handler.
				s.log.Warn().Msg("signal " + parse.SignalName(sig) + " is dropped: the command has not started yet")
			}
		}
	}
}

// codeBeforeCommand is the exit code after a stop signal that no main command was there to take.
// A command that never ran must not look as if it had succeeded.
func codeBeforeCommand(sig syscall.Signal, hasCommand bool) int {
	if hasCommand {
		return 128 + int(sig)
	}
	return 0
}

func signalOf(received os.Signal) syscall.Signal {
	sig, _ := received.(syscall.Signal) // Every signal on this system is one.
	return sig
}

func asksToStop(sig syscall.Signal) bool {
	return sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGQUIT
}

func (s *supervisor) noteStop() {
	if s.stopAsked.IsZero() {
		s.stopAsked = time.Now()
	}
}

func (s *supervisor) shutDown(reason string) {
	if s.hasServices() {
		s.log.Info().Msg("shutting down: " + reason)
	}
	if s.gateways != nil {
		s.gateways.Refuse()
	}
	s.loop.Post(services.Shutdown{})
	<-s.quiet
	s.schedules.Flush(settleTimeout)
	s.journal.Close(time.Second)
	s.launcher.DropInputs()
	s.reaper.Sweep(s.s6.StrayGrace(max(strayGrace, time.Until(s.stopAsked.Add(s.config.StopTimeout)))))
	if s.gateways != nil {
		ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
		defer cancel()
		s.gateways.Close(ctx)
	}
}
