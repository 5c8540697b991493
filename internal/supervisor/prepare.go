package supervisor

import (
	"errors"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// prepare does all that needs root's rights over files, and then gives them up. It starts no process.
func (s *supervisor) prepare(args []string) (err error) {
	if s.config, s.user, err = load(); err != nil {
		return err
	}
	s.mode = chooseMode(args, s.config.Config)
	s.s6 = newOverlay(s.config, s.user, s.mode, s.log)
	s.log, s.mode.command = s.s6.Logger(), s.s6.Command(s.mode.command)
	if s.hasServices() {
		if err := privilege.CheckSignals(s.user); err != nil {
			return err
		}
	}
	if err := s.prepareRunDir(); err != nil {
		return err
	}
	if dir := s.config.DataDir; dir != "" {
		if _, held, _ := profiles.Volume(dir).Owner(); !held { // If the lock cannot be checked, assume that it is free.
			warnings, err := privilege.PrepareVolume(dir, s.user)
			for _, warning := range warnings {
				s.log.Warn().Msg(warning)
			}
			if err != nil {
				return err
			}
		}
	}
	// What the service user can write has just changed, if the volume was not that user's before.
	if s.config, err = s.config.Resolve(s.user); err != nil {
		return err
	}
	if err := s.prepareOverlay(); err != nil {
		return err
	}
	if s.config.Isolation != nil && s.config.DataDir != "" {
		safefile.Confine(s.config.DataDir)
	}
	if err := privilege.Confine(s.user); err != nil {
		return err
	}
	if s.config.DataDir != "" && !s.mode.alone {
		s.earlierEvents = journal.Read(paths.Events(s.config.DataDir))
	}
	return nil
}

func (s *supervisor) prepareRunDir() (err error) {
	if s.runDir, err = claimRunDir(); err != nil {
		// A command on its own needs no run folder, and an init must not fail for want of one.
		if s.runDir = nil; s.config.Isolation != nil {
			return err // The policy is published there.
		}
		if !s.hasServices() {
			return nil
		}
		if s.config.HasGateway() || errors.Is(err, errRunning) {
			return err
		}
		s.log.Warn().Err(err).Msg("there is no control socket")
		return nil
	}
	if !s.mode.alone {
		if s.listener, err = s.runDir.listen(s.user, s.s6.HasFolders()); err != nil {
			return err
		}
	}
	if s.config.HasGateway() {
		if err := s.runDir.makeUserFolders(s.user); err != nil {
			return err
		}
	}
	if err := s.runDir.publishDefaults(s.config.Terminal); err != nil {
		return err
	}
	if err := s.prepareIsolation(); err != nil {
		return err
	}
	// The shim waits for the identity, so it comes last.
	return errors.Join(s.runDir.publishSite(s.config.Site()), publish(s.runDir.Identity(), s.user.Encode()))
}
