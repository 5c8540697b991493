package supervisor

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/sys/paths"
)

const (
	// gatewayHeadStart is how long the main command waits for gateways that are not ready yet.
	gatewayHeadStart = 5 * time.Second
	// explainAfter is when a main command that still waits says for what.
	explainAfter = 3 * time.Second
)

// runCommand runs the container's command once the boot has settled, and returns how it ended.
func (s *supervisor) runCommand(ctx context.Context) (ending, error) {
	settled := make(chan struct{})
	go func() {
		defer close(settled)
		s.awaitBoot(ctx)
	}()
	if end := s.awaitEnd(settled); end.reason != "" {
		return end, nil
	}
	select {
	case end := <-s.ending: // An essential service's failure is also what settles it.
		return end, nil
	default:
	}

	if s.mode.initScripts { // They may have added variables, and no reloader has looked.
		if err := s.publishIsolation(s.config); err != nil {
			return ending{reason: "isolation cannot be enforced"}, err
		}
	}
	spec := s.commandSpec()
	exited := make(chan reaper.Exit, 1)
	pid, err := s.startCommand(spec.Process, func(how reaper.Exit) { exited <- how })
	if err != nil {
		return ending{reason: "the command could not start"}, err
	}
	return s.forwardSignals(pid, spec.Stop, exited), nil
}

// awaitBoot waits until each service has come up or failed once, so that the command
// finds the migration done and the server listening.
func (s *supervisor) awaitBoot(ctx context.Context) {
	defer s.s6.Flush()
	if !s.s6.Await(ctx) {
		return
	}
	select {
	case <-s.restored:
	case <-ctx.Done():
	}
	forGateways, cancel := context.WithTimeout(ctx, gatewayHeadStart)
	defer cancel()
	for _, status := range s.loop.Statuses() {
		name, limit := status.Spec.Name, ctx
		if s.s6.Owns(name) {
			continue
		} else if _, gateway := paths.GatewayProfile(name); gateway && s.gateways != nil {
			limit = forGateways
		}
		explain := time.AfterFunc(explainAfter, func() { s.log.Info().Msg("the command waits for " + name) })
		_, _ = s.loop.Await(limit, name, func(s services.Status) bool { // After a timeout the command starts all the same.
			return s.Up() || s.Blocked || s.Failures > 0 || !s.WantedUp || s.Spec.Schedule != nil
		})
		explain.Stop()
	}
}

func (s *supervisor) commandSpec() *services.Spec {
	if s.mode.unsupervised {
		return reconcile.Spec(s.config.Gateway, profiles.Volume(s.config.DataDir), s.runDir.RunDir, profiles.Default)
	}
	return &services.Spec{
		Process: services.Process{Command: s.mode.command, User: s.user, Origin: services.FromCommandLine},
		Stop:    services.Stop{Signal: syscall.SIGTERM, Timeout: s.config.StopTimeout},
	}
}

func (s *supervisor) startCommand(process services.Process, exited func(reaper.Exit)) (int, error) {
	cmd, err := s.launcher.Command(process, process.Command)
	if err != nil {
		return 0, err
	}
	cmd.Files = []*os.File{os.Stdin, os.Stdout, os.Stderr}
	cmd.Placement, cmd.KeepGroup, cmd.Exited = reaper.Attached, true, exited
	if group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP); err == nil && group == unix.Getpgrp() {
		cmd.Placement = reaper.Foreground
	}
	if process.User.UID != os.Geteuid() {
		shareStreams(cmd.Files, process.User.UID)
	}
	return s.reaper.Start(cmd)
}

// shareStreams lets the command open /dev/stdout and its terminal by name. A terminal is handed
// over only in a container, where it was made for this command.
func shareStreams(files []*os.File, uid int) {
	for _, f := range files {
		_, notTerminal := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
		if info, err := f.Stat(); err == nil && (info.Mode()&fs.ModeNamedPipe != 0 || (notTerminal == nil && os.Getpid() == 1)) {
			launch.GiveTo(f, uid)
		}
	}
}

// forwardSignals passes signals on to the command until it ends and, after a stop, until what it has started has too.
func (s *supervisor) forwardSignals(pid int, stop services.Stop, exited <-chan reaper.Exit) ending {
	var overdue <-chan time.Time
	var asked ending
	send := func(sig syscall.Signal, group bool) {
		if err := s.reaper.Signal(pid, sig, group); err != nil {
			s.log.Error().Err(err).Msg("cannot signal the command")
		}
	}
	stopping := func() {
		s.reaper.Stopping(pid, reaper.Grace{Signal: stop.Signal, Timeout: stop.Timeout})
	}
	terminate := func() {
		s.noteStop()
		stopping()
		send(stop.Signal, false)
		send(syscall.SIGCONT, false)
		if overdue == nil {
			overdue = time.After(stop.Timeout)
		}
	}
	for {
		select {
		case how := <-exited:
			reason := "the command " + services.Exit{Code: how.Code, Signal: how.Signal}.String()
			return cmp.Or(asked, ending{how.Code, reason})
		case received := <-s.signals:
			switch sig := signalOf(received); {
			case sig == syscall.SIGTERM:
				terminate()
			case asksToStop(sig): // The command may live on, so no time is counted yet.
				stopping()
				send(sig, false)
			default:
				send(sig, false)
			}
		case end := <-s.ending:
			asked = cmp.Or(asked, end)
			terminate()
		case <-overdue:
			s.log.Warn().Msg("the command had not ended " + stop.Timeout.String() + " after TERM, and is killed; stop.timeout sets this")
			send(syscall.SIGKILL, true)
		}
	}
}
