package supervisor

import (
	"cmp"
	"context"
	"os"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/supervisor/problems"
	"hermes-supervisor/internal/supervisor/server"
	"hermes-supervisor/internal/supervisor/watch"
)

// restoreHeadStart is how long the control socket's first answers wait for the gateways to be
// registered, so that a command given right after `docker run` sees them all.
const restoreHeadStart = 2 * time.Second

// serve runs the control server until the process ends.
func (s *supervisor) serve(ctx context.Context, watcher *watch.Watcher) {
	if !s.s6.Booting() { // An init script that calls a command comes before the gateways.
		select {
		case <-s.restored:
		case <-time.After(restoreHeadStart):
		}
	}
	server := &server.Server{
		Problems: s.problems, Loop: s.loop, Outputs: s.outputs, Journal: s.journal, Log: s.log, Gateways: s.gateways, UID: s.user.UID, Since: s.since,
		Volume: profiles.Volume(cmp.Or(s.config.DataDir, os.Getenv("HERMES_HOME"))),
		Reload: s.reloader.reload, ConfigError: s.reloader.problem, S6: s.s6, Halt: s.halt,
		Isolation: s.isolation, Launcher: s.launcher,
		Shutdown: func(code int) { s.end(code, "it was asked to through the control socket") },
	}
	go s.problems.Run(ctx, problems.Options{
		Loop: s.loop, Outputs: s.outputs, Journal: s.journal, Watcher: watcher,
		Volume: profiles.Volume(s.config.DataDir), Excused: server.ServedByDefault,
	})
	if s.listener == nil {
		return
	}
	s.reportReady()
	// Serve itself waits out a lack of descriptors.
	s.log.Error().Err(server.Serve(s.listener)).Msg("the control socket has failed")
}
