package supervisor

import (
	"errors"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/supervisor/agents"
)

// prepareIsolation tells the other programs whether isolation is on. It comes before the shim can start.
func (s *supervisor) prepareIsolation() (err error) {
	if err := agents.Clear(s.runDir.RunDir); err != nil || s.config.Isolation == nil {
		return err
	}
	if s.isolation, err = agents.New(s.runDir.RunDir); err != nil {
		return errors.Join(errors.New("cannot turn isolation on"), err)
	}
	return s.publishIsolation(s.config)
}

func (s *supervisor) publishIsolation(c *config.Resolved) error {
	if s.isolation == nil {
		return nil
	}
	return s.isolation.Publish(c, s.user, s.environment())
}

// reportIsolation logs whether agents can start.
func (s *supervisor) reportIsolation() {
	switch {
	case s.config.IdlePolicy:
		s.log.Warn().Msg("isolation is off, so its policy has no effect; add `enabled: true` to the block, or set HERMES_ISOLATION=1")
	case s.isolation == nil:
	case s.isolation.Problem() != "":
		s.log.Error().Msg("isolation is on, and no agent can start: " + s.isolation.Problem())
	default:
		s.log.Info().Msg("isolation is on")
	}
}

// retireAgent is called when a profile's folder has gone, or is about to.
func (s *supervisor) retireAgent(profile string) {
	if s.isolation == nil {
		return
	}
	if err := s.isolation.Retire(profile); err != nil {
		s.log.Warn().Str("profile", profile).Err(err).Msg("cannot remove all that its agent had in the run folder")
	}
}
