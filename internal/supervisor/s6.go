package supervisor

import (
	"os"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/s6/overlay"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
)

const haltReason = "a script called halt"

func newOverlay(c *config.Resolved, user identity.Identity, m mode, log zerolog.Logger) *overlay.Overlay {
	return overlay.New(overlay.Options{User: user, Own: c.Specs, Gateways: c.HasGateway(), Alone: m.alone, InitScripts: m.initScripts, Log: log})
}

// prepareOverlay also settles where logs go. An image that has only swapped its s6-overlay layer
// names no data folder, so its logs go to the run folder.
func (s *supervisor) prepareOverlay() error {
	if s.logRoot = s.config.DataDir; s.logRoot == "" && s.s6.Active() && s.runDir != nil {
		s.logRoot = string(s.runDir.RunDir)
		// The log writer reports a folder that it cannot use.
		_ = os.Mkdir(paths.Logs(s.logRoot), 0o755)
		_ = os.Lchown(paths.Logs(s.logRoot), s.user.UID, s.user.GID)
	}
	logs := s.config.Logs
	logs.Dir = s.logRoot
	return s.s6.Prepare(s.environment(), logs)
}

// halt stops the services without waiting for the container's command, as s6-overlay does.
func (s *supervisor) halt() {
	s.end(s.s6.ExitCode(0), haltReason)
	if s.gateways != nil {
		s.gateways.Refuse()
	}
	s.loop.Post(services.Shutdown{})
}
