package supervisor

import (
	"context"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/supervisor/watch"
)

// startGateways restores the gateways, now or once whoever has held the volume lets it go.
func (s *supervisor) startGateways(ctx context.Context, watcher *watch.Watcher, held error) {
	switch {
	case s.gateways == nil:
		close(s.restored)
		go s.startSchedules()
	case held == nil:
		go func() {
			s.gateways.Restore()
			close(s.restored)
			s.startSchedules()
			s.gateways.Watch(ctx, watcher)
		}()
	default:
		s.log.Warn().Err(held).Msg("no gateway starts here for now")
		close(s.restored)
		go s.takeOver(ctx, watcher)
	}
}

func (s *supervisor) newGateways() *reconcile.Gateways {
	options := reconcile.Options{
		Volume: profiles.Volume(s.config.DataDir), RunDir: s.runDir.RunDir, Loop: s.loop, Log: s.log,
		Template: s.config.Gateway, ServerTemplate: s.config.SandboxServer,
		AwaitLogClosed: s.outputs.AwaitClosed, Retire: s.retireAgent, Bootstrap: s.mode.bootstrap,
	}
	if s.mode.unsupervised {
		options.Unsupervised = profiles.Default
	}
	return reconcile.New(options)
}

func (s *supervisor) takeOver(ctx context.Context, watcher *watch.Watcher) {
	if s.gateways.AwaitOwnership(ctx) != nil {
		return
	}
	s.allowLogFiles()
	s.log.Info().Msg("the volume is free: taking over its gateways")
	s.gateways.Restore()
	s.startSchedules()
	s.gateways.Watch(ctx, watcher)
}

// startSchedules lets schedules run. It follows the gateways, which a run may use, and so a standby runs none.
func (s *supervisor) startSchedules() { s.loop.Post(services.Recall{Records: s.schedules.Load()}) }
